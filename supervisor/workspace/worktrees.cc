#include "supervisor/workspace/worktrees.h"

#include <fcntl.h>

#include <map>
#include <mutex>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/text.h"
#include "executors/keeper/user_message.h"
#include "supervisor/workspace/commits.h"
#include "supervisor/workspace/file_tree.h"

namespace perch {
namespace {

// Adding and removing worktrees reads the records of all the others, and fails on a half-made one.
// Each owner has its own, since it can keep its git from ending.
std::mutex& RegistryMutex(const Worktrees::Record& worktree) {
  static std::mutex mutex;
  static std::map<uid_t, std::mutex> by_owner;
  const std::lock_guard lock(mutex);
  return by_owner[worktree.owner().uid()];
}

std::vector<std::string> SplitAtNul(absl::string_view text) {
  return absl::StrSplit(text, '\0', absl::SkipEmpty());
}

absl::StatusOr<std::vector<v1::FileChange>> ListChanges(const Git& git, const std::string& records,
                                                        const std::string& from,
                                                        const std::string& to) {
  PERCH_ASSIGN_OR_RETURN(const std::string listing,
                         git.Run(records, {"diff-tree", "-r", "-z", "--name-status", from, to}));
  const std::vector<std::string> fields = SplitAtNul(listing);
  std::vector<v1::FileChange> changes;
  for (size_t at = 0; at + 1 < fields.size(); at += 2) {
    v1::FileChange& change = changes.emplace_back();
    change.set_path(ToValidUtf8(fields[at + 1]));
    change.set_kind(fields[at] == "A"   ? v1::FILE_CHANGE_KIND_ADDED
                    : fields[at] == "D" ? v1::FILE_CHANGE_KIND_DELETED
                                        : v1::FILE_CHANGE_KIND_MODIFIED);
  }
  return changes;
}

// A diff has only the commit id of a submodule or a nested repository, not its files. Names one of
// them in words, or returns nothing.
absl::StatusOr<std::string> FindInnerRepository(const Git& git, const std::string& records,
                                                const std::string& root, const std::string& tree) {
  if (PathExists(JoinPath(root, ".git/HEAD"))) {
    return std::string("its .git was replaced by a repository of its own");
  }
  PERCH_ASSIGN_OR_RETURN(const std::string folders,
                         git.Run(records, {"ls-tree", "-r", "-d", "-z", tree}));
  for (const std::string& entry : SplitAtNul(folders)) {
    if (!absl::StartsWith(entry, "160000 ")) continue;
    const std::string path = entry.substr(entry.find('\t') + 1);
    const auto names = ListDirectory(JoinPath(root, path));
    if (names.ok() && !names->empty()) {
      return absl::StrCat(OneLine(path, 200), " is a repository of its own");
    }
  }
  return std::string();
}

}  // namespace

absl::StatusOr<Worktrees::Record> Worktrees::Plan(const std::string& directory,
                                                  const std::string& revision) const {
  const absl::StatusOr<std::string> root = git_.Line(directory, {"rev-parse", "--show-toplevel"});
  if (!root.ok()) return WithContext("a worktree needs a git repository", root.status());
  const absl::StatusOr<std::string> head =
      git_.Line(directory, {"rev-parse", "--verify", "--quiet", "--end-of-options",
                            (revision.empty() ? "HEAD" : revision) + "^{commit}"});
  if (!head.ok() && !revision.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat(*root, " has no commit \"", OneLine(revision, 80), "\""));
  }
  if (!head.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("a worktree needs a commit, and ", *root, " has none"));
  }
  Record worktree;
  if (const UnixUser* user = ActingAs::Current()) *worktree.mutable_owner() = MessageOf(*user);
  worktree.set_repository(*root);
  worktree.set_base_commit(*head);
  PERCH_ASSIGN_OR_RETURN(*worktree.mutable_subdirectory(),
                         git_.Line(directory, {"rev-parse", "--show-prefix"}));
  return worktree;
}

