#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "artifacts/projection/credentials.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "supervisor/cli/mcp/tools.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/render_artifact.h"
#include "supervisor/cli/render_nodes.h"
#include "supervisor/cli/run_request.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

using enum Parameter::Type;

// Many clients give up on a request after a minute.
constexpr int64_t kDefaultWaitSeconds = 50;
constexpr int64_t kMaxWaitSeconds = 86400;
constexpr absl::Duration kCancelWait = absl::Seconds(10);
constexpr int64_t kDefaultListed = 20;
constexpr int64_t kMaxListed = 100;

// What is left of a session without anything that its executor or its sources may have written.
v1::Session StateAlone(const v1::Session& session) {
  v1::Session state;
  state.set_id(session.id());
  state.set_state(session.state());
  state.set_node(session.node());
  state.set_queue_reason(session.queue_reason());
  state.set_exit_reason(session.exit_reason());
  state.set_exit_code(session.exit_code());
  return state;
}

std::string Report(const ToolCall& call, v1::Session session) {
  if (const absl::Status allowed = call.guard.Check(session.purposes()); !allowed.ok()) {
    return absl::StrCat(RenderResult(StateAlone(session), Style()),
                        "[The rest is withheld: ", allowed.message(), ".]\n");
  }
  // Another client may have started it with a budget of its own.
  std::string& projection = *session.mutable_projection()->mutable_text();
  if (std::ssize(projection) > kMaxToolContentBytes) {
    projection = absl::StrCat(Utf8Head(projection, kMaxToolContentBytes), "\n[cut here]");
    session.mutable_projection()->set_truncated(true);
  }
  std::string text = RenderResult(session, Style());
  if (session.state() == v1::SESSION_STATE_UNREACHABLE) {
    text += "[It may be running, so do not start it again. Call await_session for its result.]\n";
  } else if (!HasEnded(session)) {
    text += "[It has not ended. Call await_session for its result.]\n";
  } else if (session.projection().truncated()) {
    text += "[For the rest, give a ref to read_artifact, grep_artifact or project_artifact.]\n";
  }
  return text;
}

absl::StatusOr<v1::SessionSpec> SpecOf(const ToolArguments& arguments, bool is_remote) {
  const auto prompt = arguments.Find<std::string>("prompt");
  const auto command = arguments.Find<std::vector<std::string>>("command");
  if (prompt.has_value() == command.has_value()) {
    return absl::InvalidArgumentError("give either prompt or command");
  }
  RunFlags flags{.is_remote = is_remote};
  for (const auto& [name, flag] : {std::pair{"agent", &flags.agent},
                                   {"model", &flags.model},
                                   {"chat", &flags.chat},
                                   {"key", &flags.key},
                                   {"cwd", &flags.cwd},
                                   {"git_url", &flags.git_url},
                                   {"subdirectory", &flags.subdirectory},
                                   {"revision", &flags.revision},
                                   {"verify", &flags.verify},
                                   {"timeout", &flags.timeout}}) {
    *flag = arguments.Find<std::string>(name);
  }
  flags.knowledge = arguments.Find<std::vector<std::string>>("knowledge").value_or(flags.knowledge);
  flags.node_labels = arguments.Find<std::vector<std::string>>("on").value_or(flags.node_labels);
  flags.read_only = arguments.IsSet("read_only");
  flags.worktree = arguments.IsSet("worktree");
  flags.shared = arguments.IsSet("shared");
  if (const auto budget = arguments.Find<int64_t>("budget")) flags.budget = absl::StrCat(*budget);
  if (prompt) {
    // As a file, so that no prompt can be mistaken for the name of stdin.
    PERCH_ASSIGN_OR_RETURN(const UniqueFd file, MemoryFile(*prompt));
    return MakeSpec(flags, {.words = {"-"}}, file.get());
  }
  if (command->empty()) return absl::InvalidArgumentError("command is empty");
  if (flags.agent) return absl::InvalidArgumentError("agent goes with prompt, not with command");
  return MakeSpec(flags, {.words = *command, .separator = 0}, -1);
}

