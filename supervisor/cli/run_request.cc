#include "supervisor/cli/run_request.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/limits.h"
#include "policy/style/levels.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

constexpr int64_t kMinInt32 = std::numeric_limits<int32_t>::min();
constexpr int64_t kMaxInt32 = std::numeric_limits<int32_t>::max();

// Blames `flag` for a failure.
template <typename T>
absl::StatusOr<T> FromFlag(absl::string_view flag, absl::StatusOr<T> value) {
  if (value.ok()) return value;
  return absl::InvalidArgumentError(absl::StrCat(flag, ": ", value.status().message()));
}

// The API reads zero as "the default", which is not what someone who types it means.
template <typename T>
absl::StatusOr<T> AboveZero(absl::string_view flag, absl::StatusOr<T> value) {
  if (value.ok() && *value == T()) value = absl::InvalidArgumentError("must be above zero");
  return FromFlag(flag, std::move(value));
}

// An unset shell variable must not quietly drop a key, a check or a conversation.
absl::Status CheckNotEmpty(const RunFlags& flags) {
  for (const auto& [name, value] : {std::pair{"--key", &flags.key},
                                    {"--cwd", &flags.cwd},
                                    {"--verify", &flags.verify},
                                    {"--chat", &flags.chat},
                                    {"--git-url", &flags.git_url},
                                    {"--subdirectory", &flags.subdirectory},
                                    {"--revision", &flags.revision},
                                    {"--agent", &flags.agent}}) {
    if (*value == "") return absl::InvalidArgumentError(absl::StrCat(name, " is empty"));
  }
  if (std::ranges::count(flags.knowledge, "") > 0) {
    return absl::InvalidArgumentError("--knowledge is empty");
  }
  if (std::ranges::count(flags.node_labels, "") > 0) {
    return absl::InvalidArgumentError("--on is empty");
  }
  return absl::OkStatus();
}

absl::Status SetCommand(const RunFlags& flags, const Operands& operands, v1::Command& command) {
  for (const auto& [name, given] : {std::pair{"--agent", flags.agent.has_value()},
                                    {"--model", flags.model.has_value()},
                                    {"--read-only", flags.read_only},
                                    {"--system", flags.system.has_value()},
                                    {"--system-file", flags.system_file.has_value()},
                                    {"--agent-arg", !flags.agent_args.empty()},
                                    {"--style", flags.style.has_value()},
                                    {"--skill", !flags.skills.empty()},
                                    {"--profile", flags.profile.has_value()},
                                    {"--structured", flags.structured},
                                    {"--chat", flags.chat.has_value()}}) {
    if (!given) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        name, " is for an agent, and what follows -- is a command; give a prompt as one argument"));
  }
  for (const std::string& word : operands.words) command.add_argv(word);
  return absl::OkStatus();
}

absl::StatusOr<std::string> SystemText(const RunFlags& flags) {
  if (!flags.system_file) return flags.system.value_or("");
  if (flags.system) return absl::InvalidArgumentError("give --system or --system-file, not both");
  PERCH_ASSIGN_OR_RETURN(const UniqueFd file,
                         FromFlag("--system-file", OpenFile(*flags.system_file, O_RDONLY)));
  return FromFlag("--system-file", ReadText(*flags.system_file, file.get(), kMaxSystemTextBytes));
}

