// status, queue, reload and stop.
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "policy/config.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/render.h"
#include "supervisor/client/daemon_process.h"

namespace perch {
namespace {

constexpr absl::Duration kDrainPollInterval = absl::Milliseconds(100);

absl::StatusOr<ExitCode> ShowStatus(Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto status,
                         context.client.Call(context.NewRequest<v1::GetStatusRequest>()));
  context.err.Warn(status.warnings());
  context.WarnOfUnanswered(status.unanswered_nodes(), "the totals may be too low");
  return context.Print(status, RenderStatus(status, absl::Now(), context.out.style()));
}

// Adds the nodes that are missing from the last count to those that missed the mode.
absl::Status AwaitDrained(Context& context, v1::SetQueueModeResponse& response) {
  v1::QueueStatus& queue = *response.mutable_queue();
  NodeNames uncounted;
  while (queue.queued() + queue.running() > 0) {
    if (queue.mode() != v1::QUEUE_MODE_DRAINING) {
      return absl::AbortedError(
          absl::StrCat("the queue was set to ", EnumWords(queue.mode()), " before it had drained"));
    }
    absl::SleepFor(kDrainPollInterval);
    PERCH_ASSIGN_OR_RETURN(const auto status,
                           context.client.Call(context.NewRequest<v1::GetStatusRequest>()));
    queue = status.queue();
    uncounted = status.unanswered_nodes();
  }
  context.WarnOfUnanswered(uncounted, "sessions may still be running");
  MergeUnanswered(uncounted, *response.mutable_unanswered_nodes());
  return absl::OkStatus();
}

absl::StatusOr<ExitCode> SetMode(v1::QueueMode mode, bool wait, Context& context) {
  v1::SetQueueModeRequest request;
  request.set_mode(mode);
  PERCH_ASSIGN_OR_RETURN(auto response, context.client.Call(request));
  context.WarnOfUnanswered(response.unanswered_nodes(),
                           "the mode may not be set everywhere; run this again later");
  if (wait) PERCH_RETURN_IF_ERROR(AwaitDrained(context, response));
  const bool is_unsure = wait && !response.unanswered_nodes().empty();
  return context.Print(response, absl::StrCat("the queue is ", RenderQueue(response.queue()), "\n"),
                       is_unsure ? ExitCode::kNotSucceeded : ExitCode::kOk);
}

// Starting a daemon would also read the file, but nobody asked for one.
absl::StatusOr<ExitCode> Reload(Context& context) {
  if (!context.client.is_remote() && !FindDaemon(context.home).value_or(0)) {
    PERCH_RETURN_IF_ERROR(LoadConfig(context.home.config_file).status());
    return context.Print(v1::ReloadConfigResponse(), "no daemon is running; the config is valid\n");
  }
  const absl::StatusOr<v1::ReloadConfigResponse> response =
      context.client.Call(v1::ReloadConfigRequest());
  if (absl::IsFailedPrecondition(response.status())) {
    return WithContext("the daemon keeps its old config", response.status());
  }
  PERCH_RETURN_IF_ERROR(response.status());
  const std::string waiting = absl::StrJoin(response->needs_restart(), ", ");
  return context.Print(
      *response, absl::StrCat("reloaded the config",
                              waiting.empty() ? "" : "; only a restart changes ", waiting, "\n"));
}

absl::StatusOr<ExitCode> Stop(Context& context) {
  if (context.client.is_remote()) {
    PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Shutdown());
    return context.Print(response, "asked the daemon to stop; its sessions go on\n");
  }
  PERCH_ASSIGN_OR_RETURN(const std::optional<pid_t> pid, FindDaemon(context.home));
  if (!pid) return context.Print(v1::ShutdownResponse(), "no daemon is running\n");
  // One may say that the next daemon will not start.
  context.err.Warn(context.client.PeekAtStatus().warnings());
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Shutdown());
  PERCH_RETURN_IF_ERROR(AwaitDaemonExit(context.home, *pid));
  std::string text = "stopped the daemon";
  // Without an answer, the count is not known.
  if (response.pid() != 0) {
    const uint32_t active = response.active_sessions();
    absl::StrAppend(&text, "; ", Counted(active, "session"), active == 1 ? " goes on" : " go on");
  }
  return context.Print(response, text + "\n");
}

}  // namespace

Command StatusCommand() {
  return {
      .name = "status",
      .summary = "Print the daemon's queue, budget and store",
      .examples = {"perch status", "perch status --tenant ci --json"},
      .run = ShowStatus,
  };
}

Command QueueCommand() {
  const Command pause = {
      .name = "pause",
      .summary = "Accept sessions, and launch none",
      .examples = {"perch queue pause"},
      .run = [](Context& context) { return SetMode(v1::QUEUE_MODE_PAUSED, false, context); },
  };
  const Command resume = {
      .name = "resume",
      .summary = "Accept and launch sessions, and end every back-off",
      .examples = {"perch queue resume"},
      .run = [](Context& context) { return SetMode(v1::QUEUE_MODE_OPEN, false, context); },
  };
  const auto wait = std::make_shared<bool>();
  const Command drain = {
      .name = "drain",
      .summary = "Refuse new sessions, and finish the accepted ones",
      .flags = {{"--wait", "", "Return once no session is queued or running", wait.get()}},
      .examples = {"perch queue drain --wait && perch stop"},
      .run = [wait](Context& context) { return SetMode(v1::QUEUE_MODE_DRAINING, *wait, context); },
  };
  return {
      .name = "queue",
      .summary = "Pause, resume or drain the queue",
      .examples = {"perch queue pause", "perch queue drain --wait"},
      .subcommands = {pause, resume, drain},
  };
}

Command ReloadCommand() {
  return {
      .name = "reload",
      .summary = "Have the daemon read its config again, as SIGHUP does",
      .examples = {"perch reload"},
      .run = Reload,
  };
}

Command StopCommand() {
  return {
      .name = "stop",
      .summary = "Stop the daemon; running sessions go on",
      .examples = {"perch stop"},
      .run = Stop,
  };
}

}  // namespace perch
