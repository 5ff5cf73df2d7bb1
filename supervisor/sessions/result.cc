#include "supervisor/sessions/result.h"

#include <sys/wait.h>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "artifacts/projection/credentials.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "base/units.h"
#include "executors/agents/event_stream.h"
#include "executors/keeper/leftovers.h"
#include "policy/style/filler.h"
#include "routing/gateway/gateway_files.h"
#include "supervisor/sessions/sealer.h"
#include "supervisor/sessions/session_knowledge.h"
#include "supervisor/sessions/session_path.h"
#include "supervisor/sessions/session_projection.h"
#include "supervisor/sessions/session_style.h"
#include "supervisor/sessions/session_traffic.h"
#include "supervisor/sessions/session_user.h"
#include "supervisor/sessions/session_worktree.h"
#include "supervisor/sessions/usage.h"
#include "supervisor/telemetry/log.h"
#include "supervisor/workspace/checkout.h"
#include "supervisor/workspace/file_tree.h"

namespace perch {
namespace {

using store::v1::SessionRecord;

std::optional<int> ExitCode(const keeper::v1::StepExit& exit) {
  if (!exit.has_wait_status() || !WIFEXITED(exit.wait_status())) return std::nullopt;
  return WEXITSTATUS(exit.wait_status());
}

void SetOutcome(const Outcome& outcome, v1::Session& session) {
  session.set_state(StateFor(outcome.reason));
  session.set_exit_reason(outcome.reason);
  session.set_exit_detail(MaskCredentials(OneLine(outcome.detail, 1000)));
}

void SetChangedFiles(const std::vector<v1::FileChange>& changes, v1::Session& session) {
  const size_t listed = std::min(changes.size(), Transcript::kMaxListed);
  session.mutable_changed_files()->Assign(changes.begin(), changes.begin() + listed);
  session.set_changed_file_count(changes.size());
}

// Agents report absolute paths, with or without links resolved.
std::vector<v1::FileChange> RelativeTo(const std::string& directory, const keeper::v1::User& user,
                                       std::vector<v1::FileChange> changes) {
  const absl::StatusOr<ActingAs> acting = ActAs(user);
  const std::string real_directory =
      acting.ok() ? RealPath(directory).value_or(directory) : directory;
  for (v1::FileChange& change : changes) {
    std::optional<absl::string_view> relative = PathWithin(real_directory, change.path());
    if (!relative) relative = PathWithin(directory, change.path());
    if (relative && !relative->empty()) change.set_path(std::string(*relative));
  }
  return changes;
}

// The value of the limit that `reason` is a breach of. Empty if there is none.
std::string BreachedLimit(v1::ExitReason reason, const v1::Limits& limits) {
  switch (reason) {
    case v1::EXIT_REASON_TIMEOUT:
      return absl::FormatDuration(FromProto(limits.timeout()));
    case v1::EXIT_REASON_STALLED:
      return absl::FormatDuration(FromProto(limits.stall_timeout()));
    case v1::EXIT_REASON_MEMORY_LIMIT:
      return FormatSize(limits.memory_bytes());
    case v1::EXIT_REASON_PROCESS_LIMIT:
      return absl::StrCat(limits.processes());
    case v1::EXIT_REASON_OUTPUT_LIMIT:
      return FormatSize(limits.output_bytes());
    default:
      return "";
  }
}

void KillLeftoversOf(const SessionRecord& record, const keeper::v1::StartMarker& marker) {
  if (record.has_user()) {
    // Only that user can read the variable that marks them, and only the daemon can use the cgroup.
    keeper::v1::StartMarker without_cgroup = marker;
    without_cgroup.clear_cgroup();
    const absl::StatusOr<ActingAs> acting = ActAs(record.user());
    if (acting.ok()) KillLeftovers(record.session().id(), without_cgroup);
  }
  KillLeftovers(record.session().id(), marker);
}

absl::Status RemoveUsersScratch(const Home& home, const SessionRecord& record) {
  if (!record.has_user()) return absl::OkStatus();
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(record.user()));
  return ForceRemoveTree(ScratchOf(home, record));
}

// Builds the result of a session that was launched, or may have been.
class ResultBuilder {
 public:
  ResultBuilder(const Services& services, const Ending& ending, Result& result)
      : services_(services),
        ending_(ending),
        result_(result),
        session_(*result.record.mutable_session()),
        directory_(services.DirectoryOf(session_.id())),
        agent_(FindAgent(session_.spec().agent().name())),
        // The session may have gone on after its backup, and have other bytes under its own refs.
        sealer_(services.artifacts, session_, result.artifacts,
                ending.restored_as.empty() ? "" : RandomId()) {}

