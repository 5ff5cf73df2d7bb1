#include "executors/keeper/step.h"

#include <algorithm>
#include <csignal>

#include "base/crash_point.h"
#include "base/process_table.h"
#include "executors/agents/outcome.h"
#include "executors/keeper/capture.h"
#include "executors/keeper/sweep.h"
#include "executors/keeper/watchdog.h"

namespace perch {
namespace {

constexpr Millis kSampleInterval(100);

// Follows a step from its spawn until nothing of it is left.
class Supervision {
 public:
  Supervision(const Keeper& keeper, const StepPlan& plan, Capture& capture, pid_t leader)
      : keeper_(keeper),
        plan_(plan),
        capture_(capture),
        leader_(leader),
        watchdog_(
            plan.limits, capture.transcript(), [this] { return RunsUnreportedCommand(); },
            Clock::now()),
        sweep_(Millis(plan.limits.stop_grace_ms())),
        sample_at_(keeper.family.has_limits() ? Clock::now() + kSampleInterval : kNever) {}

  absl::StatusOr<keeper::v1::StepExit> Run() {
    for (Instant now = Clock::now(); !keeper_.family.empty() && !sweep_.gave_up(now);) {
      keeper_.control.Wait(NextDeadline(now), capture_.inputs());
      now = Clock::now();
      if (capture_.Pump(now)) OnActivity(now);
      // Reap before judging, so that a step which has ended by itself is not blamed on a deadline.
      if (const std::optional<int> wait_status = keeper_.family.Reap(leader_);
          wait_status && running()) {
        exit_.set_wait_status(*wait_status);
        sweep_.OnLeaderExit(now);
      }
      if (running() && !stopping_) StopIfDue(now);
      if (now >= sample_at_ || capture_.overflowed()) EnforceLimits(now);
      for (const int signal : sweep_.Due(now)) keeper_.family.Signal(signal);
      if (capture_.sync_is_due(now)) PERCH_RETURN_IF_ERROR(Sync());
    }
    while (!capture_.Drain()) keeper_.control.Wait(Clock::now() + kFullDiskRetry);
    // A breach may be what ended the step, or lie in its last output.
    EnforceLimits(Clock::now());
    PERCH_RETURN_IF_ERROR(Sync());
    return exit_;
  }

 private:
  bool running() const { return !exit_.has_wait_status(); }

  Instant NextDeadline(Instant now) const {
    return std::min({running() && !stopping_ ? watchdog_.next_check() : kNever, sweep_.next_due(),
                     capture_.next_due(now), sample_at_});
  }

  void OnActivity(Instant now) {
    watchdog_.OnActivity(now);
    const Transcript* transcript = capture_.transcript();
    if (transcript != nullptr && transcript->tool_results != tool_results_) {
      tool_results_ = transcript->tool_results;
      last_result_ticks_ = TicksSinceBoot();
    }
  }

  // OpenCode reports a tool call only once it has ended. What earlier calls left running is no sign
  // of life.
  bool RunsUnreportedCommand() const {
    return plan_.agent == Agent::kOpenCode &&
           keeper_.family.RunsCommandSince(leader_, last_result_ticks_);
  }

  void StopIfDue(Instant now) {
    std::optional<Watchdog::Verdict> verdict = watchdog_.Check(now);
    const v1::ExitReason request = keeper_.control.stop_request();
    if (plan_.cancellable && request != v1::EXIT_REASON_UNSPECIFIED) verdict = {request};
    if (!verdict) return;
    stopping_ = true;
    exit_.set_stop_reason(verdict->reason);
    exit_.set_lingered(verdict->reason == v1::EXIT_REASON_UNSPECIFIED);
    sweep_.Begin(now);
  }

  void EnforceLimits(Instant now) {
    if (breached_) return;
    const v1::ExitReason breach =
        capture_.overflowed() ? v1::EXIT_REASON_OUTPUT_LIMIT : keeper_.family.Breach();
    if (sample_at_ != kNever) sample_at_ = now + kSampleInterval;
    if (breach == v1::EXIT_REASON_UNSPECIFIED) return;
    breached_ = stopping_ = true;
    sample_at_ = kNever;
    if (exit_.stop_reason() == v1::EXIT_REASON_UNSPECIFIED) exit_.set_stop_reason(breach);
    exit_.set_lingered(false);
    sweep_.Kill(now);
  }

  absl::Status Sync() {
    absl::Status status = capture_.Sync();
    if (!status.ok()) {
      keeper_.family.Signal(SIGKILL);
    } else if (plan_.report_output) {
      keeper_.control.ReportSynced(capture_.out().synced(), capture_.err().synced());
    }
    return status;
  }

  const Keeper& keeper_;
  const StepPlan& plan_;
  Capture& capture_;
  const pid_t leader_;
  Watchdog watchdog_;
  Sweep sweep_;
  Instant sample_at_;
  keeper::v1::StepExit exit_;
  bool stopping_ = false;
  bool breached_ = false;
  uint64_t tool_results_ = 0;
  uint64_t last_result_ticks_ = 0;
};

void RecordLeader(const SessionDirectory& directory, pid_t pid) {
  keeper::v1::StartMarker fields;
  fields.set_pid(pid);
  fields.set_start_ticks(ReadProcess(pid).value_or(ProcessInfo()).start_ticks);
  directory.AnnotateStartMarker(fields);
}

}  // namespace

absl::StatusOr<StepResult> RunStep(const Keeper& keeper, StepPlan plan) {
  StepResult result;
  if (plan.cancellable && keeper.control.stop_request() != v1::EXIT_REASON_UNSPECIFIED) {
    result.exit.set_stop_reason(keeper.control.stop_request());
    return result;
  }

  std::vector<Spool> spools;
  for (const std::string& path : plan.output_files) {
    PERCH_ASSIGN_OR_RETURN(Spool spool, Spool::Open(path));
    spools.push_back(std::move(spool));
  }
  Capture capture(std::move(spools), plan.limits.output_bytes(), plan.agent);
  const Family::Spawned spawned =
      keeper.family.Spawn(plan.step, capture.out().writer(), capture.err().writer());
  CrashPoint("keeper.spawned", keeper.directory.session_id());
  capture.out().CloseWriter();
  capture.err().CloseWriter();
  // The prompt and the environment are not kept for the life of the step.
  keeper::v1::Step().Swap(&plan.step);
  if (spawned.error_number != 0) {
    result.exit.set_spawn_errno(spawned.error_number);
    result.exit.set_switch_failed(spawned.switch_failed);
    return result;
  }
  RecordLeader(keeper.directory, spawned.pid);

  PERCH_ASSIGN_OR_RETURN(result.exit, Supervision(keeper, plan, capture, spawned.pid).Run());
  result.succeeded =
      JudgeExecutor(result.exit, capture.transcript()).reason == v1::EXIT_REASON_COMPLETED;
  return result;
}

}  // namespace perch
