#include <sys/ioctl.h>
#include <unistd.h>

#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "supervisor/cli/calling_session.h"
#include "supervisor/cli/cancel_on_interrupt.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/commands/sessions.h"
#include "supervisor/cli/progress.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/run_request.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

// Shows progress until the session has ended, and returns it.
absl::StatusOr<v1::Session> Follow(Context& context, v1::Session session, WarningView& warnings) {
  ProgressView progress(context.err);
  progress.Show(session);
  auto request = context.NewRequest<v1::WatchSessionRequest>();
  request.set_id(session.id());
  const absl::Status watched =
      context.client.Stream(request, [&](const v1::WatchSessionResponse& step) {
        if (step.has_session()) {
          session = step.session();
          warnings.Show(session);
          progress.Show(session);
        } else {
          progress.Show(step.event());
        }
        return !context.err.closed();
      });
  progress.Finish();
  PERCH_RETURN_IF_ERROR(watched);
  return HasEnded(session) ? session : AwaitEnd(context, session.id());
}

// Stdout gets the id alone, for a script. A session that has already failed was not accepted.
absl::StatusOr<ExitCode> PrintAccepted(Context& context, const v1::Session& session) {
  const bool failed = HasEnded(session) && session.state() != v1::SESSION_STATE_SUCCEEDED;
  if (failed) context.err.Note(RenderState(session, Style()) + " " + session.exit_detail());
  return context.Print(session, session.id() + "\n",
                       failed ? ExitCode::kNotSucceeded : ExitCode::kOk);
}

// Progress has a command's whole output, and not its check's.
void DropWhatProgressShowed(v1::Session& session) {
  if (!session.spec().has_command()) return;
  const bool check_failed = session.has_verification() && !session.verification().passed();
  std::string& text = *session.mutable_projection()->mutable_text();
  text.erase(0, check_failed ? text.find("[check]\n") : std::string::npos);
}

// Whether the session did not succeed, and its key will never run it again.
bool NeedsNewKey(const v1::Session& session) {
  return HasEnded(session) && session.state() != v1::SESSION_STATE_SUCCEEDED &&
         (session.launched() || session.state() == v1::SESSION_STATE_CANCELLED);
}

// Never blocks, and reads nothing. What was typed ahead at a terminal is meant for the shell.
bool StdinHasData() {
  int bytes = 0;
  return isatty(STDIN_FILENO) == 0 && ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes != 0;
}

// A session that asks for Memory or Context from inside another gets no more than that one has.
absl::Status AdoptParent(Context& context, v1::SessionSpec& spec) {
  if (spec.knowledge().empty() || !spec.parent_id().empty()) return absl::OkStatus();
  const CallingSession caller(context.home);
  PERCH_ASSIGN_OR_RETURN(const auto purposes, caller.LookUp(context.client, context.tenant));
  if (purposes.has_value()) spec.set_parent_id(caller.id());
  return absl::OkStatus();
}

absl::StatusOr<ExitCode> Run(RunFlags flags, Context& context) {
  flags.is_remote = context.client.is_remote();
  auto request = context.NewRequest<v1::StartSessionRequest>();
  PERCH_ASSIGN_OR_RETURN(*request.mutable_spec(), MakeSpec(flags, context.operands, STDIN_FILENO));
  *request.mutable_environment() = CallersEnvironment(context);
  PERCH_RETURN_IF_ERROR(AddVariables(flags, *request.mutable_environment()));
  request.set_key(flags.key ? *flags.key : RandomId());

  // Up to here nothing was sent, so a signal may simply end the process.
  PERCH_RETURN_IF_ERROR(context.client.Connect());
  PERCH_RETURN_IF_ERROR(AdoptParent(context, *request.mutable_spec()));
  CancelOnInterrupt interrupts(context);
  const absl::Time sent = absl::Now();
  PERCH_ASSIGN_OR_RETURN(const auto started, context.client.Call(request));
  v1::Session session = started.session();
  interrupts.SetSession(session.id());
  WarningView warnings(context.err);
  for (const std::string& warning : started.warnings()) warnings.Show(warning);
  warnings.Show(session);
  // This late, a writer that started together with us has had time to write.
  if (StdinHasData()) {
    context.err.Note(request.spec().has_command() ? "warning: stdin is not passed to the command; "
                                                    "give it a file, as in sh -c 'CMD < FILE'"
                                                  : "warning: stdin is not passed to the agent; "
                                                    "give - as the prompt to read that from stdin");
  }

  // An attempt whose answer was lost may have created the session that the next one found.
  const bool ours = started.created() || !flags.key ||
                    (context.client.reconnected() && FromProto(session.create_time()) >= sent);
  if (!ours && !flags.quiet) {
    context.err.Note(absl::StrCat("the key ", Quoted(request.key()), " already names session ",
                                  session.id(), "; nothing was launched"));
  }
  const bool detach = flags.detach && !interrupts.interrupted();
  if (!detach && !HasEnded(session)) {
    const absl::StatusOr<v1::Session> ended =
        flags.quiet ? AwaitEnd(context, session.id()) : Follow(context, session, warnings);
    PERCH_RETURN_IF_ERROR(WithContext("session " + session.id(), ended.status()));
    session = *ended;
    warnings.Show(session);
    if (!flags.quiet && !context.json && context.out.SharesTerminalWith(context.err)) {
      DropWhatProgressShowed(session);
    }
  }
  PERCH_ASSIGN_OR_RETURN(const ExitCode code,
                         detach ? PrintAccepted(context, session) : PrintOutcome(context, session));
  if (!ours && NeedsNewKey(session)) {
    context.err.Note(
        "this is the result that the key already had; running again needs a new --key");
  }
  return code;
}