  absl::Status Build() {
    // First, so that nothing is done about files of a later release.
    PERCH_RETURN_IF_ERROR(GatewayFiles(directory_.path()).ReadAccount().status());
    if (!ending_.exit && ending_.restored_as.empty())
      KillLeftoversOf(result_.record, *ending_.lost);
    session_.set_launched(true);
    const int64_t start =
        ending_.exit ? ending_.exit->start_unix_micros() : ending_.lost->start_unix_micros();
    if (start != 0) *session_.mutable_start_time() = ToProto(absl::FromUnixMicros(start));

    PERCH_RETURN_IF_ERROR(SealOutput());
    if (session_.has_traffic()) {
      PERCH_ASSIGN_OR_RETURN(account_, StoreTraffic(directory_.path(), sealer_, session_));
    }
    if (!session_.knowledge().empty())
      PERCH_RETURN_IF_ERROR(StoreCalls(directory_.path(), sealer_, session_));
    Judge();
    if (agent_) PERCH_RETURN_IF_ERROR(AddAgentReport());
    PERCH_RETURN_IF_ERROR(AddCost());
    if (result_.record.has_worktree()) PERCH_RETURN_IF_ERROR(AddWork());
    if (agent_) JudgeStyle();
    // Its output may quote Memory or Context.
    const Compressor* compressor =
        session_.purposes().empty() ? services_.compressor.get() : nullptr;
    PERCH_ASSIGN_OR_RETURN(*session_.mutable_projection(),
                           ProjectSession(session_, sealer_, compressor));
    return absl::OkStatus();
  }

 private:
  absl::Status SealOutput() {
    std::optional<EventStream> events;
    if (agent_) events.emplace(*agent_);
    const EventStream::Sink sink = [this](const ParsedLine& line, uint64_t) {
      transcript_.Add(line);
    };
    PERCH_ASSIGN_OR_RETURN(
        *session_.mutable_stdout(),
        sealer_.SealFile("stdout", directory_.stdout_file(), [&](absl::string_view bytes) {
          if (events) events->Feed(bytes, sink);
        }));
    if (events) events->Finish(sink);
    PERCH_ASSIGN_OR_RETURN(*session_.mutable_stderr(),
                           sealer_.SealFile("stderr", directory_.stderr_file()));
    if (PathExists(directory_.check_file()) || (ending_.exit && ending_.exit->has_check())) {
      PERCH_ASSIGN_OR_RETURN(*session_.mutable_verification()->mutable_output(),
                             sealer_.SealFile("check", directory_.check_file()));
    }
    return absl::OkStatus();
  }

  void Judge() {
    if (!ending_.exit) {
      SetOutcome(
          {v1::EXIT_REASON_KEEPER_LOST,
           ending_.restored_as.empty()
               ? "its keeper was killed or the machine restarted; the output so far is stored"
               : ending_.restored_as},
          session_);
      return;
    }
    const keeper::v1::StepExit& executor = ending_.exit->executor();
    if (const std::optional<int> code = ExitCode(executor)) session_.set_exit_code(*code);
    if (executor.has_wait_status() && WIFSIGNALED(executor.wait_status())) {
      session_.set_signal(WTERMSIG(executor.wait_status()));
    }
    const Outcome outcome = JudgeStep(executor, agent_ ? &transcript_ : nullptr);
    session_.set_executor_succeeded(outcome.reason == v1::EXIT_REASON_COMPLETED);
    SetOutcome(ending_.exit->has_check() ? JudgeCheck(ending_.exit->check()) : outcome, session_);
  }

