#include "supervisor/workspace/worktrees.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr uint64_t kMaxIgnoredBytes = 64 << 20;
constexpr char kIgnoredList[] = "ignored";
constexpr char kIncomplete[] = "incomplete";

// $1 is the scratch directory. A copy of the index spares git from reading unchanged files, and
// keeps its time, by which git knows which of them to distrust. The last line is the tree.
constexpr char kSnapshotScript[] = R"sh(set -e
export GIT_DIR="$PWD/.git" GIT_WORK_TREE="$PWD"
rm -f "$1/index" "$1/index.lock" "$1/incomplete"
cp -p "$(git rev-parse --git-path index)" "$1/index" || true
export GIT_INDEX_FILE="$1/index"
git add --all --sparse --ignore-errors || : >"$1/incomplete"
git ls-files -z --others --ignored --exclude-standard >"$1/ignored"
git write-tree)sh";

// Adding and removing worktrees reads the records of all the others, and fails on a half-made one.
std::mutex& RegistryMutex() {
  static std::mutex mutex;
  return mutex;
}

std::vector<std::string> SplitAtNul(absl::string_view text) {
  return absl::StrSplit(text, '\0', absl::SkipEmpty());
}

std::string LastLine(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  return std::string(text.substr(text.rfind('\n') + 1));
}

}  // namespace

absl::StatusOr<Worktrees::Record> Worktrees::Plan(const std::string& directory) const {
  const absl::StatusOr<std::string> root = git_.Line(directory, {"rev-parse", "--show-toplevel"});
  if (!root.ok()) return WithContext("a worktree needs a git repository", root.status());
  const absl::StatusOr<std::string> head =
      git_.Line(directory, {"rev-parse", "--verify", "--quiet", "HEAD^{commit}"});
  if (!head.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("a worktree needs a commit, and ", *root, " has none"));
  }
  Record worktree;
  worktree.set_repository(*root);
  worktree.set_base_commit(*head);
  PERCH_ASSIGN_OR_RETURN(*worktree.mutable_subdirectory(),
                         git_.Line(directory, {"rev-parse", "--show-prefix"}));
  return worktree;
}

bool Worktrees::SourceIsDirty(const Record& worktree) const {
  return !git_.Run(worktree.repository(), {"--no-optional-locks", "status", "--porcelain"})
              .value_or("")
              .empty();
}

std::string Worktrees::RootOf(const Record& worktree) const {
  PERCH_CHECK(!worktree.name().empty());
  return JoinPath(directory_, worktree.name());
}

absl::Status Worktrees::Create(const Record& worktree) const {
  const std::string root = RootOf(worktree);
  PERCH_RETURN_IF_ERROR(RemoveTree(root));
  {
    const std::lock_guard lock(RegistryMutex());
    // Forced twice, it also replaces the record that an interrupted attempt left locked.
    PERCH_RETURN_IF_ERROR(
        git_.Run(worktree.repository(), {"worktree", "add", "--quiet", "--force", "--force",
                                         "--detach", "--no-checkout", root, worktree.base_commit()})
            .status());
  }
  PERCH_RETURN_IF_ERROR(
      git_.Run(root, {"reset", "--quiet", "--hard", "--no-recurse-submodules"}).status());
  // The caller's directory may have no tracked file.
  return MakeDirectoriesDurably(JoinPath(root, worktree.subdirectory()));
}

absl::StatusOr<Program> Worktrees::Snapshot(const Record& worktree,
                                            const std::string& scratch) const {
  return git_.Prepare(RootOf(worktree), {"/bin/sh", "-c", kSnapshotScript, "snapshot", scratch});
}

absl::StatusOr<Work> Worktrees::Collect(const Record& worktree, const std::string& scratch,
                                        std::optional<std::string> snapshot_output) const {
  if (!snapshot_output) {
    PERCH_ASSIGN_OR_RETURN(const Program snapshot, Snapshot(worktree, scratch));
    PERCH_ASSIGN_OR_RETURN(snapshot_output, RunTool(snapshot));
  }
  Work work{.tree = LastLine(*snapshot_output), .diff_file = JoinPath(scratch, "diff")};
  if (PathExists(JoinPath(scratch, kIncomplete))) work.unstored = "git could not read every file";

  // Plumbing, so that no diff setting of the user's changes the format.
  PERCH_ASSIGN_OR_RETURN(const UniqueFd diff,
                         OpenFile(work.diff_file, O_WRONLY | O_CREAT | O_TRUNC));
  PERCH_RETURN_IF_ERROR(git_.Run(RootOf(worktree),
                                 {"diff-tree", "-r", "--patch", "--binary", "--full-index",
                                  worktree.base_commit(), work.tree},
                                 diff.get())
                            .status());
  PERCH_RETURN_IF_ERROR(ListChanges(worktree, work));
  PERCH_RETURN_IF_ERROR(ArchiveIgnored(worktree, scratch, work));
  PERCH_RETURN_IF_ERROR(KeepCommits(worktree, work));
  return work;
}

