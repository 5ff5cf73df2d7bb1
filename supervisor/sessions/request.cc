#include "supervisor/sessions/request.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <climits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/proto_time.h"
#include "base/sha256.h"
#include "base/text.h"
#include "executors/agents/invocation.h"
#include "policy/git_url.h"
#include "policy/limits.h"
#include "policy/style/style_choice.h"

namespace perch {
namespace {

constexpr int kMaxSources = 32;

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status CheckSize(absl::string_view what, size_t size, size_t limit) {
  if (size <= limit) return absl::OkStatus();
  return Invalid(what, " has ", size, " bytes, and the limit is ", limit);
}

// For what reaches exec, where NUL would end the string early.
absl::Status CheckText(absl::string_view what, absl::string_view text, size_t limit) {
  if (absl::StrContains(text, '\0')) return Invalid(what, " holds a NUL byte");
  return CheckSize(what, text.size(), limit);
}

absl::Status CheckDuration(absl::string_view what, const google::protobuf::Duration& proto) {
  const absl::Duration duration = FromProto(proto);
  if (duration >= absl::ZeroDuration() && duration <= absl::Hours(24 * 365 * 100)) {
    return absl::OkStatus();
  }
  return Invalid(what, " must be between zero and 100 years");
}

absl::Status CheckAgentName(const std::string& name) {
  if (name.empty() || FindAgent(name)) return absl::OkStatus();
  return Invalid("unknown agent \"", OneLine(name, 40), "\"; the agents are ",
                 absl::StrJoin(AgentNames(), ", "));
}

absl::Status CheckAgentTask(const v1::AgentTask& task) {
  PERCH_RETURN_IF_ERROR(CheckAgentName(task.name()));
  PERCH_RETURN_IF_ERROR(CheckSize("the prompt", task.prompt().size(), kMaxPromptBytes));
  if (absl::StripAsciiWhitespace(task.prompt()).empty()) return Invalid("the prompt is empty");
  if (!v1::Access_IsValid(task.access())) return Invalid("unknown access ", task.access());
  PERCH_RETURN_IF_ERROR(CheckName("the model", task.model()));
  PERCH_RETURN_IF_ERROR(CheckText("the system text", task.system_text(), kMaxSystemTextBytes));
  return CheckText("the extra arguments' text", absl::StrJoin(task.extra_args(), " "),
                   kMaxArgumentBytes);
}

absl::Status CheckExecutor(const v1::SessionSpec& spec) {
  if (spec.has_agent()) return CheckAgentTask(spec.agent());
  if (!spec.has_command()) return Invalid("the spec needs an agent or a command");
  const auto& argv = spec.command().argv();
  if (argv.empty() || argv[0].empty()) return Invalid("the command is empty");
  if (!spec.chat().empty()) return Invalid("a chat needs an agent, not a command");
  return CheckText("the command", absl::StrJoin(argv, " "), kMaxArgumentBytes);
}

absl::Status CheckRepository(const v1::Workspace& workspace) {
  PERCH_RETURN_IF_ERROR(CheckGitUrl(workspace.git_url()));
  PERCH_RETURN_IF_ERROR(CheckName("the revision", workspace.revision()));
  PERCH_RETURN_IF_ERROR(CheckGitRevision(workspace.revision()));
  PERCH_RETURN_IF_ERROR(CheckText("the subdirectory", workspace.subdirectory(), PATH_MAX));
  return CleanSubdirectory(workspace.subdirectory()).status();
}

absl::Status CheckWorkspace(const v1::Workspace& workspace) {
  if (workspace.has_git_url()) return CheckRepository(workspace);
  if (!workspace.subdirectory().empty()) return Invalid("a subdirectory needs a git URL");
  const std::string& path =
      workspace.has_worktree_of() ? workspace.worktree_of() : workspace.directory();
  if (path.empty()) return Invalid("the spec needs a workspace with a directory or a git URL");
  PERCH_RETURN_IF_ERROR(CheckText("the directory", path, PATH_MAX));
  PERCH_RETURN_IF_ERROR(CheckName("the revision", workspace.revision()));
  if (!workspace.revision().empty() && !workspace.has_worktree_of())
    return Invalid("a revision needs a worktree");
  if (!absl::StartsWith(path, "/")) {
    return Invalid("the directory \"", OneLine(path, 200), "\" is not an absolute path");
  }
  return absl::OkStatus();
}

absl::Status CheckLabels(const google::protobuf::Map<std::string, std::string>& labels) {
  if (labels.size() > kMaxLabels) {
    return Invalid("there are ", labels.size(), " labels, and the limit is ", kMaxLabels);
  }
  for (const auto& [name, value] : labels) {
    if (name.empty() || absl::StrContains(name, '=')) {
      return Invalid("a label's name must not be empty or hold \"=\"");
    }
    PERCH_RETURN_IF_ERROR(CheckName("a label's name", name));
    PERCH_RETURN_IF_ERROR(CheckName("a label's value", value));
  }
  return absl::OkStatus();
}

absl::Status CheckAmounts(const v1::SessionSpec& spec) {
  const uint32_t budget = spec.projection_budget_bytes();
  if (budget > kMaxProjectionBytes) {
    return Invalid("the projection budget is limited to ", kMaxProjectionBytes, " bytes");
  }
  for (const auto& [what, usd] : {std::pair("the reservation", spec.reserve_usd()),
                                  std::pair("the spend limit", spec.limits().spend_usd())}) {
    // Written so that NaN fails too.
    const bool fits = usd >= 0 && usd <= 1e9;
    if (!fits) return Invalid(what, " must be from 0 to a billion dollars");
  }
  PERCH_RETURN_IF_ERROR(CheckDuration("the timeout", spec.limits().timeout()));
  return CheckDuration("the stall timeout", spec.limits().stall_timeout());
}

// Errors never quote a variable, which may be a secret.
absl::Status CheckEnvironment(const v1::Environment& environment) {
  PERCH_RETURN_IF_ERROR(
      CheckSize("the environment", environment.ByteSizeLong(), kMaxEnvironmentBytes));
  if (environment.umask() > 0777) return Invalid("the umask must be at most 0777");
  std::vector<std::string> entries(environment.binary_variables().begin(),
                                   environment.binary_variables().end());
  for (const auto& [name, value] : environment.variables()) {
    if (absl::StrContains(name, '=')) return Invalid("a variable's name holds \"=\"");
    entries.push_back(absl::StrCat(name, "=", value));
  }
  for (const std::string& entry : entries) {
    PERCH_RETURN_IF_ERROR(CheckText("a variable", entry, kMaxVariableBytes));
    if (entry.starts_with('=') || !absl::StrContains(entry, '=')) {
      return Invalid("a variable has no name");
    }
  }
  return absl::OkStatus();
}

// One spelling for specs that mean the same.
v1::SessionSpec Normalised(v1::SessionSpec spec) {
  if (spec.has_agent() && spec.agent().access() == v1::ACCESS_UNSPECIFIED) {
    spec.mutable_agent()->set_access(v1::ACCESS_EDIT);
  }
  if (spec.projection_budget_bytes() == 0)
    spec.set_projection_budget_bytes(kDefaultProjectionBytes);
  std::ranges::sort(*spec.mutable_knowledge());
  spec.mutable_limits()->mutable_timeout();
  spec.mutable_limits()->mutable_stall_timeout();
  v1::Workspace& workspace = *spec.mutable_workspace();
  if (workspace.has_git_url()) {
    workspace.set_subdirectory(
        CleanSubdirectory(workspace.subdirectory()).value_or(workspace.subdirectory()));
    return spec;
  }
  std::string& path = *(workspace.has_worktree_of() ? workspace.mutable_worktree_of()
                                                    : workspace.mutable_directory());
  while (path.ends_with('/')) path.pop_back();
  return spec;
}

// Appends the names of the fields that differ.
void AddDifferences(const google::protobuf::Message& a, const google::protobuf::Message& b,
                    std::vector<std::string>& names) {
  for (int index = 0; index < a.GetDescriptor()->field_count(); ++index) {
    const google::protobuf::FieldDescriptor* field = a.GetDescriptor()->field(index);
    if (!google::protobuf::util::MessageDifferencer().CompareWithFields(a, b, {field}, {field})) {
      names.emplace_back(field->name());
    }
  }
}

}  // namespace

absl::Status CheckName(absl::string_view what, absl::string_view name) {
  if (std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return Invalid(what, " holds a control character");
  }
  return CheckSize(what, name.size(), kMaxNameBytes);
}

absl::Status CheckFieldsAreKnown(const google::protobuf::Message& message) {
  using google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    return Invalid("this daemon does not know field ", unknown.field(0).number(), " of ",
                   message.GetTypeName(), "; it is older than the client");
  }
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->type() != FieldDescriptor::TYPE_MESSAGE || field->is_repeated()) continue;
    PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(reflection.GetMessage(message, field)));
  }
  return absl::OkStatus();
}

