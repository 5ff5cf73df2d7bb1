#include "supervisor/sessions/session_worktree.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "supervisor/sessions/session_user.h"
#include "supervisor/telemetry/log.h"
#include "supervisor/workspace/checkout.h"
#include "supervisor/workspace/file_tree.h"

namespace perch {
namespace {

using store::v1::SessionRecord;
using store::v1::WorktreeRecord;

// The id of an unfinished session whose workspace lies in the worktree, or nothing.
absl::StatusOr<std::string> FindGuest(const Services& services, const WorktreeRecord& worktree) {
  PERCH_ASSIGN_OR_RETURN(const std::vector<SessionRecord> unfinished,
                         services.journal.LoadUnfinished());
  const absl::StatusOr<ActingAs> acting = ActAs(worktree.owner());
  const absl::StatusOr<std::string> real_root = RealPath(services.worktrees.RootOf(worktree));
  if (!acting.ok() || !real_root.ok()) return std::string();
  for (const SessionRecord& record : unfinished) {
    const v1::Workspace& workspace = record.session().spec().workspace();
    const absl::StatusOr<std::string> directory =
        RealPath(workspace.has_worktree_of() ? workspace.worktree_of() : workspace.directory());
    if (directory.ok() && PathWithin(*real_root, *directory)) return record.session().id();
  }
  return std::string();
}

// Why the worktree may hold someone else's work, which its snapshot lacks. Empty if it does not.
absl::StatusOr<std::string> OthersWork(const Services& services, const WorktreeRecord& worktree,
                                       std::optional<absl::Time> check_end) {
  PERCH_ASSIGN_OR_RETURN(const std::string guest, FindGuest(services, worktree));
  if (!guest.empty()) return absl::StrCat("the session ", guest, " works in it");
  const absl::StatusOr<ActingAs> acting = ActAs(worktree.owner());
  // With no daemon running, any time can pass between a check and its result.
  if (acting.ok() && check_end &&
      TreeWrittenSince(services.worktrees.RootOf(worktree), *check_end)) {
    return std::string("files were written in it after the check");
  }
  return std::string();
}

// So that what a check built is not in the next turn's diff, and a later edit can be noticed.
absl::Status ReadyForNextTurn(const Worktrees& worktrees, const std::string& scratch,
                              const Work& work, bool undo_check, WorktreeRecord& worktree) {
  if (undo_check && work.snapshot.complete) {
    PERCH_RETURN_IF_ERROR(WithContext("what the check changed could not be undone",
                                      worktrees.Restore(worktree, scratch, work.snapshot)));
  }
  PERCH_ASSIGN_OR_RETURN(*worktree.mutable_fingerprint(), worktrees.Fingerprint(worktree));
  return absl::OkStatus();
}

absl::Status SealWork(const Work& work, Sealer& sealer, v1::Worktree& worktree) {
  PERCH_ASSIGN_OR_RETURN(*worktree.mutable_diff(), sealer.SealFile("diff", work.diff_file));
  if (work.snapshot.ignored_archive.empty()) return absl::OkStatus();
  PERCH_ASSIGN_OR_RETURN(*worktree.mutable_ignored_files(),
                         sealer.SealFile("ignored", work.snapshot.ignored_archive));
  return absl::OkStatus();
}

absl::Status RemoveUnlessVisited(const Services& services, const WorktreeRecord& worktree) {
  PERCH_ASSIGN_OR_RETURN(const std::string guest, FindGuest(services, worktree));
  if (!guest.empty()) {
    LogWarning("worktree kept, with a session in it", {{"name", worktree.name()}, {"id", guest}});
    return absl::OkStatus();
  }
  absl::Status removed = services.worktrees.Remove(worktree);
  if (!removed.ok()) {
    LogWarning("worktree not removed", {{"name", worktree.name()}, {"cause", removed.message()}});
  }
  return removed;
}

}  // namespace

absl::StatusOr<std::optional<std::vector<v1::FileChange>>> StoreWork(
    const Services& services, const std::optional<keeper::v1::Exit>& exit, Sealer& sealer,
    SessionRecord& record) {
  const Worktrees& worktrees = services.worktrees;
  WorktreeRecord& stored = *record.mutable_worktree();
  v1::Worktree& shown = *record.mutable_session()->mutable_worktree();
  const SessionDirectory directory = services.DirectoryOf(record.session().id());
  const std::string root = worktrees.RootOf(stored);
  const std::string scratch = ScratchOf(services.home, record);
  const bool exists = worktrees.Exists(stored);
  const bool in_chat = exists && !record.session().spec().chat().empty();

  std::optional<std::string> snapshot;
  std::optional<absl::Time> check_end;
  if (exit && exit->snapshot().has_wait_status() && exit->snapshot().wait_status() == 0) {
    PERCH_ASSIGN_OR_RETURN(snapshot, ReadFile(directory.snapshot_file(), 64 << 20));
    check_end = absl::FromUnixMicros(exit->end_unix_micros());
  }
  // Before the files are read, so that a guest that ends meanwhile is not missed.
  PERCH_ASSIGN_OR_RETURN(std::string unstored, OthersWork(services, stored, check_end));

  absl::StatusOr<Work> work =
      worktrees.Collect(stored, scratch, directory.path(), std::move(snapshot));
  const absl::StatusOr<std::string> commits_ref = worktrees.KeepCommits(stored);
  absl::Status trouble = WithContext("no diff could be taken", work.status());
  trouble.Update(WithContext("its commits could not be kept", commits_ref.status()));
  if (work.ok()) PERCH_RETURN_IF_ERROR(SealWork(*work, sealer, shown));
  if (trouble.ok() && in_chat) {
    trouble = ReadyForNextTurn(worktrees, scratch, *work, check_end && unstored.empty(), stored);
  }
  if (!trouble.ok()) {
    // A full disk passes, and all this can be done then.
    PERCH_RETURN_IF_ERROR(services.CheckStore());
    unstored = OneLine(trouble.message(), 500);
  } else if (unstored.empty() && exists) {
    unstored = work->unstored;
  }

  stored.set_has_unstored_work(exists ? !unstored.empty() : !commits_ref.ok());
  shown.set_base_commit(stored.base_commit());
  shown.set_commits_ref(commits_ref.value_or(""));
  shown.set_kept_because(unstored.empty() && in_chat ? "its chat goes on in it" : unstored);
  shown.set_directory(exists && !shown.kept_because().empty() ? ToValidUtf8(root) : "");
  if (!work.ok()) return std::nullopt;
  return std::move(work->changes);
}

absl::Status ReleaseWorktree(const Services& services, const SessionRecord& record) {
  // A chat's worktree goes when the chat closes.
  if (!record.has_worktree() || !record.session().spec().chat().empty() ||
      record.worktree().has_unstored_work()) {
    return absl::OkStatus();
  }
  return RemoveUnlessVisited(services, record.worktree());
}

absl::Status ReleaseWorktree(const Services& services, const store::v1::ChatRecord& chat) {
  const Worktrees& worktrees = services.worktrees;
  const WorktreeRecord& worktree = chat.worktree();
  const auto changed = [&] {
    if (!worktrees.Exists(worktree)) return !worktrees.KeepCommits(worktree).ok();
    const absl::StatusOr<std::string> fingerprint = worktrees.Fingerprint(worktree);
    return !fingerprint.ok() || *fingerprint != worktree.fingerprint();
  };
  if (chat.chat().turns() > 0 && (worktree.has_unstored_work() || changed())) {
    LogWarning("worktree kept, with work that is not stored", {{"name", worktree.name()}});
    return absl::OkStatus();
  }
  return RemoveUnlessVisited(services, worktree);
}

}  // namespace perch