absl::StatusOr<std::string> Worktrees::HistoryOf(const Record& worktree) const {
  return git_.Line(worktree.repository(),
                   {"rev-parse", "--path-format=absolute", "--git-common-dir"});
}

bool Worktrees::SourceIsDirty(const Record& worktree) const {
  const absl::StatusOr<ActingAs> acting = ActAs(worktree.owner());
  return acting.ok() &&
         !git_.Run(worktree.repository(), {"--no-optional-locks", "status", "--porcelain"})
              .value_or("")
              .empty();
}

std::string Worktrees::RootOf(const Record& worktree) const {
  PERCH_CHECK(!worktree.name().empty());
  return JoinPath(
      worktree.has_owner() ? JoinPath(worktree.owner().home(), ".perch/worktrees") : directory_,
      worktree.name());
}

bool Worktrees::Exists(const Record& worktree) const {
  const absl::StatusOr<ActingAs> acting = ActAs(worktree.owner());
  return !acting.ok() || PathExists(RootOf(worktree));
}

absl::StatusOr<std::string> Worktrees::RecordsOf(const Record& worktree) const {
  // The source may itself be a worktree that has been removed since.
  for (const std::string& checkout : {worktree.repository(), RootOf(worktree)}) {
    const absl::StatusOr<std::string> common =
        git_.BoundTo(JoinPath(checkout, ".git"))
            .Line(checkout, {"rev-parse", "--path-format=absolute", "--git-common-dir"});
    if (common.ok()) return absl::StrCat(*common, "/worktrees/", worktree.name());
  }
  return absl::FailedPreconditionError(
      absl::StrCat("git finds no repository at ", worktree.repository()));
}

absl::StatusOr<std::string> Worktrees::ExistingRecordsOf(const Record& worktree) const {
  PERCH_ASSIGN_OR_RETURN(std::string records, RecordsOf(worktree));
  if (PathExists(records)) return records;
  return absl::FailedPreconditionError("the worktree was removed from its repository");
}

absl::Status Worktrees::Create(const Record& worktree) const {
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(worktree.owner()));
  const std::string root = RootOf(worktree);
  // With an interrupted attempt's records in the way, git would give the new ones another name.
  PERCH_RETURN_IF_ERROR(Remove(worktree));
  // git would leave it open to other users.
  PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(ParentOf(root)));
  {
    const std::lock_guard lock(RegistryMutex(worktree));
    PERCH_RETURN_IF_ERROR(
        git_.Run(worktree.repository(), {"worktree", "add", "--quiet", "--detach", "--no-checkout",
                                         root, worktree.base_commit()})
            .status());
  }
  PERCH_RETURN_IF_ERROR(
      git_.Run(root, {"reset", "--quiet", "--hard", "--no-recurse-submodules"}).status());
  // The caller's directory may have no tracked file.
  return MakeDirectoriesDurably(JoinPath(root, worktree.subdirectory()));
}

absl::StatusOr<Program> Worktrees::Snapshot(const Record& worktree,
                                            const std::string& scratch) const {
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(worktree.owner()));
  PERCH_ASSIGN_OR_RETURN(const std::string records, RecordsOf(worktree));
  return SnapshotProgram(git_.BoundTo(records), RootOf(worktree), scratch);
}

absl::StatusOr<Work> Worktrees::Collect(const Record& worktree, const std::string& scratch,
                                        const std::string& spool,
                                        std::optional<std::string> snapshot_output) const {
  const std::string diff_file = JoinPath(spool, "diff");
  PERCH_ASSIGN_OR_RETURN(const UniqueFd diff, OpenFile(diff_file, O_WRONLY | O_CREAT | O_TRUNC));
  PERCH_ASSIGN_OR_RETURN(Work work,
                         Inspect(worktree, scratch, diff.get(), std::move(snapshot_output)));
  work.diff_file = diff_file;
  std::string& archive = work.snapshot.ignored_archive;
  if (archive.empty() || !worktree.has_owner()) return work;
  std::string content;
  {
    PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(worktree.owner()));
    PERCH_ASSIGN_OR_RETURN(content, ReadUntrusted(archive, kMaxArchiveBytes));
  }
  archive = JoinPath(spool, "ignored.tar");
  PERCH_RETURN_IF_ERROR(WriteFile(archive, content));
  return work;
}

