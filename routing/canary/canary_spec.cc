#include "routing/canary/canary_spec.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "executors/agents/invocation.h"
#include "policy/limits.h"
#include "policy/style/levels.h"
#include "routing/canary/comparison.h"

namespace perch {
namespace {

constexpr int kMaxArms = 8;
constexpr int kMaxTasks = 10'000;
constexpr size_t kMaxArmNameBytes = 40;
constexpr uint32_t kLeastRepeats = 3;

template <typename... Parts>
absl::Status Wrong(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status CheckLine(absl::string_view what, const std::string& text) {
  if (text.size() <= kMaxNameBytes && std::ranges::none_of(text, absl::ascii_iscntrl)) {
    return absl::OkStatus();
  }
  return Wrong(what, " must be one line of at most ", kMaxNameBytes, " bytes");
}

absl::Status CompleteArm(bool is_live, const PathsConfig& paths, v1::Arm& arm) {
  if (arm.path() == v1::PATH_UNSPECIFIED) arm.set_path(v1::PATH_DIRECT);
  if (arm.path() == v1::PATH_AUTO || !v1::Path_IsValid(arm.path())) {
    return Wrong("an arm's path must be direct, headroom or caveman");
  }
  const std::string path = NameOfPath(arm.path());
  if (!v1::StyleLevel_IsValid(arm.style())) return Wrong("an arm's style is unknown");
  const bool has_style = arm.style() != v1::STYLE_LEVEL_UNSPECIFIED;
  if (arm.name().empty())
    arm.set_name(has_style ? absl::StrCat(path, "+", NameOfLevel(arm.style())) : path);
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '+' || c == '.';
  };
  if (arm.name().size() > kMaxArmNameBytes || !std::ranges::all_of(arm.name(), is_plain)) {
    return Wrong("the arm \"", OneLine(arm.name(), 80), "\" needs a name of at most ",
                 kMaxArmNameBytes, " letters, digits, \"-\", \"_\", \"+\" and \".\"");
  }
  PERCH_RETURN_IF_ERROR(CheckLine("an arm's model", arm.model()));
  if (is_live && !arm.model().empty()) return Wrong("only a bench's arm can have a model");
  if (!is_live && arm.weight() != 0) return Wrong("only a live canary's arm can have a weight");
  if (arm.path() == v1::PATH_DIRECT || !paths.Of(arm.path()).program.binary.empty()) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat("the config has no binary under [paths.", path,
                                                    "]; `perch pin ", path, " BINARY` adds one"));
}

absl::Status CompleteStyles(v1::CanarySpec& spec) {
  const auto lacks_style = [](const v1::Arm& arm) {
    return arm.style() == v1::STYLE_LEVEL_UNSPECIFIED;
  };
  if (std::ranges::all_of(spec.arms(), lacks_style)) return absl::OkStatus();
  if (spec.agent() == "command") return Wrong("a command has no style");
  const v1::StyleLevel usual =
      lacks_style(spec.arms(0)) ? v1::STYLE_LEVEL_CONCISE : spec.arms(0).style();
  for (v1::Arm& arm : *spec.mutable_arms()) {
    if (lacks_style(arm)) arm.set_style(usual);
  }
  return absl::OkStatus();
}

absl::Status CompleteLive(const Config& config, v1::CanarySpec& spec) {
  v1::LiveDesign& live = *spec.mutable_live();
  PERCH_RETURN_IF_ERROR(CheckLine("the model", live.model()));
  const std::optional<Agent> agent = FindAgent(spec.agent());
  if (!agent && !live.model().empty()) return Wrong("a command has no model to choose by");
  if (agent && live.model().empty()) live.set_model(config.agents.at(*agent).model);
  if (agent && live.model().empty()) live.set_model(DefaultModel(*agent));
  const absl::Duration window = FromProto(live.chat_window());
  if (window < absl::ZeroDuration() || window > absl::Hours(24 * 30)) {
    return Wrong("the chat window must be from zero to 30 days");
  }
  if (!live.has_chat_window()) *live.mutable_chat_window() = ToProto(absl::Hours(1));
  return CheckWeights(spec);
}

absl::Status CompleteBench(v1::BenchDesign& bench) {
  if (bench.tasks().empty() || bench.tasks_size() > kMaxTasks) {
    return Wrong("a bench needs from 1 to ", kMaxTasks, " tasks");
  }
  std::set<std::string> names;
  for (const std::string& task : bench.tasks()) {
    PERCH_RETURN_IF_ERROR(CheckLine("a task's name", task));
    if (task.empty()) return Wrong("a task has no name");
    if (!names.insert(task).second) return Wrong("two tasks are called \"", task, "\"");
  }
  if (bench.min_repeats() == 0) bench.set_min_repeats(kLeastRepeats);
  if (bench.min_repeats() >= kLeastRepeats) return absl::OkStatus();
  return Wrong("every task must run at least ", kLeastRepeats, " times");
}

absl::Status CompleteRules(v1::CanarySpec& spec) {
  if (!spec.has_success_margin()) spec.set_success_margin(0.05);
  // Written so that NaN fails too.
  const bool margin_fits = spec.success_margin() > 0 && spec.success_margin() <= 0.5;
  if (!margin_fits)
    return Wrong("the success margin must be above 0 and at most 0.5; 0.05 is five points");
  const bool cap_fits = spec.cost_cap_usd() >= 1e-6 && spec.cost_cap_usd() <= 1e9;
  if (spec.has_cost_cap_usd() && !cap_fits) {
    return Wrong("the cost cap must be from a millionth of a dollar to a billion");
  }
  if (spec.max_proxy_failures() == 0) spec.set_max_proxy_failures(3);
  spec.set_min_units(std::max(spec.min_units(), spec.has_bench() ? kLeastPairs : kLeastUnpaired));
  return CheckLine("the title", spec.title());
}

}  // namespace