absl::Status ValidateRequest(const v1::StartSessionRequest& request) {
  const v1::SessionSpec& spec = request.spec();
  PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(request));
  PERCH_RETURN_IF_ERROR(CheckName("the key", request.key()));
  PERCH_RETURN_IF_ERROR(CheckExecutor(spec));
  PERCH_RETURN_IF_ERROR(CheckWorkspace(spec.workspace()));
  if (!v1::Path_IsValid(spec.path())) return Invalid("unknown path ", spec.path());
  PERCH_RETURN_IF_ERROR(CheckText("the check", spec.verify(), kMaxArgumentBytes));
  if (!spec.verify().empty() && absl::StripAsciiWhitespace(spec.verify()).empty()) {
    return Invalid("the check is blank");
  }
  PERCH_RETURN_IF_ERROR(CheckName("the chat's name", spec.chat()));
  PERCH_RETURN_IF_ERROR(CheckName("the parent's id", spec.parent_id()));
  PERCH_RETURN_IF_ERROR(CheckName("the association id", spec.association_id()));
  if (spec.knowledge_size() > kMaxSources)
    return Invalid("at most ", kMaxSources, " sources can be named");
  PERCH_RETURN_IF_ERROR(CheckLabels(spec.labels()));
  PERCH_RETURN_IF_ERROR(CheckLabels(spec.node_labels()));
  PERCH_RETURN_IF_ERROR(CheckAmounts(spec));
  return CheckEnvironment(request.environment());
}