absl::StatusOr<std::string> Start(const v1::Environment& environment, const std::string& parent,
                                  const ToolCall& call) {
  auto request = call.NewRequest<v1::StartSessionRequest>();
  PERCH_ASSIGN_OR_RETURN(*request.mutable_spec(), SpecOf(call.arguments, call.client.is_remote()));
  request.mutable_spec()->set_parent_id(parent);
  *request.mutable_environment() = environment;
  const auto key = call.arguments.Find<std::string>("key");
  request.set_key(key ? *key : RandomId());
  const auto started = call.client.Call(request);
  if (absl::IsNotFound(started.status()) && !parent.empty()) {
    return absl::NotFoundError(
        absl::StrCat(started.status().message(),
                     "; `perch mcp` needs its own session's tenant, in --tenant or PERCH_TENANT"));
  }
  PERCH_RETURN_IF_ERROR(started.status());
  std::string text = Report(call, started->session());
  if (key && !started->created()) text += "[The key already named this session.]\n";
  for (const std::string& warning : started->warnings()) {
    absl::StrAppend(&text, "[Warning: ", warning, "]\n");
  }
  return text;
}

absl::StatusOr<std::string> AwaitFor(const ToolCall& call, const std::string& id,
                                     absl::Duration timeout) {
  auto request = call.NewRequest<v1::WaitSessionRequest>();
  request.set_id(id);
  *request.mutable_timeout() = ToProto(timeout);
  PERCH_ASSIGN_OR_RETURN(const auto response, call.client.Call(request));
  return Report(call, response.session());
}

absl::StatusOr<std::string> Await(const ToolCall& call) {
  return AwaitFor(call, call.arguments.Text("id"),
                  absl::Seconds(call.arguments.Number("timeout_seconds", kDefaultWaitSeconds)));
}

absl::StatusOr<std::string> Get(const ToolCall& call) {
  const auto id = call.arguments.Find<std::string>("id");
  const auto key = call.arguments.Find<std::string>("key");
  if (id.has_value() == key.has_value()) return absl::InvalidArgumentError("give either id or key");
  auto request = call.NewRequest<v1::GetSessionRequest>();
  if (id) request.set_id(*id);
  if (key) request.set_key(*key);
  PERCH_ASSIGN_OR_RETURN(const auto response, call.client.Call(request));
  return Report(call, response.session());
}

