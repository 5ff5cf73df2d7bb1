// show, wait, logs and cancel.
#include "supervisor/cli/commands/sessions.h"

#include <memory>

#include "base/proto_time.h"
#include "base/units.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/progress.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/render_artifact.h"
#include "supervisor/cli/render_event.h"
#include "supervisor/cli/render_traffic.h"
#include "supervisor/cli/wire_view.h"

namespace perch {
namespace {

// The flags of these commands. Each has `key`, and some of the others.
struct SessionFlags {
  FlagValue key;
  FlagValue timeout;
  bool follow = false;
  bool raw = false;
  bool detach = false;
  bool wire = false;
};

Flag KeyFlag(SessionFlags& flags) {
  return {"--key", "KEY", "Find the session by its idempotency key", &flags.key};
}

absl::StatusOr<v1::GetSessionRequest> NameSession(const FlagValue& key, const Context& context) {
  if (key.has_value() != context.operands.words.empty()) {
    return absl::InvalidArgumentError("name the session by either an ID or --key");
  }
  auto request = context.NewRequest<v1::GetSessionRequest>();
  if (key) {
    request.set_key(*key);
  } else {
    request.set_id(context.operands.words[0]);
  }
  return request;
}

absl::StatusOr<std::string> SessionId(const FlagValue& key, Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto request, NameSession(key, context));
  if (!key) return request.id();
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  return response.session().id();
}

absl::StatusOr<ExitCode> ShowWire(const v1::Session& session, Context& context) {
  const ArtifactSource read = [&context](const std::string& ref, const PieceReceiver& receive) {
    auto request = context.NewRequest<v1::ReadArtifactRequest>();
    request.set_ref(ref);
    return context.client.Stream(
        request, [&](const v1::ReadArtifactResponse& piece) { return receive(piece.data()); });
  };
  PERCH_RETURN_IF_ERROR(context.json ? WriteWireJson(session, read, context.out)
                                     : WriteWireText(session, read, context.out));
  if (const std::string why = WhyNoTraffic(session); context.json && !why.empty()) {
    context.err.Note(why);
  }
  return ExitCode::kOk;
}

// A session outlives its artifacts, and still names them. Empty while its stdout is stored.
std::string NoteOnGoneOutput(const v1::Session& session, Context& context) {
  if (!session.has_stdout()) return "";
  auto request = context.NewRequest<v1::GetArtifactRequest>();
  request.set_ref(session.stdout().ref());
  const auto found = context.client.Call(request);
  if (!found.ok() || !found->artifact().expired()) return "";
  return std::string(found->artifact().purged() ? "Its output was purged on "
                                                : "Its output expired on ") +
         RenderTime(found->artifact().expire_time()) + ".\n";
}

absl::StatusOr<ExitCode> Show(const SessionFlags& flags, Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto request, NameSession(flags.key, context));
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  if (flags.wire) return ShowWire(response.session(), context);
  std::string text = RenderDetails(response.session(), context.out.style());
  if (!context.json) text += NoteOnGoneOutput(response.session(), context);
  return context.Print(response.session(), text);
}

absl::StatusOr<ExitCode> Wait(const SessionFlags& flags, Context& context) {
  auto request = context.NewRequest<v1::WaitSessionRequest>();
  if (flags.timeout) {
    const absl::StatusOr<absl::Duration> duration = ParseDuration(*flags.timeout);
    PERCH_RETURN_IF_ERROR(WithContext("--timeout", duration.status()));
    *request.mutable_timeout() = ToProto(*duration);
  }
  PERCH_ASSIGN_OR_RETURN(*request.mutable_id(), SessionId(flags.key, context));
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  WarningView(context.err).Show(response.session());
  return PrintOutcome(context, response.session());
}

absl::Status PrintStep(const v1::WatchSessionResponse& step, ErrorEchoes& echoes,
                       Context& context) {
  if (context.json) return context.out.WriteJson(step);
  if (step.event().has_output()) {
    const v1::Output& output = step.event().output();
    Console& console = output.stream() == v1::OUTPUT_STREAM_STDERR ? context.err : context.out;
    return console.WriteBytes(output.data());
  }
  if (echoes.IsEcho(step.event())) return absl::OkStatus();
  const std::string text = RenderEvent(step.event(), context.out.style());
  return text.empty() ? absl::OkStatus() : context.out.Write(text + "\n");
}