absl::Status ValidateFilter(const v1::SessionFilter& filter) {
  if (absl::EqualsIgnoreCase(filter.agent(), "command")) return absl::OkStatus();
  return CheckAgentName(filter.agent());
}

std::string HashSpec(const v1::SessionSpec& spec) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    spec.SerializeToCodedStream(&coded);
  }
  return Sha256Hex(bytes);
}

absl::StatusOr<v1::SessionSpec> WithDefaults(v1::SessionSpec spec, const Config& config) {
  if (!spec.has_agent()) return spec;
  v1::AgentTask& task = *spec.mutable_agent();
  const Agent agent = FindAgent(task.name()).value_or(config.default_agent);
  task.set_name(std::string(NameOf(agent)));
  if (task.model().empty()) task.set_model(config.agents.at(agent).model);
  if (task.model().empty()) task.set_model(DefaultModel(agent));
  PERCH_RETURN_IF_ERROR(ApplyProfile(spec));
  PERCH_RETURN_IF_ERROR(CheckTask(agent, task));
  return spec;
}

v1::Limits LimitsOf(const v1::SessionSpec& spec, const LimitsConfig& config) {
  const auto or_default = [](auto asked, decltype(asked) usual) {
    return asked == decltype(asked)() ? usual : asked;
  };
  const v1::Limits& asked = spec.limits();
  const bool agent = spec.has_agent();
  v1::Limits limits;
  *limits.mutable_timeout() = ToProto(or_default(
      FromProto(asked.timeout()), agent ? config.agent_timeout : config.command_timeout));
  *limits.mutable_stall_timeout() = ToProto(or_default(
      FromProto(asked.stall_timeout()), agent ? config.stall_timeout : absl::ZeroDuration()));
  limits.set_memory_bytes(or_default(asked.memory_bytes(), config.memory));
  limits.set_processes(or_default(asked.processes(), config.processes));
  limits.set_output_bytes(or_default(asked.output_bytes(), config.output));
  limits.set_spend_usd(or_default(asked.spend_usd(), agent ? config.spend_usd : 0));
  return limits;
}

std::vector<std::string> Differences(const v1::Session& session, const v1::SessionSpec& other) {
  const v1::SessionSpec stored = Normalised(session.spec());
  v1::SessionSpec spec = Normalised(other);
  std::vector<std::string> names;
  if (spec.has_agent() && stored.has_agent()) {
    if (Sha256Hex(spec.agent().prompt()) != session.prompt().sha256()) names.emplace_back("prompt");
    spec.mutable_agent()->clear_prompt();
    if (spec.agent().name() == stored.agent().name()) {
      AddDifferences(stored.agent(), spec.agent(), names);
    } else {
      names.emplace_back("agent");
    }
    *spec.mutable_agent() = stored.agent();
  }
  if (!spec.parent_id().empty() && stored.parent_id().starts_with(spec.parent_id())) {
    spec.set_parent_id(stored.parent_id());
  }
  AddDifferences(stored, spec, names);
  return names;
}

Environment ApplyVariables(const v1::Environment& variables, Environment base) {
  if (variables.complete()) base.clear();
  for (const auto& [name, value] : variables.variables()) base[name] = value;
  for (const std::string& entry : variables.binary_variables()) AddEntry(entry, base);
  return base;
}

}  // namespace perch
