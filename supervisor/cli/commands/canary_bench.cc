#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <memory>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/text.h"
#include "supervisor/canary/bench/bench_runner.h"
#include "supervisor/cli/commands/canary.h"
#include "supervisor/cli/commands/canary_check.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/render_canary.h"
#include "supervisor/cli/render_check.h"
#include "supervisor/cli/run_request.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

struct BenchFlags {
  FlagValue budget;
  FlagValue html;
  FlagValue key;
  bool direct_twice = false;
};

absl::StatusOr<BenchFile> LoadBench(const BenchFlags& flags, Context& context) {
  const std::string& path = context.operands.words[0];
  PERCH_ASSIGN_OR_RETURN(BenchFile file, LoadBenchFile(path));
  if (flags.budget) {
    PERCH_ASSIGN_OR_RETURN(file.budget_usd, ParseUsd("--max-spend", *flags.budget));
  }
  if (file.budget_usd <= 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("a bench spends money: give --max-spend USD, or budget_usd in ", path));
  }
  if (flags.html) {
    const absl::Status writable = OpenFile(*flags.html, O_WRONLY | O_CREAT).status();
    if (!writable.ok())
      return absl::InvalidArgumentError(absl::StrCat("--html: ", writable.message()));
  }
  if (flags.direct_twice) (*file.spec.add_arms() = file.spec.arms(0)).set_name("direct-again");
  if (file.spec.arms_size() < 2) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": there is no arm but the control; add one such as [arms.caveman]"));
  }
  std::set<std::pair<std::string, std::string>> commits;
  size_t unchecked = 0;
  for (const BenchTask& task : file.tasks) {
    if (commits.emplace(task.repository, task.commit).second)
      PERCH_RETURN_IF_ERROR(ResolveCommit(task).status());
    unchecked += task.check.empty() ? 1 : 0;
  }
  if (unchecked > 0) {
    context.err.Note(
        absl::StrCat("warning: without a check a run succeeds whenever the agent finishes, and ",
                     unchecked, " of the tasks have none"));
  }
  return file;
}

// So that nothing is spent on a proxy that could not be promoted.
absl::Status CheckProxies(Context& context, const std::string& canary_id) {
  auto request = context.NewRequest<v1::GetCanaryRequest>();
  request.set_id(canary_id);
  PERCH_ASSIGN_OR_RETURN(const auto status, context.client.Call(request));
  std::set<v1::Path> paths;
  for (const v1::ArmReport& arm : status.report().arms()) {
    const auto check = std::ranges::find(arm.gates(), v1::GATE_KIND_CHECK, &v1::Gate::kind);
    if (check != arm.gates().end() && check->state() == v1::GATE_STATE_PENDING)
      paths.insert(arm.arm().path());
  }
  if (paths.empty()) return absl::OkStatus();
  context.err.Note("checking the proxies first, which spends nothing");
  PERCH_ASSIGN_OR_RETURN(const v1::CheckReport report,
                         RunPinnedCheck(context, {paths.begin(), paths.end()}));
  if (report.status() == v1::CHECK_STATUS_PASS) return absl::OkStatus();
  PERCH_RETURN_IF_ERROR(context.err.Write(RenderCheckReport(report, context.err.style())));
  if (report.status() == v1::CHECK_STATUS_FAIL) return absl::OkStatus();
  return absl::FailedPreconditionError("the check could not run, so nothing was spent");
}

void ExplainInterrupt(int signal) {
  constexpr absl::string_view kNote =
      "\nperch: runs that have begun go on, and the same command resumes\n";
  std::ignore = write(STDERR_FILENO, kNote.data(), kNote.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

absl::StatusOr<ExitCode> Bench(const BenchFlags& flags, Context& context) {
  PERCH_RETURN_IF_ERROR(context.CheckLocal("a bench"));
  v1::Environment environment = CallersEnvironment(context);
  PERCH_ASSIGN_OR_RETURN(const BenchFile file, LoadBench(flags, context));
  auto request = context.NewRequest<v1::StartCanaryRequest>();
  request.set_key(flags.key ? *flags.key : "bench-" + file.Fingerprint());
  *request.mutable_spec() = file.spec;
  // The fingerprint makes a --key refuse other tasks.
  const std::string folder = std::filesystem::path(file.tasks[0].repository).filename();
  request.mutable_spec()->set_title(absl::StrCat(Counted(file.tasks.size(), "task"), " in ",
                                                 OneLine(folder, 80), " (",
                                                 file.Fingerprint().substr(0, 8), ")"));
  PERCH_ASSIGN_OR_RETURN(const auto started, context.client.Call(request));
  const v1::Canary& canary = started.canary();
  context.err.Note(absl::StrCat(started.created() ? "starting " : "going on with ",
                                RenderCanary(canary), "; the budget is ",
                                FormatUsd(file.budget_usd)));
  PERCH_RETURN_IF_ERROR(CheckProxies(context, canary.id()));

  if (std::signal(SIGINT, ExplainInterrupt) == SIG_IGN) std::signal(SIGINT, SIG_IGN);
  BenchRunner runner(file, context.client, canary, std::move(environment));
  PERCH_ASSIGN_OR_RETURN(const std::string why, runner.Run([&](const v1::Session& session,
                                                               const v1::CanaryReport& report) {
    const v1::Assignment& run = session.assignment();
    // One that was lost with its node has no assignment.
    const std::string name = session.has_assignment()
                                 ? absl::StrCat("round ", run.unit() / file.tasks.size() + 1, ", ",
                                                OneLine(run.task(), 60), " on ", run.arm())
                                 : OneLine(session.key(), 120);
    context.err.Line(
        absl::StrCat(name, ": ", RenderState(session, context.err.style()), ", ",
                     session.cost().has_usd() ? FormatUsd(session.cost().usd()) : "cost unknown",
                     "; spent ", DescribeSpend(report), " of ", FormatUsd(file.budget_usd)));
  }));
  context.err.Note(why);
  PERCH_ASSIGN_OR_RETURN(const v1::CanaryReport report,
                         PrintCanaryReport(context, canary.id(), flags.html));
  const bool has_winner =
      std::ranges::count(report.arms(), v1::CANARY_VERDICT_PROMOTABLE, &v1::ArmReport::verdict) > 0;
  return has_winner ? ExitCode::kOk : ExitCode::kNotSucceeded;
}

}  // namespace

Command CanaryBenchCommand() {
  const auto flags = std::make_shared<BenchFlags>();
  return {
      .name = "bench",
      .summary = "Run your own tasks on each arm until there is a verdict; run it again to resume",
      .usage = "TASKS.toml",
      .min_operands = 1,
      .max_operands = 1,
      .flags = {{"--max-spend", "USD", "The budget, in place of the file's", &flags->budget},
                {"--direct-twice", "", "Add a second Direct arm, which shows the noise",
                 &flags->direct_twice},
                {"--html", "FILE", "Write the report as a page too", &flags->html},
                {"--key", "KEY", "Name the bench; a new key starts the same tasks afresh",
                 &flags->key}},
      .examples = {"perch canary bench tasks.toml --max-spend 50 --html report.html"},
      .run = [flags](Context& context) { return Bench(*flags, context); },
  };
}

}  // namespace perch