std::vector<Flag> FlagsOf(RunFlags& run) {
  return {
      {"--agent", "NAME", "claude, codex or opencode (default: from the config)", &run.agent},
      {"--model", "MODEL", "The agent's model; OpenCode takes provider/model", &run.model},
      {"--read-only", "", "Let the agent read and search, and not edit", &run.read_only},
      {"--system", "TEXT", "Add to the agent's system prompt", &run.system},
      {"--system-file", "FILE", "The same, from a file", &run.system_file},
      {"--agent-arg", "ARG", "Pass an argument to the agent's CLI; repeatable", &run.agent_args},
      {"--chat", "NAME", "Continue the conversation of this name, or open it", &run.chat},
      {"--style", "LEVEL", "How briefly to answer; see `perch style`", &run.style},
      {"--skill", "NAME", "Load this skill; repeatable", &run.skills},
      {"--profile", "NAME", "investigator, builder or reviewer, which perch enforces",
       &run.profile},
      {"--structured", "", "A program will parse the answer, so use no style", &run.structured},
      {"--key", "KEY", "Launch at most once, however often this is run", &run.key},
      {"--cwd", "DIR", "Work here (default: the current directory)", &run.cwd},
      {"--env", "NAME[=VALUE]", "Give the session this variable; repeatable", &run.variables},
      {"--worktree", "", "Work in a private git worktree, and store the diff", &run.worktree},
      {"--git-url", "URL", "The same, in a repository that the daemon fetches", &run.git_url},
      {"--subdirectory", "DIR", "With --git-url: work here, not at the root", &run.subdirectory},
      {"--revision", "REV", "Start the worktree from this commit, tag or branch", &run.revision},
      {"--shared", "", "Edit the checkout even while another agent does", &run.shared},
      {"--verify", "CMD", "A shell command that must pass afterwards", &run.verify},
      {"--path", "PATH", "direct, headroom, caveman or auto", &run.path},
      {"--no-fallback", "", "If the proxy cannot be used, do not run direct", &run.no_fallback},
      {"--budget", "BYTES", "The most bytes of projection (default: 4096)", &run.budget},
      {"--knowledge", "NAME", "Offer this Memory or Context source; repeatable", &run.knowledge},
      {"--label", "NAME=VALUE", "A label for `perch ls`; repeatable", &run.labels},
      {"--association", "ID", "Your own id for the job, for `perch ls`", &run.association},
      {"--parent", "ID", "The session that this one works for", &run.parent},
      {"--priority", "N", "Higher leaves the queue first (default: 0)", &run.priority},
      {"--reserve", "USD", "How much of the daily budget to reserve", &run.reserve},
      {"--on", "[LABEL=]VALUE", "Run on the node of this name, or with this label; repeatable",
       &run.node_labels},
      {"--timeout", "TIME", "End the session after this long, such as 30m", &run.timeout},
      {"--stall-timeout", "TIME", "End it after this much silence", &run.stall_timeout},
      {"--max-memory", "SIZE", "End it above this much memory, such as 2GiB", &run.max_memory},
      {"--max-processes", "N", "End it above this many processes and threads", &run.max_processes},
      {"--max-output", "SIZE", "End it above this much output", &run.max_output},
      {"--max-spend", "USD", "End it once the provider has billed this much", &run.max_spend},
      {"--detach", "", "Print the session's id and return at once", &run.detach},
      {"-q,--quiet", "", "Show no progress", &run.quiet},
  };
}

}  // namespace

Command RunCommand() {
  const auto flags = std::make_shared<RunFlags>();
  return {
      .name = "run",
      .summary = "Run an agent or a command, and print its result",
      .usage = "(PROMPT | - | -- COMMAND...)",
      .min_operands = 1,
      .max_operands = Command::kAny,
      .takes_prompt = true,
      .flags = FlagsOf(*flags),
      .examples = {"perch run --agent codex --key fix-42 \"Fix the failing test\"",
                   "perch run --worktree --verify \"make test\" - < task.md",
                   "perch run --timeout 10m -- make -j4", "id=$(perch run --detach \"Add docs\")"},
      .run = [flags](Context& context) { return Run(*flags, context); },
  };
}

}  // namespace perch