std::string NameOfPath(v1::Path path) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Path_Name(path), "PATH_"));
}

absl::StatusOr<v1::CanarySpec> CompleteSpec(v1::CanarySpec spec, const Config& config) {
  if (!spec.has_live() && !spec.has_bench()) return Wrong("a canary is either live or a bench");
  if (spec.arms_size() < 2 || spec.arms_size() > kMaxArms) {
    return Wrong("a canary needs from 2 to ", kMaxArms, " arms, the control among them");
  }
  if (spec.agent().empty()) spec.set_agent(std::string(NameOf(config.default_agent)));
  absl::AsciiStrToLower(spec.mutable_agent());
  if (spec.agent() != "command" && !FindAgent(spec.agent())) {
    return Wrong("unknown agent \"", OneLine(spec.agent(), 40), "\"; there are ",
                 absl::StrJoin(AgentNames(), ", "), " and command");
  }
  std::set<std::string> names;
  for (v1::Arm& arm : *spec.mutable_arms()) {
    PERCH_RETURN_IF_ERROR(CompleteArm(spec.has_live(), config.paths, arm));
    if (!names.insert(absl::AsciiStrToLower(arm.name())).second) {
      return Wrong("two arms are called \"", arm.name(), "\"");
    }
  }
  if (spec.arms(0).path() != v1::PATH_DIRECT) return Wrong("the control must run Direct");
  PERCH_RETURN_IF_ERROR(CompleteStyles(spec));
  PERCH_RETURN_IF_ERROR(CompleteRules(spec));
  PERCH_RETURN_IF_ERROR(spec.has_live() ? CompleteLive(config, spec)
                                        : CompleteBench(*spec.mutable_bench()));
  return spec;
}

v1::ProxySetup SetupOf(v1::Path path, const PathsConfig& paths) {
  const ProxyConfig& config = paths.Of(path);
  v1::ProxySetup setup;
  setup.set_proxy_sha256(config.program.sha256);
  setup.set_retrieval_exposed(config.expose_retrieval);
  if (path == v1::PATH_HEADROOM) {
    setup.set_mode(paths.headroom_mode);
  } else if (config.expose_retrieval) {
    setup.set_helper_sha256(paths.caveman_mcp.sha256);
  }
  return setup;
}

std::string NameOfSetup(const v1::ProxySetup& setup) {
  return absl::StrCat(setup.proxy_sha256(), "/", setup.helper_sha256(), "/",
                      setup.retrieval_exposed() ? 1 : 0, "/", setup.mode());
}

absl::Status CheckWeights(const v1::CanarySpec& spec) {
  if (spec.arms(0).weight() > 0) return absl::OkStatus();
  return Wrong("the control, ", spec.arms(0).name(),
               ", needs a weight above zero, or there is nothing to compare with");
}

absl::StatusOr<int> FindArm(const v1::CanarySpec& spec, const std::string& name) {
  std::vector<std::string> names;
  for (const v1::Arm& arm : spec.arms()) {
    if (absl::EqualsIgnoreCase(arm.name(), name)) return static_cast<int>(names.size());
    names.push_back(arm.name());
  }
  return absl::NotFoundError(absl::StrCat("the canary has no arm \"", OneLine(name, 40),
                                          "\"; it has ", absl::StrJoin(names, ", ")));
}

}  // namespace perch
