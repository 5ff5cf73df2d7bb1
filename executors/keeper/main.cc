// perch-keeper runs one session, and outlives the daemon that started it. It has one thread and
// reads from top to bottom. docs/keeper-protocol.md is its contract.

#include <fcntl.h>

#include <cstdio>

#include "absl/time/clock.h"
#include "base/crash_point.h"
#include "base/process_table.h"
#include "executors/keeper/control.h"
#include "executors/keeper/family.h"
#include "executors/keeper/session_directory.h"
#include "executors/keeper/step.h"
#include "executors/keeper/user_message.h"

namespace perch {
namespace {

constexpr uint64_t kSnapshotTimeoutMs = 600'000;

int64_t NowInMicros() { return absl::ToUnixMicros(absl::Now()); }

// Runs the executor, the snapshot and the check, in that order.
absl::Status RunSteps(const Keeper& keeper, keeper::v1::Launch& launch, keeper::v1::Exit& exit) {
  const SessionDirectory& directory = keeper.directory;
  PERCH_ASSIGN_OR_RETURN(
      const StepResult executor,
      RunStep(keeper, {.step = std::move(*launch.mutable_executor()),
                       .limits = launch.limits(),
                       .output_files = {directory.stdout_file(), directory.stderr_file()},
                       .agent = FindAgent(launch.agent()),
                       .report_output = true}));
  *exit.mutable_executor() = executor.exit;
  // An executor can end, even well, before the keeper has heard what its gateway found.
  const v1::ExitReason verdict = keeper.control.StopGateway();
  keeper.family.Exempt(0);
  if (verdict != v1::EXIT_REASON_UNSPECIFIED) {
    if (executor.exit.stop_reason() == v1::EXIT_REASON_UNSPECIFIED) {
      exit.mutable_executor()->set_stop_reason(verdict);
    }
    return absl::OkStatus();
  }
  if (!executor.succeeded || !launch.has_check()) return absl::OkStatus();

  if (launch.has_snapshot()) {
    StepPlan plan{.step = launch.snapshot(),
                  .output_files = {directory.snapshot_file()},
                  .cancellable = false};
    plan.limits.set_timeout_ms(kSnapshotTimeoutMs);
    PERCH_ASSIGN_OR_RETURN(const StepResult snapshot, RunStep(keeper, std::move(plan)));
    *exit.mutable_snapshot() = snapshot.exit;
  }

  StepPlan plan{
      .step = launch.check(), .limits = launch.limits(), .output_files = {directory.check_file()}};
  plan.limits.clear_stall_ms();
  keeper.control.ReportChecking();
  PERCH_ASSIGN_OR_RETURN(const StepResult check, RunStep(keeper, std::move(plan)));
  *exit.mutable_check() = check.exit;
  return absl::OkStatus();
}

absl::Status Keep(const SessionDirectory& directory) {
  const std::string id = directory.session_id();
  Control control{UniqueFd(kKeeperListenerFd)};
  std::optional<keeper::v1::Launch> launch = control.AwaitLaunch();
  if (!launch) return absl::OkStatus();
  CrashPoint("keeper.before_marker", id);

  // The marker is durable before the fork, so where there is no marker, nothing ran.
  absl::Status marked;
  while (absl::IsResourceExhausted(marked = directory.CreateStartMarker())) {
    control.Wait(Clock::now() + kFullDiskRetry);
    if (control.stop_request() != v1::EXIT_REASON_UNSPECIFIED) return absl::OkStatus();
  }
  PERCH_RETURN_IF_ERROR(marked);
  CrashPoint("keeper.after_marker", id);

  keeper::v1::StartMarker marker;
  marker.set_protocol_version(kKeeperProtocolVersion);
  marker.set_start_unix_micros(NowInMicros());
  marker.set_boot_id(BootId());
  marker.set_cgroup(launch->cgroup());
  marker.set_keeper_pid(getpid());
  marker.set_keeper_start_ticks(ReadProcess(getpid()).value_or(ProcessInfo()).start_ticks);
  directory.AnnotateStartMarker(marker);
  control.ReportStart(marker.start_unix_micros());

  keeper::v1::Exit exit;
  exit.set_protocol_version(kKeeperProtocolVersion);
  exit.set_start_unix_micros(marker.start_unix_micros());
  {
    Family family(launch->cgroup(), launch->limits(), UserIn(launch->user()));
    family.Exempt(control.gateway_pid());
    PERCH_RETURN_IF_ERROR(RunSteps({directory, control, family}, *launch, exit));
  }
  exit.set_end_unix_micros(NowInMicros());
  CrashPoint("keeper.before_exit_file", id);

  // Last, since it tells the daemon that every process has ended and all output is durable.
  absl::Status published;
  while (absl::IsResourceExhausted(published = directory.PublishExit(exit))) {
    control.Wait(Clock::now() + kFullDiskRetry);
  }
  CrashPoint("keeper.after_exit_file", id);
  // Before the control socket closes, so that the daemon finds the lock free at once.
  close(kKeeperLockFd);
  return published;
}

}  // namespace
}  // namespace perch

int main(int argc, char** argv) {
  if (argc == 2 && absl::string_view(argv[1]) == "--version") {
    std::puts("perch-keeper " PERCH_VERSION);
    return 0;
  }
  // Were the lock to reach the executor, the session would look alive for as long as any child did.
  if (argc != 2 || fcntl(perch::kKeeperLockFd, F_SETFD, FD_CLOEXEC) != 0 ||
      fcntl(perch::kKeeperListenerFd, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs("perch-keeper is started by `perch serve`, once for each session\n", stderr);
    return 2;
  }
  const absl::Status status = perch::Keep(perch::SessionDirectory(argv[1]));
  if (!status.ok()) std::fprintf(stderr, "perch-keeper: %s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