  Outcome JudgeStep(const keeper::v1::StepExit& step, const Transcript* transcript) const {
    Outcome outcome = JudgeExecutor(step, transcript);
    if (outcome.reason == account_.stop_reason()) outcome.detail = account_.stop_detail();
    const std::string limit = BreachedLimit(outcome.reason, result_.record.limits());
    if (limit.empty()) return outcome;
    // The first clause names the limit. The agent's last fault may follow.
    outcome.detail.insert(std::min(outcome.detail.find(';'), outcome.detail.size()),
                          absl::StrCat(" (", limit, ")"));
    return outcome;
  }

  Outcome JudgeCheck(const keeper::v1::StepExit& check) {
    v1::Verification& verification = *session_.mutable_verification();
    if (const std::optional<int> code = ExitCode(check)) verification.set_exit_code(*code);
    Outcome outcome = JudgeStep(check, nullptr);
    verification.set_passed(outcome.reason == v1::EXIT_REASON_COMPLETED);
    if (verification.passed()) return outcome;
    // A cancel, or the keeper's own end, says nothing about the work.
    if (outcome.reason != v1::EXIT_REASON_CANCELLED &&
        outcome.reason != v1::EXIT_REASON_KEEPER_LOST) {
      outcome.reason = v1::EXIT_REASON_VERIFY_FAILED;
    }
    outcome.detail = absl::StrCat("the check: ", outcome.detail);
    return outcome;
  }

  absl::Status AddAgentReport() {
    if (!transcript_.model.empty()) session_.set_model(transcript_.model);
    session_.set_conversation_id(transcript_.conversation_id);
    session_.mutable_denied_tools()->Assign(transcript_.denied_tools.begin(),
                                            transcript_.denied_tools.end());
    const std::string directory = result_.record.has_worktree()
                                      ? services_.worktrees.RootOf(result_.record.worktree())
                                      : session_.spec().workspace().directory();
    SetChangedFiles(RelativeTo(directory, result_.record.user(), transcript_.changed_files),
                    session_);
    for (const Transcript::FailedCommand& failed : transcript_.failed_commands) {
      v1::FailedCommand& shown = *session_.add_failed_commands();
      shown.set_command(OneLine(MaskCredentials(failed.command), 300));
      if (failed.exit_code) shown.set_exit_code(*failed.exit_code);
    }
    if (transcript_.final_message.empty()) return absl::OkStatus();
    PERCH_ASSIGN_OR_RETURN(*session_.mutable_final_message(),
                           sealer_.SealText("final_message", transcript_.final_message));
    return absl::OkStatus();
  }

  absl::Status AddCost() {
    const int64_t reservation = result_.record.reservation_micros();
    const v1::Traffic& traffic = session_.traffic();
    // The provider's own bill has what an agent's report lacks: subagents, failures and the proxy's
    // calls.
    const bool billed = !traffic.usage_by_model().empty();
    if (!agent_ && !billed && reservation == 0) return absl::OkStatus();
    UsageByModel earlier;
    if (!session_.spec().chat().empty()) {
      PERCH_ASSIGN_OR_RETURN(const auto chat,
                             services_.journal.FindChat(session_.tenant(), session_.spec().chat()));
      if (chat) earlier.insert(chat->cumulative_usage().begin(), chat->cumulative_usage().end());
    }
    const UsageByModel usage =
        billed ? UsageByModel(traffic.usage_by_model().begin(), traffic.usage_by_model().end())
               : OwnUsage(transcript_, earlier, session_.model());
    const bool complete =
        billed ? account_.complete() && traffic.unmetered_calls() == 0 : transcript_.turn_ended();
    if (transcript_.usage_is_cumulative) result_.cumulative_usage = transcript_.usage;
    if (agent_ || billed) *session_.mutable_usage() = TotalUsage(usage);
    for (const auto& [model, tokens] : usage) {
      (*session_.mutable_usage_by_model())[ToValidUtf8(model)] = tokens;
    }
    *session_.mutable_cost() = CostOf(usage, complete, reservation, services_.config().prices);
    return absl::OkStatus();
  }

