// show, wait, logs and cancel.
#include "supervisor/cli/commands/sessions.h"

#include <memory>

#include "base/proto_time.h"
#include "base/units.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/render.h"

namespace perch {
namespace {

struct LogsFlags {
  bool follow = false;
  bool raw = false;
};

absl::StatusOr<ExitCode> Show(const FlagValue& key, Context& context) {
  if (key.has_value() != context.operands.words.empty()) {
    return absl::InvalidArgumentError("`perch show` needs either an ID or --key");
  }
  auto request = context.NewRequest<v1::GetSessionRequest>();
  if (key) {
    request.set_key(*key);
  } else {
    request.set_id(context.operands.words[0]);
  }
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  return context.Print(response.session(), RenderDetails(response.session(), context.out.style()));
}

absl::StatusOr<ExitCode> Wait(const FlagValue& timeout, Context& context) {
  auto request = context.NewRequest<v1::WaitSessionRequest>();
  request.set_id(context.operands.words[0]);
  if (timeout) {
    const absl::StatusOr<absl::Duration> duration = ParseDuration(*timeout);
    PERCH_RETURN_IF_ERROR(WithContext("--timeout", duration.status()));
    *request.mutable_timeout() = ToProto(*duration);
  }
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  return PrintOutcome(context, response.session());
}

absl::Status PrintStep(const v1::WatchSessionResponse& step, Context& context) {
  if (context.json) return context.out.WriteJson(step);
  if (step.event().has_output()) {
    const v1::Output& output = step.event().output();
    Console& console = output.stream() == v1::OUTPUT_STREAM_STDERR ? context.err : context.out;
    return console.WriteBytes(output.data());
  }
  const std::string text = RenderEvent(step.event(), context.out.style());
  return text.empty() ? absl::OkStatus() : context.out.Write(text + "\n");
}

absl::StatusOr<ExitCode> Logs(const LogsFlags& flags, Context& context) {
  auto request = context.NewRequest<v1::WatchSessionRequest>();
  request.set_id(context.operands.words[0]);
  request.set_raw(flags.raw);
  request.set_no_follow(!flags.follow);
  PERCH_RETURN_IF_ERROR(context.client.Stream(
      request, [&context](const v1::WatchSessionResponse& step) -> absl::StatusOr<bool> {
        PERCH_RETURN_IF_ERROR(PrintStep(step, context));
        return !context.out.closed();
      }));
  PERCH_RETURN_IF_ERROR(context.out.FinishBytes());
  PERCH_RETURN_IF_ERROR(context.err.FinishBytes());
  return ExitCode::kOk;
}

absl::StatusOr<ExitCode> Cancel(bool detach, Context& context) {
  auto request = context.NewRequest<v1::CancelSessionRequest>();
  request.set_id(context.operands.words[0]);
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  v1::Session session = response.session();
  if (!detach && !HasEnded(session)) {
    PERCH_ASSIGN_OR_RETURN(session, AwaitEnd(context, session.id()));
  }
  return context.Print(session, RenderResult(session, context.out.style()));
}

}  // namespace

absl::StatusOr<v1::Session> AwaitEnd(Context& context, const std::string& id) {
  auto request = context.NewRequest<v1::WaitSessionRequest>();
  request.set_id(id);
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  return response.session();
}

absl::StatusOr<ExitCode> PrintOutcome(Context& context, const v1::Session& session) {
  ExitCode code = HasEnded(session) ? ExitCode::kNotSucceeded : ExitCode::kStillRunning;
  if (session.state() == v1::SESSION_STATE_SUCCEEDED) code = ExitCode::kOk;
  return context.Print(session, RenderResult(session, context.out.style()), code);
}

Command ShowCommand() {
  const auto key = std::make_shared<FlagValue>();
  return {
      .name = "show",
      .summary = "Print a session as it is now",
      .usage = "(ID | --key KEY)",
      .max_operands = 1,
      .flags = {{"--key", "KEY", "Find the session by its idempotency key", key.get()}},
      .examples = {"perch show 4k7q", "perch show --key fix-42 --json"},
      .run = [key](Context& context) { return Show(*key, context); },
  };
}

Command WaitCommand() {
  const auto timeout = std::make_shared<FlagValue>();
  return {
      .name = "wait",
      .summary = "Wait for a session to end, and print its result",
      .usage = "ID",
      .min_operands = 1,
      .max_operands = 1,
      .flags = {{"--timeout", "TIME", "Stop waiting and exit 4; the session goes on",
                 timeout.get()}},
      .examples = {"perch wait 4k7q && git push", "perch wait 4k7q --timeout 30s"},
      .run = [timeout](Context& context) { return Wait(*timeout, context); },
  };
}

Command LogsCommand() {
  const auto flags = std::make_shared<LogsFlags>();
  return {
      .name = "logs",
      .summary = "Print an agent's events or a command's output",
      .usage = "ID",
      .min_operands = 1,
      .max_operands = 1,
      .flags = {{"-f,--follow", "", "Go on until the session has ended", &flags->follow},
                {"--raw", "", "Print an agent's own bytes, not its events", &flags->raw}},
      .examples = {"perch logs -f 4k7q", "perch logs --raw 4k7q > stream.jsonl"},
      .run = [flags](Context& context) { return Logs(*flags, context); },
  };
}

Command CancelCommand() {
  const auto detach = std::make_shared<bool>();
  return {
      .name = "cancel",
      .summary = "Stop a session, and print its result",
      .usage = "ID",
      .min_operands = 1,
      .max_operands = 1,
      .flags = {{"--detach", "", "Return without waiting for the session to end", detach.get()}},
      .examples = {"perch cancel 4k7q"},
      .run = [detach](Context& context) { return Cancel(*detach, context); },
  };
}

}  // namespace perch