absl::Status SetAgentTask(const RunFlags& flags, const Operands& operands, int input_fd,
                          v1::AgentTask& task) {
  if (operands.words.size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("did not expect ", Quoted(operands.words[1]),
                     "; quote a prompt as one argument, or put -- before a command"));
  }
  task.set_name(flags.agent.value_or(""));
  task.set_model(flags.model.value_or(""));
  if (flags.read_only) task.set_access(v1::ACCESS_READ_ONLY);
  for (const std::string& argument : flags.agent_args) task.add_extra_args(argument);
  task.mutable_skills()->Assign(flags.skills.begin(), flags.skills.end());
  task.set_structured_output(flags.structured);
  if (flags.style) {
    PERCH_ASSIGN_OR_RETURN(const v1::StyleLevel level,
                           FromFlag("--style", ParseLevel(*flags.style)));
    task.set_style(level);
  }
  if (flags.profile) {
    PERCH_ASSIGN_OR_RETURN(const int profile,
                           ParseEnum("--profile", *flags.profile, v1::Profile_descriptor()));
    task.set_profile(static_cast<v1::Profile>(profile));
  }
  PERCH_ASSIGN_OR_RETURN(*task.mutable_system_text(), SystemText(flags));
  if (operands.words[0] == "-" && operands.separator != 0) {
    PERCH_ASSIGN_OR_RETURN(*task.mutable_prompt(),
                           ReadText("the prompt", input_fd, kMaxPromptBytes));
  } else {
    task.set_prompt(std::string(StripBom(operands.words[0])));
  }
  if (absl::StripAsciiWhitespace(task.prompt()).empty()) {
    return absl::InvalidArgumentError("the prompt is empty");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> WorkingDirectory(const RunFlags& flags) {
  if (!flags.cwd) return FromFlag("the current directory", RealPath("."));
  if (flags.is_remote && absl::StartsWith(*flags.cwd, "/")) return *flags.cwd;
  PERCH_ASSIGN_OR_RETURN(std::string directory, FromFlag("--cwd", RealPath(*flags.cwd)));
  if (PathExists(directory + "/")) return directory;
  return absl::InvalidArgumentError(absl::StrCat("--cwd: ", *flags.cwd, " is not a directory"));
}

absl::Status SetWorkspace(const RunFlags& flags, v1::Workspace& workspace) {
  workspace.set_revision(flags.revision.value_or(""));
  workspace.set_shared(flags.shared);
  if (flags.git_url) {
    if (flags.cwd) {
      return absl::InvalidArgumentError("--git-url takes --subdirectory, not --cwd");
    }
    workspace.set_git_url(*flags.git_url);
    workspace.set_subdirectory(flags.subdirectory.value_or(""));
    return absl::OkStatus();
  }
  if (flags.subdirectory) return absl::InvalidArgumentError("--subdirectory needs --git-url");
  PERCH_ASSIGN_OR_RETURN(const std::string directory, WorkingDirectory(flags));
  PERCH_RETURN_IF_ERROR(CheckText(absl::StrCat("the directory name ", directory), directory));
  if (flags.revision && !flags.worktree)
    return absl::InvalidArgumentError("--revision needs --worktree or --git-url");
  if (flags.worktree) {
    workspace.set_worktree_of(directory);
  } else {
    workspace.set_directory(directory);
  }
  return absl::OkStatus();
}

absl::Status SetLimits(const RunFlags& flags, v1::SessionSpec& spec) {
  if (flags.timeout) {
    PERCH_ASSIGN_OR_RETURN(const auto time, AboveZero("--timeout", ParseDuration(*flags.timeout)));
    *spec.mutable_limits()->mutable_timeout() = ToProto(time);
  }
  if (flags.stall_timeout) {
    PERCH_ASSIGN_OR_RETURN(const auto time,
                           AboveZero("--stall-timeout", ParseDuration(*flags.stall_timeout)));
    *spec.mutable_limits()->mutable_stall_timeout() = ToProto(time);
  }
  if (flags.max_memory) {
    PERCH_ASSIGN_OR_RETURN(const auto size,
                           AboveZero("--max-memory", ParseSize(*flags.max_memory)));
    spec.mutable_limits()->set_memory_bytes(size);
  }
  if (flags.max_output) {
    PERCH_ASSIGN_OR_RETURN(const auto size,
                           AboveZero("--max-output", ParseSize(*flags.max_output)));
    spec.mutable_limits()->set_output_bytes(size);
  }
  if (flags.max_processes) {
    PERCH_ASSIGN_OR_RETURN(const auto count,
                           ParseInteger("--max-processes", *flags.max_processes, 1, kMaxInt32));
    spec.mutable_limits()->set_processes(count);
  }
  if (flags.max_spend) {
    PERCH_ASSIGN_OR_RETURN(const double usd, ParseUsd("--max-spend", *flags.max_spend));
    PERCH_RETURN_IF_ERROR(AboveZero<double>("--max-spend", usd).status());
    spec.mutable_limits()->set_spend_usd(usd);
  }
  if (flags.budget) {
    PERCH_ASSIGN_OR_RETURN(const uint32_t size, ParseBudget(*flags.budget));
    spec.set_projection_budget_bytes(size);
  }
  return absl::OkStatus();
}

absl::Status SetAdmission(const RunFlags& flags, v1::SessionSpec& spec) {
  if (flags.priority) {
    PERCH_ASSIGN_OR_RETURN(const int64_t priority,
                           ParseInteger("--priority", *flags.priority, kMinInt32, kMaxInt32));
    spec.set_priority(priority);
  }
  if (flags.reserve) {
    PERCH_ASSIGN_OR_RETURN(const double usd, ParseUsd("--reserve", *flags.reserve));
    spec.set_reserve_usd(usd);
  }
  std::vector<std::string> entries = flags.node_labels;
  for (std::string& entry : entries) {
    if (!absl::StrContains(entry, '=')) entry.insert(0, "node=");
  }
  PERCH_ASSIGN_OR_RETURN(const auto labels, ParseLabels(entries, "--on"));
  spec.mutable_node_labels()->insert(labels.begin(), labels.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::SessionSpec> MakeSpec(const RunFlags& flags, const Operands& operands,
                                         int input_fd) {
  PERCH_CHECK(!operands.words.empty());
  PERCH_RETURN_IF_ERROR(CheckNotEmpty(flags));
  v1::SessionSpec spec;
  PERCH_RETURN_IF_ERROR(SetWorkspace(flags, *spec.mutable_workspace()));
  PERCH_RETURN_IF_ERROR(SetLimits(flags, spec));
  PERCH_RETURN_IF_ERROR(SetAdmission(flags, spec));
  if (flags.path) {
    PERCH_ASSIGN_OR_RETURN(const int path, ParseEnum("--path", *flags.path, v1::Path_descriptor()));
    spec.set_path(static_cast<v1::Path>(path));
  }
  spec.set_forbid_fallback(flags.no_fallback);
  PERCH_ASSIGN_OR_RETURN(const auto labels, ParseLabels(flags.labels));
  spec.mutable_labels()->insert(labels.begin(), labels.end());
  spec.mutable_knowledge()->Assign(flags.knowledge.begin(), flags.knowledge.end());
  spec.set_verify(flags.verify.value_or(""));
  spec.set_chat(flags.chat.value_or(""));
  spec.set_parent_id(flags.parent.value_or(""));
  spec.set_association_id(flags.association.value_or(""));

  // Last, so that a mistake in a flag shows before stdin is read.
  const bool names_its_agent = flags.agent && operands.words.size() == 1;
  const bool is_command = operands.separator == 0 && !names_its_agent;
  PERCH_RETURN_IF_ERROR(is_command
                            ? SetCommand(flags, operands, *spec.mutable_command())
                            : SetAgentTask(flags, operands, input_fd, *spec.mutable_agent()));
  return spec;
}

v1::Environment CallersEnvironment(const Context& context) {
  if (context.home.is_service || context.client.is_remote()) return {};
  v1::Environment environment = ToRequestEnvironment(CurrentEnvironment());
  const mode_t mask = umask(0);
  umask(mask);
  environment.set_umask(mask);
  return environment;
}

absl::Status AddVariables(const RunFlags& flags, v1::Environment& environment) {
  const Environment own = CurrentEnvironment();
  for (const std::string& entry : flags.variables) {
    const size_t equals = entry.find('=');
    const std::string name = entry.substr(0, equals);
    if (equals == std::string::npos && !own.contains(name)) {
      return absl::InvalidArgumentError(absl::StrCat("--env: ", Quoted(name), " is not set"));
    }
    const std::string value = equals == std::string::npos ? own.at(name) : entry.substr(equals + 1);
    PERCH_RETURN_IF_ERROR(CheckText("--env " + Quoted(name), value));
    (*environment.mutable_variables())[name] = value;
  }
  return absl::OkStatus();
}

v1::Environment ToRequestEnvironment(const Environment& environment) {
  v1::Environment proto;
  proto.set_complete(true);
  for (const auto& [name, value] : environment) {
    if (IsValidUtf8(name) && IsValidUtf8(value)) {
      (*proto.mutable_variables())[name] = value;
    } else {
      proto.add_binary_variables(absl::StrCat(name, "=", value));
    }
  }
  return proto;
}

}  // namespace perch
