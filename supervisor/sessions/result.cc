#include "supervisor/sessions/result.h"

#include <sys/wait.h>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "artifacts/projection/credentials.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "executors/agents/event_stream.h"
#include "executors/keeper/leftovers.h"
#include "supervisor/sessions/sealer.h"
#include "supervisor/sessions/session_projection.h"
#include "supervisor/sessions/usage.h"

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
        sealer_(services.artifacts, session_, result.artifacts) {}

  absl::Status Build() {
    if (!ending_.exit) KillLeftovers(session_.id(), *ending_.lost);
    session_.set_launched(true);
    const int64_t start =
        ending_.exit ? ending_.exit->start_unix_micros() : ending_.lost->start_unix_micros();
    if (start != 0) *session_.mutable_start_time() = ToProto(absl::FromUnixMicros(start));

    PERCH_RETURN_IF_ERROR(SealOutput());
    Judge();
    if (agent_) PERCH_RETURN_IF_ERROR(AddAgentReport());
    PERCH_RETURN_IF_ERROR(AddCost());
    if (result_.record.has_worktree()) PERCH_RETURN_IF_ERROR(AddWork());
    PERCH_ASSIGN_OR_RETURN(*session_.mutable_projection(), ProjectSession(session_, sealer_));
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
      SetOutcome({v1::EXIT_REASON_KEEPER_LOST,
                  "its keeper was killed or the machine restarted; the output so far is stored"},
                 session_);
      return;
    }
    const keeper::v1::StepExit& executor = ending_.exit->executor();
    if (const std::optional<int> code = ExitCode(executor)) session_.set_exit_code(*code);
    if (executor.has_wait_status() && WIFSIGNALED(executor.wait_status())) {
      session_.set_signal(WTERMSIG(executor.wait_status()));
    }
    const Outcome outcome = JudgeExecutor(executor, agent_ ? &transcript_ : nullptr);
    session_.set_executor_succeeded(outcome.reason == v1::EXIT_REASON_COMPLETED);
    SetOutcome(ending_.exit->has_check() ? JudgeCheck(ending_.exit->check()) : outcome, session_);
  }

  Outcome JudgeCheck(const keeper::v1::StepExit& check) {
    v1::Verification& verification = *session_.mutable_verification();
    if (const std::optional<int> code = ExitCode(check)) verification.set_exit_code(*code);
    Outcome outcome = JudgeExecutor(check, nullptr);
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
    SetChangedFiles(transcript_.changed_files, session_);
    if (transcript_.final_message.empty()) return absl::OkStatus();
    PERCH_ASSIGN_OR_RETURN(*session_.mutable_final_message(),
                           sealer_.SealText("final_message", transcript_.final_message));
    return absl::OkStatus();
  }

  absl::Status AddCost() {
    const int64_t reservation = result_.record.reservation_micros();
    if (!agent_ && reservation == 0) return absl::OkStatus();
    UsageByModel earlier;
    if (!session_.spec().chat().empty()) {
      PERCH_ASSIGN_OR_RETURN(const auto chat,
                             services_.journal.FindChat(session_.tenant(), session_.spec().chat()));
      if (chat) earlier.insert(chat->cumulative_usage().begin(), chat->cumulative_usage().end());
    }
    const UsageByModel usage = OwnUsage(transcript_, earlier, session_.model());
    if (transcript_.usage_is_cumulative) result_.cumulative_usage = transcript_.usage;
    if (agent_) *session_.mutable_usage() = TotalUsage(usage);
    *session_.mutable_cost() =
        CostOf(usage, transcript_.turn_ended(), reservation, services_.config.prices);
    return absl::OkStatus();
  }

  absl::Status AddWork() {
    store::v1::WorktreeRecord& record = *result_.record.mutable_worktree();
    v1::Worktree& worktree = *session_.mutable_worktree();
    std::optional<std::string> snapshot;
    if (ending_.exit && ExitCode(ending_.exit->snapshot()) == 0) {
      PERCH_ASSIGN_OR_RETURN(snapshot, ReadFile(directory_.snapshot_file(), 64 << 20));
    }
    const absl::StatusOr<Work> work =
        services_.worktrees.Collect(record, directory_.path(), std::move(snapshot));
    if (work.ok()) {
      PERCH_ASSIGN_OR_RETURN(*worktree.mutable_diff(), sealer_.SealFile("diff", work->diff_file));
      if (!work->ignored_archive.empty()) {
        PERCH_ASSIGN_OR_RETURN(*worktree.mutable_ignored_files(),
                               sealer_.SealFile("ignored", work->ignored_archive));
      }
      SetChangedFiles(work->changes, session_);
      worktree.set_commits_ref(work->commits_ref);
      worktree.set_kept_because(work->unstored);
      record.set_stored_tree(work->tree);
    } else {
      // A full disk passes, and the diff can be taken then.
      PERCH_RETURN_IF_ERROR(services_.CheckStore());
      worktree.set_kept_because(
          absl::StrCat("no diff could be taken: ", OneLine(work.status().message(), 400)));
    }
    record.set_has_unstored_work(!worktree.kept_because().empty());
    if (!record.has_unstored_work() && !session_.spec().chat().empty()) {
      worktree.set_kept_because("its chat goes on in it");
    }
    worktree.set_base_commit(record.base_commit());
    worktree.set_directory(
        worktree.kept_because().empty() ? "" : ToValidUtf8(services_.worktrees.RootOf(record)));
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
};

}  // namespace

absl::StatusOr<Result> BuildResult(const Services& services, SessionRecord record,
                                   const Ending& ending) {
  Result result{.record = std::move(record)};
  v1::Session& session = *result.record.mutable_session();
  session.clear_queue_reason();
  *session.mutable_end_time() =
      ToProto(ending.exit ? absl::FromUnixMicros(ending.exit->end_unix_micros()) : absl::Now());
  if (ending.exit ? !ending.exit->executor().has_spawn_errno() : ending.lost.has_value()) {
    PERCH_RETURN_IF_ERROR(ResultBuilder(services, ending, result).Build());
    return result;
  }
  SetOutcome(ending.exit ? JudgeExecutor(ending.exit->executor(), nullptr) : ending.refusal,
             session);
  session.set_launched(false);
  session.clear_start_time();
  session.clear_worktree();
  // Before the result counts, since the session may then be submitted again at once.
  PERCH_RETURN_IF_ERROR(CleanUp(services, result.record));
  return result;
}

absl::Status CleanUp(const Services& services, const SessionRecord& record) {
  const v1::Session& session = record.session();
  // A chat's worktree goes when the chat closes.
  if (record.has_worktree() && session.spec().chat().empty() &&
      !record.worktree().has_unstored_work()) {
    services.worktrees.Remove(record.worktree()).IgnoreError();
  }
  // Last, since the directory is what tells the next daemon that there is something to clean up.
  return RemoveTree(services.DirectoryOf(session.id()).path());
}

}  // namespace perch