  void JudgeStyle() {
    const std::string& message = transcript_.final_message;
    if (session_.has_style()) {
      v1::SessionStyle& style = *session_.mutable_style();
      style.set_reply_characters(
          std::ranges::count_if(message, [](char c) { return (c & 0xC0) != 0x80; }));
      const bool is_tersest =
          style.level() == v1::STYLE_LEVEL_ULTRA || (style.level() >= v1::STYLE_LEVEL_WENYAN_LITE &&
                                                     style.level() <= v1::STYLE_LEVEL_WENYAN_ULTRA);
      style.set_sanitized(services_.config().style.sanitize_responses && is_tersest &&
                          DropFiller(message) != message);
    }
    if (session_.state() != v1::SESSION_STATE_SUCCEEDED) return;
    if (const std::string breach = JudgeProfile(services_, result_.record, message);
        !breach.empty()) {
      SetOutcome({v1::EXIT_REASON_PROFILE_VIOLATED, breach}, session_);
    }
  }

  absl::Status AddWork() {
    PERCH_ASSIGN_OR_RETURN(const auto changes,
                           StoreWork(services_, ending_.exit, sealer_, result_.record));
    if (changes) SetChangedFiles(*changes, session_);
    return absl::OkStatus();
  }

  const Services& services_;
  const Ending& ending_;
  Result& result_;
  v1::Session& session_;
  const SessionDirectory directory_;
  const std::optional<Agent> agent_;
  Sealer sealer_;
  Transcript transcript_;
  gateway::v1::Account account_;
};

}  // namespace

absl::StatusOr<Result> BuildResult(const Services& services, SessionRecord record,
                                   const Ending& ending) {
  Result result{.record = std::move(record)};
  v1::Session& session = *result.record.mutable_session();
  session.clear_queue_reason();
  session.clear_wait_detail();
  session.clear_verifying();
  *session.mutable_end_time() =
      ToProto(ending.exit ? absl::FromUnixMicros(ending.exit->end_unix_micros()) : absl::Now());
  if (ending.exit ? !ending.exit->executor().has_spawn_errno() : ending.lost.has_value()) {
    PERCH_RETURN_IF_ERROR(ResultBuilder(services, ending, result).Build());
    return result;
  }
  SetOutcome(ending.exit ? JudgeExecutor(ending.exit->executor(), nullptr) : ending.refusal,
             session);
  if (session.exit_reason() == v1::EXIT_REASON_STYLE_SET) {
    const uint32_t budget = session.spec().projection_budget_bytes();
    session.mutable_projection()->set_text(
        session.exit_detail().substr(0, budget == 0 ? std::string::npos : budget));
    session.clear_exit_detail();
  }
  session.set_launched(false);
  session.clear_start_time();
  session.clear_worktree();
  session.clear_traffic();
  // Before the result counts, since the session may then be submitted again at once.
  PERCH_RETURN_IF_ERROR(CleanUp(services, result.record));
  return result;
}

absl::Status CleanUp(const Services& services, const SessionRecord& record) {
  const v1::Session& session = record.session();
  const absl::Status released = ReleaseWorktree(services, record);
  // A session that never launched may be submitted again, and needs a fresh directory for that.
  if (session.launched()) PERCH_RETURN_IF_ERROR(released);
  // The user can make this fail for good, which must not keep the spool.
  if (!RemoveUsersScratch(services.home, record).ok()) {
    LogWarning("session's files not removed from its user's home", {{"id", session.id()}});
  }
  // A gateway closes its own lease, unless it was killed.
  if (session.assigned_path() != v1::PATH_DIRECT) {
    PERCH_RETURN_IF_ERROR(RemoveTree(LeaseDirectory(services.home, session.id())));
  }
  // Last, since the directory is what tells the next daemon that there is something to clean up.
  return RemoveTree(services.DirectoryOf(session.id()).path());
}

}  // namespace perch
