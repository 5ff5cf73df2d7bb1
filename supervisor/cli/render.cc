#include "supervisor/cli/render.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "policy/style/levels.h"
#include "supervisor/cli/render_artifact.h"
#include "supervisor/cli/render_event.h"
#include "supervisor/cli/render_knowledge.h"
#include "supervisor/cli/render_traffic.h"
#include "supervisor/sessions/lifecycle.h"

namespace perch {
namespace {

constexpr size_t kShortIdLength = 8;
constexpr size_t kTitleBytes = 60;
constexpr int kMaxFilesInResult = 20;

std::string ShortId(const std::string& id) { return id.substr(0, kShortIdLength); }

std::string StateName(v1::SessionState state) { return absl::AsciiStrToUpper(EnumWords(state)); }

Colour ColourOf(v1::SessionState state) {
  switch (state) {
    case v1::SESSION_STATE_SUCCEEDED:
      return Colour::kGreen;
    case v1::SESSION_STATE_FAILED:
    case v1::SESSION_STATE_LOST:
      return Colour::kRed;
    case v1::SESSION_STATE_CANCELLED:
    case v1::SESSION_STATE_BLOCKED:
    case v1::SESSION_STATE_UNREACHABLE:
      return Colour::kYellow;
    default:
      return Colour::kCyan;
  }
}

std::string WaitsFor(v1::QueueReason reason) {
  switch (reason) {
    case v1::QUEUE_REASON_PAUSED:
      return "the queue is paused";
    case v1::QUEUE_REASON_CAPACITY:
      return "the limit on running sessions is reached";
    case v1::QUEUE_REASON_AGENT_CAPACITY:
      return "this agent's limit on running sessions is reached";
    case v1::QUEUE_REASON_BACKOFF:
      return "this agent backs off after rate-limit or authentication failures";
    case v1::QUEUE_REASON_CHECKOUT_BUSY:
      return "another agent is editing this checkout";
    case v1::QUEUE_REASON_CHAT_BUSY:
      return "an earlier session of this chat has not ended";
    case v1::QUEUE_REASON_BUDGET:
      return "running sessions have reserved the rest of today's budget";
    default:
      return EnumWords(reason);
  }
}

std::string ExecutorOf(const v1::Session& session) {
  return session.spec().has_command() ? "command" : session.spec().agent().name();
}

std::string RunTime(const v1::Session& session, absl::Time now) {
  if (!session.has_start_time()) return "";
  const absl::Time end = session.has_end_time() ? FromProto(session.end_time()) : now;
  return FormatElapsed(end - FromProto(session.start_time()));
}

// What the budget was charged for an unknown cost is left out, as it would read as money spent.
std::string CostOf(const v1::Session& session) {
  const v1::Cost& cost = session.cost();
  if (cost.has_usd()) return FormatUsd(cost.usd());
  if (cost.basis() == v1::COST_BASIS_UNSPECIFIED) return "";
  if (cost.basis() != v1::COST_BASIS_UNPRICED_MODEL) return "unknown";
  if (session.model().empty()) {
    return R"(the model has no price; give --model NAME, and add [prices."NAME"] to config.toml)";
  }
  return absl::StrCat("the model has no price; add [prices.\"",
                      session.usage_by_model_size() > 1 ? "MODEL" : session.model(),
                      "\"] to config.toml");
}

std::string Describe(const v1::Verification& check) {
  std::string text = check.passed() ? "passed" : "failed";
  if (!check.passed() && check.has_exit_code()) {
    absl::StrAppend(&text, " with exit code ", check.exit_code());
  }
  if (check.has_output()) absl::StrAppend(&text, "; output ", RenderRef(check.output()));
  return text;
}

// The projection lists changed files as far as its budget goes. A short result repeats none of
// that, and a full one lists them only if the projection lacks some.
void AddChangedFiles(const v1::Session& session, bool full, Table& table) {
  const auto& files = session.changed_files();
  const int64_t count = std::max<int64_t>(session.changed_file_count(), files.size());
  const std::string& projection = session.projection().text();
  const auto is_named = [&](const auto& file) {
    return absl::StrContains(projection, file.path());
  };
  if (absl::StrContains(projection, "[changed files]\n") &&
      (!full || std::all_of(files.begin(), files.end(), is_named))) {
    return;
  }
  const int limit = full ? files.size() : kMaxFilesInResult;
  const int shown = std::min(session.changed_files_size(), limit);
  for (int index = 0; index < shown; ++index) {
    table.AddField(index == 0 ? "changed" : "", RenderFileChange(session.changed_files(index)));
  }
  const int64_t more = count - shown;
  if (more > 0) table.AddField("", absl::StrCat("and ", more, " more"));
}

// A short result leaves the warnings, and a fallback's cause, to stderr.
void AddRoute(const v1::Session& session, bool full, Table& table) {
  const std::string fallback = RenderFallback(session);
  const bool refused = session.exit_reason() == v1::EXIT_REASON_PATH_UNAVAILABLE;
  if (!fallback.empty()) {
    table.AddField("path", fallback);
  } else if (const std::string bypass = RenderBypass(session); !bypass.empty()) {
    if (full || session.assigned_path() != v1::PATH_DIRECT) table.AddField("path", bypass);
  } else if ((full || refused) && session.path() != v1::PATH_UNSPECIFIED) {
    table.AddField("path", absl::StrCat(EnumWords(session.path()), " (",
                                        EnumWords(session.path_reason()), ")"));
  }
  if (session.has_assignment()) {
    const v1::Assignment& assignment = session.assignment();
    table.AddField("canary", absl::StrCat(assignment.canary_id(), ", arm ", assignment.arm(),
                                          assignment.excluded() ? ", left out" : ""));
  }
  if (full ||
      (fallback.empty() && !absl::StrContains(session.exit_detail(), session.path_detail()))) {
    table.AddField("because", MaskForDisplay(session.path_detail()));
  }
  if (full) {
    for (const std::string& warning : session.warnings()) {
      table.AddField("warning", MaskForDisplay(warning));
    }
  }
  AddTraffic(session, table);
}

// Empty if nothing turned one on.
std::string DescribeStyle(const v1::SessionStyle& style) {
  if (style.reason() == v1::STYLE_REASON_UNSPECIFIED || style.reason() == v1::STYLE_REASON_DISABLED)
    return "";
  const bool is_lightened = style.lightened_from() != v1::STYLE_LEVEL_UNSPECIFIED;
  return absl::StrCat(
      NameOfLevel(style.level()), " (", EnumWords(style.reason()),
      is_lightened ? ", lightened for a search tool from " + NameOfLevel(style.lightened_from())
                   : "",
      ")", style.sanitized() ? "; filler is dropped above" : "");
}

// For what exists on one machine only, which in a cluster need not be the reader's.
std::string OnItsNode(const v1::Session& session, const std::string& place) {
  if (place.empty() || session.node().empty()) return place;
  return absl::StrCat(place, " (on node ", session.node(), ")");
}

void AddResult(const v1::Session& session, bool full, Table& table) {
  const bool agent_ran = session.spec().has_agent() && session.launched() && HasEnded(session);
  if (session.has_usage() || agent_ran) table.AddField("usage", RenderUsage(session.usage()));
  table.AddField("cost", CostOf(session));
  if (full) table.AddField("caller", session.caller());
  AddRoute(session, full, table);
  table.AddField("style", DescribeStyle(session.style()));
  const v1::AgentTask& task = session.spec().agent();
  table.AddField("skills", absl::StrJoin(task.skills(), ", "));
  if (task.profile() != v1::PROFILE_UNSPECIFIED)
    table.AddField("profile", EnumWords(task.profile()));
  AddKnowledge(session, full, table);
  table.AddField("denied", absl::StrJoin(session.denied_tools(), ", "));
  AddChangedFiles(session, full, table);
  if (session.has_verification()) table.AddField("check", Describe(session.verification()));
  const v1::Worktree& worktree = session.worktree();
  table.AddField("diff", RenderRef(worktree.diff()));
  table.AddField("ignored", RenderRef(worktree.ignored_files()));
  table.AddField("commits", OnItsNode(session, worktree.commits_ref()));
  table.AddField("worktree", OnItsNode(session, worktree.directory()));
  table.AddField("kept", worktree.kept_because());
  table.AddField("projection", absl::StrJoin(RemarksOn(session.projection()), "; "));
  table.AddField("message", RenderRef(session.final_message()));
  table.AddField("stdout", RenderRef(session.stdout()));
  table.AddField("stderr", RenderRef(session.stderr()));
}

void AddRequest(const v1::Session& session, Table& table) {
  const v1::SessionSpec& spec = session.spec();
  table.AddField("key", session.key());
  table.AddField("node", session.node());
  table.AddField("title", session.title());
  table.AddField("prompt", RenderRef(session.prompt()));
  table.AddField("agent", spec.agent().name());
  table.AddField("version", session.agent_version());
  table.AddField("model", session.model());
  table.AddField("directory", spec.workspace().directory());
  table.AddField("worktree of", spec.workspace().worktree_of());
  table.AddField("git url", spec.workspace().git_url());
  table.AddField("subdirectory", spec.workspace().subdirectory());
  table.AddField("base commit", session.worktree().base_commit());
  table.AddField("verify", spec.verify());
  table.AddField("chat", spec.chat());
  table.AddField("parent", spec.parent_id());
  table.AddField("association", spec.association_id());
  const std::map<std::string, std::string> labels(spec.labels().begin(), spec.labels().end());
  table.AddField("labels", absl::StrJoin(labels, ", ", absl::PairFormatter("=")));
  if (session.has_create_time()) table.AddField("created", RenderTime(session.create_time()));
  if (session.has_start_time()) table.AddField("started", RenderTime(session.start_time()));
  if (session.has_end_time()) table.AddField("ended", RenderTime(session.end_time()));
}

std::string Compose(const v1::Session& session, const Table& fields, Style style) {
  std::string text = RenderState(session, style) + "\n";
  const std::string detail = Paragraph(session.exit_detail());
  if (!detail.empty()) absl::StrAppend(&text, detail, "\n");
  const std::string projection = Paragraph(session.projection().text());
  if (!projection.empty()) absl::StrAppend(&text, "\n", projection, "\n\n");
  return text + fields.Render(style);
}

// Empty where the state, the exit code or the signal says as much.
std::string ExitReasonWords(const v1::Session& session) {
  const v1::ExitReason reason = session.exit_reason();
  const bool implied = reason == v1::EXIT_REASON_COMPLETED || reason == v1::EXIT_REASON_CANCELLED ||
                       (reason == v1::EXIT_REASON_NON_ZERO_EXIT && session.exit_code() != 0) ||
                       (reason == v1::EXIT_REASON_SIGNAL && session.has_signal());
  return implied ? "" : EnumWords(reason);
}

std::vector<std::string> NotesOnEnd(const v1::Session& session) {
  return {ExitReasonWords(session),
          session.exit_code() != 0 ? absl::StrCat("exit code ", session.exit_code()) : "",
          session.has_signal() ? absl::StrCat("signal ", session.signal()) : "",
          session.has_end_time() ? RunTime(session, FromProto(session.end_time())) : ""};
}

std::vector<std::string> NotesOnWait(const v1::Session& session) {
  if (session.state() == v1::SESSION_STATE_UNREACHABLE) {
    return {absl::StrCat("node ", OneLine(session.node(), std::string::npos),
                         " does not answer, so its state is unknown")};
  }
  if (session.cancel_requested()) return {"cancel requested"};
  const bool queued = session.state() == v1::SESSION_STATE_QUEUED &&
                      session.queue_reason() != v1::QUEUE_REASON_UNSPECIFIED;
  return {queued ? WaitsFor(session.queue_reason()) : "",
          session.verifying() ? "the check is running" : "",
          OneLine(session.wait_detail(), std::string::npos)};
}

}  // namespace

bool HasEnded(const v1::Session& session) { return IsTerminal(session.state()); }

std::string RenderState(const v1::Session& session, Style style) {
  const bool ended = HasEnded(session);
  std::vector<std::string> notes = ended ? NotesOnEnd(session) : NotesOnWait(session);
  std::erase(notes, "");
  const std::string state = style.Paint(ColourOf(session.state()), StateName(session.state()));
  return notes.empty() ? state
                       : absl::StrCat(state, " (", absl::StrJoin(notes, ended ? ", " : "; "), ")");
}

std::string RenderResult(const v1::Session& session, Style style) {
  Table fields;
  fields.AddField("session", session.id());
  AddResult(session, /*full=*/false, fields);
  return Compose(session, fields, style);
}

std::string RenderDetails(const v1::Session& session, Style style) {
  Table fields;
  fields.AddField("session", session.id());
  AddRequest(session, fields);
  AddResult(session, /*full=*/true, fields);
  return Compose(session, fields, style);
}

std::string RenderWireSummary(const v1::Session& session, Style style) {
  Table fields;
  fields.AddField("session", session.id());
  fields.AddField("detail", MaskForDisplay(session.exit_detail()));
  AddRoute(session, /*full=*/true, fields);
  fields.AddField("pin", session.traffic().proxy_sha256());
  if (session.has_traffic()) fields.AddField("usage", RenderUsage(session.usage()));
  fields.AddField("rewrites", RenderRef(session.traffic().rewrites()));
  return absl::StrCat(RenderState(session, style), "\n", fields.Render(style));
}

std::string RenderSessions(const v1::ListSessionsResponse& list, absl::Time now, Style style,
                           size_t max_width) {
  const bool has_nodes = std::ranges::any_of(
      list.sessions(), [](const v1::Session& session) { return !session.node().empty(); });
  std::vector<std::string> header = {"ID", "STATE", "REASON", "AGENT", "AGE", "TIME", "TITLE"};
  if (has_nodes) header.insert(header.end() - 1, "NODE");
  Table table;
  table.AddHeader(header);
  for (const v1::Session& session : list.sessions()) {
    std::string reason;
    if (HasEnded(session)) {
      reason = EnumWords(session.exit_reason());
    } else if (session.queue_reason() != v1::QUEUE_REASON_UNSPECIFIED) {
      reason = EnumWords(session.queue_reason());
    }
    std::vector<Table::Cell> row = {{ShortId(session.id())},
                                    {StateName(session.state()), ColourOf(session.state())},
                                    {reason},
                                    {ExecutorOf(session)},
                                    {FormatElapsed(now - FromProto(session.create_time()))},
                                    {RunTime(session, now)},
                                    {OneLine(session.title(), kTitleBytes)}};
    if (has_nodes) row.insert(row.end() - 1, {session.node()});
    table.AddRow(std::move(row));
  }
  return table.Render(style, max_width);
}

std::string RenderChats(const v1::ListChatsResponse& list, absl::Time now, Style style) {
  Table table;
  table.AddHeader({"NAME", "AGENT", "TURNS", "IDLE", "LAST SESSION"});
  for (const v1::Chat& chat : list.chats()) {
    table.AddRow({{chat.name()},
                  {chat.agent()},
                  {absl::StrCat(chat.turns())},
                  {FormatElapsed(now - FromProto(chat.active_time()))},
                  {ShortId(chat.last_session_id())}});
  }
  return table.Render(style);
}

std::string RenderQueue(const v1::QueueStatus& queue) {
  return absl::StrCat(EnumWords(queue.mode()), ": ", queue.running(), " running (at most ",
                      queue.max_running(), "), ", queue.queued(), " queued");
}

std::string RenderStatus(const v1::GetStatusResponse& status, absl::Time now, Style style) {
  Table table;
  table.AddField("daemon",
                 absl::StrCat("perch ", status.version(),
                              status.pid() == 0 ? "" : absl::StrCat(", pid ", status.pid())));
  table.AddField("node", status.node());
  table.AddField("api", status.api().address());
  table.AddField("queue", RenderQueue(status.queue()));
  for (const v1::Backoff& backoff : status.queue().backoffs()) {
    table.AddField("back-off",
                   absl::StrCat(backoff.agent(), " of tenant ", backoff.tenant(), " for ",
                                FormatElapsed(FromProto(backoff.until()) - now), ", after ",
                                Counted(backoff.failures(), "failure")));
  }
  const v1::BudgetStatus& budget = status.budget();
  table.AddField(
      "budget",
      absl::StrCat(FormatUsd(budget.charged_usd()), " charged and ",
                   FormatUsd(budget.reserved_usd()), " reserved on ", budget.day(), ", ",
                   budget.has_limit_usd() ? "limit " + FormatUsd(budget.limit_usd()) : "no limit"));
  const v1::HttpStatus& http = status.http();
  table.AddField("dashboard", http.error().empty() ? http.url() : "none: " + http.error());
  table.AddField("containment", EnumWords(status.containment()));
  table.AddField("store", status.store_error().empty() ? "healthy" : status.store_error());
  if (status.has_store()) table.AddField("stored", RenderStoreUse(status.store()));
  return table.Render(style);
}

}  // namespace perch