absl::StatusOr<std::string> List(const ToolCall& call) {
  auto request = call.NewRequest<v1::ListSessionsRequest>();
  v1::SessionFilter& filter = *request.mutable_filter();
  const std::string states = call.arguments.Text("state");
  for (const absl::string_view name :
       absl::StrSplit(states, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    PERCH_ASSIGN_OR_RETURN(const int state,
                           ParseEnum("state", name, v1::SessionState_descriptor()));
    filter.add_states(static_cast<v1::SessionState>(state));
  }
  filter.set_chat(call.arguments.Text("chat"));
  filter.set_parent_id(call.arguments.Text("parent"));
  request.set_page_size(call.arguments.Number("limit", kDefaultListed));
  request.set_page_token(call.arguments.Text("page_token"));
  PERCH_ASSIGN_OR_RETURN(auto list, call.client.Call(request));
  std::set<std::string> notes;
  for (v1::Session& session : *list.mutable_sessions()) {
    const absl::Status allowed = call.guard.Check(session.purposes());
    // Masked before it is cut, which could leave too little of a credential to know it by.
    session.set_title(allowed.ok() ? MaskCredentials(session.title()) : "[withheld]");
    if (!allowed.ok())
      notes.insert(absl::StrCat("[A title is withheld: ", allowed.message(), ".]\n"));
  }
  std::string text = RenderSessions(list, absl::Now(), Style()) + absl::StrJoin(notes, "");
  if (!list.unanswered_nodes().empty()) {
    absl::StrAppend(&text, "[Warning: ",
                    RenderUnanswered(list.unanswered_nodes(), "sessions may be missing"), ".]\n");
  }
  if (!list.next_page_token().empty()) {
    absl::StrAppend(&text, "[For older sessions, call again with page_token=\"",
                    list.next_page_token(), "\".]\n");
  }
  return text;
}

absl::StatusOr<std::string> Cancel(const ToolCall& call) {
  auto request = call.NewRequest<v1::CancelSessionRequest>();
  request.set_id(call.arguments.Text("id"));
  PERCH_ASSIGN_OR_RETURN(const auto response, call.client.Call(request));
  return AwaitFor(call, response.session().id(), kCancelWait);
}

std::vector<Parameter> StartParameters() {
  return {
      {"prompt", kString, "A task for a coding agent. Give this or command."},
      {"command", kStrings, R"(A program and its arguments, such as ["sh", "-c", "make test"].)"},
      {"agent", kString, "claude, codex or opencode. Default: the configured one."},
      {"model", kString, "The agent's model."},
      {"read_only", kBoolean, "The agent may read and search, and not edit."},
      {"chat", kString, "Continue the agent's conversation of this name, or open it."},
      {"key", kString, "The same key launches at most once, and returns the first session."},
      {"cwd", kString, "Where to work. Default: this server's directory."},
      {"worktree", kBoolean, "Work in a private git worktree of HEAD, and store the diff."},
      {"git_url", kString,
       "In place of cwd: work in a worktree of this repository, and store the diff."},
      {"subdirectory", kString, "With git_url: where to work. Default: the root."},
      {"revision", kString, "With worktree or git_url: the commit, tag or branch to start from."},
      {"on", kStrings, "In a cluster: a node's name, or labels that it must have, as LABEL=VALUE."},
      {"shared", kBoolean,
       "Edit the checkout while another agent does. Without this, worktree or read_only, the new "
       "agent waits for that one to end, even if it is you."},
      {"knowledge", kStrings,
       "Memory and Context sources to offer it, by their names in perch's config. Inside a "
       "session, "
       "only those of purposes that you have."},
      {"verify", kString, "A shell command that must pass afterwards."},
      {"timeout", kString, "End the session after this long, such as 30m."},
      {"budget", kInteger, "The most bytes of output in the result. Default: 4096.", false, 1,
       kMaxToolContentBytes},
  };
}

}  // namespace

std::vector<Tool> SessionTools(const v1::Environment& environment, const std::string& parent) {
  const Parameter id = {"id", kString, "The session's id, or a unique prefix.", true};
  return {
      {.name = "start_session",
       .description = "Start a coding agent or a command in the background, and return the "
                      "session's id at once. All its output is stored.",
       .parameters = StartParameters(),
       .effect = Tool::Effect::kStartsWork,
       .run = [environment,
               parent](const ToolCall& call) { return Start(environment, parent, call); }},
      {.name = "await_session",
       .description = "Wait for a session to end, and return its state, an excerpt of its output "
                      "and refs to all of it. After the timeout the session goes on: call again.",
       .parameters = {id, {"timeout_seconds", kInteger, "Default: 50.", false, 1, kMaxWaitSeconds}},
       .waits = true,
       .run = Await},
      {.name = "get_session",
       .description = "Return a session as it is now, without waiting.",
       .parameters = {{id.name, id.type, id.description},
                      {"key", kString, "The key that it was started with, in place of id."}},
       .run = Get},
      {.name = "list_sessions",
       .description = "List sessions, newest first.",
       .parameters = {{"state", kString, "Only in these states, such as queued,running."},
                      {"chat", kString, "Only of this chat."},
                      {"parent", kString, "Only those that this session started."},
                      {"limit", kInteger, "Default: 20.", false, 1, kMaxListed},
                      {"page_token", kString, "Go on where an earlier list ended."}},
       .run = List},
      {.name = "cancel_session",
       .description = "Stop a session and all its processes, and return its result.",
       .parameters = {id},
       .effect = Tool::Effect::kStopsWork,
       .run = Cancel},
  };
}

}  // namespace perch