absl::Status Worktrees::ListChanges(const Record& worktree, Work& work) const {
  const std::string root = RootOf(worktree);
  PERCH_ASSIGN_OR_RETURN(const std::string listing,
                         git_.Run(root, {"diff-tree", "-r", "-z", "--name-status",
                                         worktree.base_commit(), work.tree}));
  const std::vector<std::string> fields = SplitAtNul(listing);
  for (size_t at = 0; at + 1 < fields.size(); at += 2) {
    v1::FileChange& change = work.changes.emplace_back();
    change.set_path(ToValidUtf8(fields[at + 1]));
    change.set_kind(fields[at] == "A"   ? v1::FILE_CHANGE_KIND_ADDED
                    : fields[at] == "D" ? v1::FILE_CHANGE_KIND_DELETED
                                        : v1::FILE_CHANGE_KIND_MODIFIED);
  }

  // A diff has only the commit id of a submodule or a nested repository, not its files.
  PERCH_ASSIGN_OR_RETURN(const std::string folders,
                         git_.Run(root, {"ls-tree", "-r", "-d", "-z", work.tree}));
  for (const std::string& entry : SplitAtNul(folders)) {
    if (!absl::StartsWith(entry, "160000 ")) continue;
    const std::string path = entry.substr(entry.find('\t') + 1);
    const auto names = ListDirectory(JoinPath(root, path));
    if (names.ok() && !names->empty()) {
      work.unstored = absl::StrCat(OneLine(path, 200), " is a repository of its own");
    }
  }
  return absl::OkStatus();
}

absl::Status Worktrees::ArchiveIgnored(const Record& worktree, const std::string& scratch,
                                       Work& work) const {
  const std::string root = RootOf(worktree);
  PERCH_ASSIGN_OR_RETURN(const std::string listing,
                         ReadFile(JoinPath(scratch, kIgnoredList), 256 << 20));
  std::string present;
  uint64_t bytes = 0;
  for (const std::string& path : SplitAtNul(listing)) {
    struct stat info{};
    if (lstat(JoinPath(root, path).c_str(), &info) != 0) continue;
    bytes += info.st_size + 512;
    // git lists an ignored repository as one directory, of unknown size.
    if (S_ISDIR(info.st_mode) || bytes > kMaxIgnoredBytes) {
      work.unstored = "its ignored files exceed 64 MiB or include a repository";
      return absl::OkStatus();
    }
    present.append(path).push_back('\0');
  }
  if (present.empty()) return absl::OkStatus();

  work.ignored_archive = JoinPath(scratch, "ignored.tar");
  PERCH_ASSIGN_OR_RETURN(const Program tar,
                         git_.Prepare(root, {"tar", "--create", "--force-local", "--null",
                                             "--files-from=-", "--file", work.ignored_archive}));
  if (!RunTool(tar, {.input = std::move(present)}).ok()) {
    work.ignored_archive.clear();
    work.unstored = "its ignored files could not be archived";
  }
  return absl::OkStatus();
}

absl::Status Worktrees::KeepCommits(const Record& worktree, Work& work) const {
  const std::string root = RootOf(worktree);
  const absl::StatusOr<std::string> head = git_.Line(root, {"rev-parse", "--verify", "HEAD"});
  if (!head.ok() || *head == worktree.base_commit()) return absl::OkStatus();
  work.commits_ref = absl::StrCat("refs/perch/", worktree.name());
  return git_.Run(root, {"update-ref", work.commits_ref, *head}).status();
}

bool Worktrees::ChangedSinceStored(const Record& worktree) const {
  const std::string scratch = RootOf(worktree) + ".scratch";
  const absl::StatusOr<std::string> output = [&]() -> absl::StatusOr<std::string> {
    PERCH_RETURN_IF_ERROR(MakeDirectory(scratch));
    PERCH_ASSIGN_OR_RETURN(const Program snapshot, Snapshot(worktree, scratch));
    return RunTool(snapshot);
  }();
  RemoveTree(scratch).IgnoreError();
  return !output.ok() || LastLine(*output) != worktree.stored_tree();
}

absl::Status Worktrees::Remove(const Record& worktree) const {
  const std::string root = RootOf(worktree);
  PERCH_RETURN_IF_ERROR(RemoveTree(root));
  // With its files gone this only drops the repository's record of it, if both still exist.
  const std::lock_guard lock(RegistryMutex());
  git_.Run(worktree.repository(), {"worktree", "remove", "--force", "--force", root}).IgnoreError();
  return absl::OkStatus();
}

}  // namespace perch
