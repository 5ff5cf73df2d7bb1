#include "supervisor/cli/commands/canary_check.h"

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "policy/agent.h"
#include "supervisor/canary/check/check.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/render_check.h"
#include "supervisor/cli/run_request.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

struct CheckFlags {
  bool hermetic = false;
  bool pinned = false;
  bool live = false;
  std::vector<std::string> paths;
  std::vector<std::string> agents;
  std::vector<std::string> only;
  std::vector<std::string> corpora;
  FlagValue budget;
  FlagValue junit;
  bool keep = false;
  bool quiet = false;
};

// The names in `values`, which may be lists with commas, each once and in the order of `known`.
absl::StatusOr<std::vector<std::string>> ChooseNames(absl::string_view flag,
                                                     const std::vector<std::string>& values,
                                                     std::vector<std::string> known) {
  if (values.empty()) return known;
  const std::vector<std::string> names =
      absl::StrSplit(absl::AsciiStrToLower(absl::StrJoin(values, ",")), ',');
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(flag, ": ", Quoted(name), " is none of ", absl::StrJoin(known, ", ")));
  }
  std::erase_if(known, [&names](const auto& name) { return std::ranges::count(names, name) == 0; });
  return known;
}

CheckOptions OptionsWithProgress(Console& err) {
  return {.scenarios = BuiltInScenarios(), .on_result = [&err](const v1::CheckResult& result) {
            err.Line(RenderCheckProgress(result, err.style()));
          }};
}

absl::Status RefuseUnreadFlags(const CheckFlags& flags) {
  if (!flags.live && !flags.agents.empty()) {
    return absl::InvalidArgumentError("--agent goes with --live");
  }
  if (!flags.hermetic && !flags.pinned &&
      (!flags.only.empty() || !flags.corpora.empty() || flags.budget)) {
    return absl::InvalidArgumentError(
        "--only, --corpus and --budget go with --hermetic or --pinned");
  }
  return absl::OkStatus();
}

absl::StatusOr<CheckOptions> OptionsOf(const CheckFlags& flags, Console& err) {
  CheckOptions options = OptionsWithProgress(err);
  if (flags.quiet) options.on_result = nullptr;
  options.keep = flags.keep;
  PERCH_ASSIGN_OR_RETURN(const auto paths,
                         ChooseNames("--path", flags.paths, {"direct", "headroom", "caveman"}));
  std::erase_if(options.paths, [&paths](v1::Path path) {
    return std::ranges::count(paths, EnumWords(path)) == 0;
  });
  if (!flags.only.empty()) {
    PERCH_ASSIGN_OR_RETURN(options.only, ChooseNames("--only", flags.only, CheckNames()));
  }
  if (flags.budget) {
    PERCH_ASSIGN_OR_RETURN(options.budget, ParseBudget(*flags.budget));
  }
  for (const std::string& file : flags.corpora) {
    PERCH_ASSIGN_OR_RETURN(std::vector<Scenario> scenarios, LoadScenarios(file));
    std::ranges::move(scenarios, std::back_inserter(options.scenarios));
  }
  return options;
}

absl::StatusOr<ExitCode> RunCheck(CheckFlags flags, Context& context) {
  flags.hermetic |= !flags.pinned && !flags.live;
  PERCH_RETURN_IF_ERROR(RefuseUnreadFlags(flags));
  if (flags.pinned || flags.live) PERCH_RETURN_IF_ERROR(context.CheckLocal("that layer"));
  PERCH_ASSIGN_OR_RETURN(const CheckOptions options, OptionsOf(flags, context.err));
  LiveUser user{context.client, context.tenant, CallersEnvironment(context)};
  PERCH_ASSIGN_OR_RETURN(user.agents, ChooseNames("--agent", flags.agents, AgentNames()));
  // Now, so that a bad name costs no run, and an interrupted run leaves no earlier report.
  if (const absl::Status emptied = flags.junit ? WriteFile(*flags.junit, "") : absl::OkStatus();
      !emptied.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("--junit: ", emptied.message()));
  }
  if (flags.live) {
    context.err.Note(absl::StrCat(
        "--live spends your quota: ", Counted(user.agents.size() * options.paths.size(), "task"),
        " for real agents, each with a limit of ", FormatUsd(kLiveSpendLimitUsd),
        " where one works"));
  }

  v1::CheckReport report;
  if (flags.hermetic) PERCH_RETURN_IF_ERROR(RunHermeticLayer(options, report));
  if (flags.pinned) {
    PERCH_RETURN_IF_ERROR(RunPinnedLayer(options, context.home, context.client, report));
  }
  if (flags.live) PERCH_RETURN_IF_ERROR(RunLiveLayer(options, user, report));

  const ExitCode code = report.status() == v1::CHECK_STATUS_PASS   ? ExitCode::kOk
                        : report.status() == v1::CHECK_STATUS_FAIL ? ExitCode::kNotSucceeded
                                                                   : ExitCode::kBlocked;
  const absl::Status written =
      flags.junit ? WriteFile(*flags.junit, RenderJunit(report)) : absl::OkStatus();
  absl::StatusOr<ExitCode> printed =
      context.Print(report, RenderCheckReport(report, context.out.style()), code);
  PERCH_RETURN_IF_ERROR(WithContext("--junit", written));
  return printed;
}

}  // namespace

Command CanaryCheckCommand() {
  const auto flags = std::make_shared<CheckFlags>();
  return {
      .name = "check",
      .summary = "Test that each path keeps perch's promises",
      .flags =
          {{"--hermetic", "", "With fakes alone; the default if no layer is named",
            &flags->hermetic},
           {"--pinned", "", "With your proxies and a scripted provider, and record the result",
            &flags->pinned},
           {"--live", "", "With your agents and accounts; it spends quota", &flags->live},
           {"--path", "PATH", "Only direct, headroom or caveman; may be repeated", &flags->paths},
           {"--agent", "NAME", "With --live, only this agent; may be repeated", &flags->agents},
           {"--only", "CHECK", "Only this check, and record nothing; may be repeated",
            &flags->only},
           {"--corpus", "FILE", "Add your own scenarios; may be repeated", &flags->corpora},
           {"--budget", "BYTES", "For each scenario's projection. Default: 1024", &flags->budget},
           {"--junit", "FILE", "Also write the results as JUnit XML", &flags->junit},
           {"--keep", "", "Keep the directories of failed checks", &flags->keep},
           {"--quiet", "", "Show no progress", &flags->quiet}},
      .examples = {"perch canary check --junit check.xml",
                   "perch canary check --pinned --path caveman",
                   "perch canary check --live --agent codex --path direct"},
      .run = [flags](Context& context) { return RunCheck(*flags, context); },
  };
}

absl::StatusOr<v1::CheckReport> RunPinnedCheck(Context& context,
                                               const std::vector<v1::Path>& paths) {
  CheckOptions options = OptionsWithProgress(context.err);
  std::erase_if(options.paths, [&paths](v1::Path path) {
    return path == v1::PATH_DIRECT || std::ranges::count(paths, path) == 0;
  });
  v1::CheckReport report;
  report.set_status(v1::CHECK_STATUS_PASS);
  if (options.paths.empty()) return report;
  PERCH_RETURN_IF_ERROR(RunPinnedLayer(options, context.home, context.client, report));
  return report;
}

}  // namespace perch