absl::StatusOr<ExitCode> Logs(const SessionFlags& flags, Context& context) {
  auto request = context.NewRequest<v1::WatchSessionRequest>();
  PERCH_ASSIGN_OR_RETURN(*request.mutable_id(), SessionId(flags.key, context));
  request.set_raw(flags.raw);
  request.set_no_follow(!flags.follow);
  ErrorEchoes echoes;
  PERCH_RETURN_IF_ERROR(context.client.Stream(
      request, [&](const v1::WatchSessionResponse& step) -> absl::StatusOr<bool> {
        if (step.session().state() == v1::SESSION_STATE_UNREACHABLE) {
          const std::string state = "the session is " + RenderState(step.session(), Style());
          // Otherwise what was printed would pass for all that there is.
          if (!flags.follow) return absl::UnavailableError(state + "; -f waits for it");
          context.err.Note(state);
        }
        PERCH_RETURN_IF_ERROR(PrintStep(step, echoes, context));
        return !context.out.closed();
      }));
  PERCH_RETURN_IF_ERROR(context.out.FinishBytes());
  PERCH_RETURN_IF_ERROR(context.err.FinishBytes());
  return ExitCode::kOk;
}

absl::StatusOr<ExitCode> Cancel(const SessionFlags& flags, Context& context) {
  auto request = context.NewRequest<v1::CancelSessionRequest>();
  PERCH_ASSIGN_OR_RETURN(*request.mutable_id(), SessionId(flags.key, context));
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  v1::Session session = response.session();
  if (!flags.detach && !HasEnded(session)) {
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
  const auto flags = std::make_shared<SessionFlags>();
  return {
      .name = "show",
      .summary = "Print a session as it is now",
      .usage = "(ID | --key KEY)",
      .max_operands = 1,
      .flags = {KeyFlag(*flags),
                {"--wire", "", "Print what the proxy did to each block of the requests",
                 &flags->wire}},
      .examples = {"perch show 4k7q", "perch show --key fix-42 --json", "perch show 4k7q --wire"},
      .run = [flags](Context& context) { return Show(*flags, context); },
  };
}

Command WaitCommand() {
  const auto flags = std::make_shared<SessionFlags>();
  return {
      .name = "wait",
      .summary = "Wait for a session to end, and print its result",
      .usage = "(ID | --key KEY)",
      .max_operands = 1,
      .flags = {KeyFlag(*flags),
                {"--timeout", "TIME", "Stop waiting and exit 4; the session goes on",
                 &flags->timeout}},
      .examples = {"perch wait 4k7q && git push", "perch wait --key fix-42 --timeout 30s"},
      .run = [flags](Context& context) { return Wait(*flags, context); },
  };
}

Command LogsCommand() {
  const auto flags = std::make_shared<SessionFlags>();
  return {
      .name = "logs",
      .summary = "Print an agent's events or a command's output",
      .usage = "(ID | --key KEY)",
      .max_operands = 1,
      .flags = {KeyFlag(*flags),
                {"-f,--follow", "", "Go on until the session has ended", &flags->follow},
                {"--raw", "", "Print an agent's own bytes, not its events", &flags->raw}},
      .examples = {"perch logs -f 4k7q", "perch logs --raw 4k7q > stream.jsonl"},
      .run = [flags](Context& context) { return Logs(*flags, context); },
  };
}

Command CancelCommand() {
  const auto flags = std::make_shared<SessionFlags>();
  return {
      .name = "cancel",
      .summary = "Stop a session, and print its result",
      .usage = "(ID | --key KEY)",
      .max_operands = 1,
      .flags = {KeyFlag(*flags),
                {"--detach", "", "Return without waiting for the session to end", &flags->detach}},
      .examples = {"perch cancel 4k7q", "perch cancel --key fix-42"},
      .run = [flags](Context& context) { return Cancel(*flags, context); },
  };
}

}  // namespace perch