absl::StatusOr<Work> Worktrees::Inspect(const Record& worktree, const std::string& scratch,
                                        int diff_fd,
                                        std::optional<std::string> snapshot_output) const {
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(worktree.owner()));
  const std::string root = RootOf(worktree);
  if (!snapshot_output && !PathExists(root)) {
    return absl::FailedPreconditionError("the worktree was deleted while the session ran");
  }
  PERCH_ASSIGN_OR_RETURN(const std::string records, ExistingRecordsOf(worktree));
  const Git git = git_.BoundTo(records);
  // A chat's next turn, or a person, needs the link.
  if (const std::string link = JoinPath(root, ".git"); !PathExists(link)) {
    WriteUntrusted(link, absl::StrCat("gitdir: ", records, "\n")).IgnoreError();
  }
  if (!snapshot_output) {
    // A session may have removed it.
    PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(scratch));
    PERCH_ASSIGN_OR_RETURN(const Program snapshot, SnapshotProgram(git, root, scratch));
    PERCH_ASSIGN_OR_RETURN(snapshot_output, RunTool(snapshot));
  }
  Work work;
  PERCH_ASSIGN_OR_RETURN(work.snapshot, ReadSnapshot(scratch, *snapshot_output));
  const std::string& base = worktree.base_commit();
  const std::string& tree = work.snapshot.tree;

  // Plumbing, so that no diff setting of the user's changes the format.
  PERCH_RETURN_IF_ERROR(
      git.Run(records, {"diff-tree", "-r", "--patch", "--binary", "--full-index", base, tree},
              diff_fd)
          .status());
  PERCH_ASSIGN_OR_RETURN(work.changes, ListChanges(git, records, base, tree));
  PERCH_ASSIGN_OR_RETURN(work.unstored, FindInnerRepository(git, records, root, tree));
  if (work.unstored.empty()) work.unstored = work.snapshot.unstored;
  return work;
}

absl::Status Worktrees::Restore(const Record& worktree, const std::string& scratch,
                                const TakenSnapshot& snapshot) const {
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(worktree.owner()));
  PERCH_ASSIGN_OR_RETURN(const std::string records, ExistingRecordsOf(worktree));
  return RestoreSnapshot(git_.BoundTo(records), RootOf(worktree), scratch, snapshot.tree);
}

absl::StatusOr<std::string> Worktrees::KeepCommits(const Record& worktree) const {
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(worktree.owner()));
  PERCH_ASSIGN_OR_RETURN(const std::string records, RecordsOf(worktree));
  if (!PathExists(records)) return std::string();
  return perch::KeepCommits(git_.BoundTo(records), records, worktree);
}

absl::StatusOr<std::string> Worktrees::Fingerprint(const Record& worktree) const {
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(worktree.owner()));
  const std::string root = RootOf(worktree);
  PERCH_ASSIGN_OR_RETURN(const std::string records, ExistingRecordsOf(worktree));
  const Git git = git_.BoundTo(records);
  PERCH_ASSIGN_OR_RETURN(const std::string commits, VisitedCommits(git, records));
  PERCH_ASSIGN_OR_RETURN(const std::string staged, git.Run(root, {"ls-files", "-z", "--stage"}));
  return Sha256Hex(absl::StrCat(DigestOfTree(root), commits, staged));
}

absl::Status Worktrees::Remove(const Record& worktree) const {
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(worktree.owner()));
  const absl::StatusOr<std::string> records = RecordsOf(worktree);
  PERCH_RETURN_IF_ERROR(ForceRemoveTree(RootOf(worktree)));
  if (!records.ok()) return absl::OkStatus();
  const std::lock_guard lock(RegistryMutex(worktree));
  return RemoveTree(*records);
}

}  // namespace perch
