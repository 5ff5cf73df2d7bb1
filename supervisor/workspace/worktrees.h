#pragma once

#include <optional>
#include <string>
#include <vector>

#include "perch/store/v1/records.pb.h"
#include "perch/v1/event.pb.h"
#include "supervisor/workspace/git.h"
#include "supervisor/workspace/snapshot.h"

namespace perch {

// What was done in a worktree.
struct Work {
  TakenSnapshot snapshot;
  std::vector<v1::FileChange> changes;
  // In the spool directory, as is the snapshot's archive.
  std::string diff_file;
  // What none of the above holds. Empty if the worktree can be removed with no loss.
  std::string unstored;
};

// The daemon's private git worktrees. Every call blocks, is safe from any thread, and is safe to
// repeat after a crash. A call acts as the worktree's owner, if it has one.
class Worktrees {
 public:
  using Record = store::v1::WorktreeRecord;

  Worktrees(std::string directory, Git git)
      : directory_(std::move(directory)), git_(std::move(git)) {}

  // Finds the repository of the resolved `directory` and the commit that `revision` names, or else
  // HEAD, as whom the thread acts. That user is its owner. The caller names the worktree.
  absl::StatusOr<Record> Plan(const std::string& directory, const std::string& revision) const;

  // Whether the checkout that it is made from has changes which it will not get.
  bool SourceIsDirty(const Record& worktree) const;
  // The directory that holds the commits and refs of its repository.
  absl::StatusOr<std::string> HistoryOf(const Record& worktree) const;

  std::string RootOf(const Record& worktree) const;
  // False only if its root is known to be gone.
  bool Exists(const Record& worktree) const;

  // Checks out the base commit, in place of whatever had this name.
  absl::Status Create(const Record& worktree) const;

  // A program that records the worktree's files without touching them or its index, and prints
  // what Collect needs.
  absl::StatusOr<Program> Snapshot(const Record& worktree, const std::string& scratch) const;
  // `snapshot_output` is from an earlier run of the snapshot. Without it, one is taken now. `spool`
  // is a directory of the daemon's, and the same as `scratch` unless the worktree has an owner.
  absl::StatusOr<Work> Collect(const Record& worktree, const std::string& scratch,
                               const std::string& spool,
                               std::optional<std::string> snapshot_output) const;
  // Undoes what has happened since `snapshot` to the files that are not ignored.
  absl::Status Restore(const Record& worktree, const std::string& scratch,
                       const TakenSnapshot& snapshot) const;
  // Keeps every commit made in it reachable, even if its files are gone. Returns a ref to them, or
  // nothing if there are none.
  absl::StatusOr<std::string> KeepCommits(const Record& worktree) const;

  // Changes with its files, ignored or not, with what is staged, and with its commits.
  absl::StatusOr<std::string> Fingerprint(const Record& worktree) const;
  absl::Status Remove(const Record& worktree) const;

 private:
  // Collect's part that is done as the owner.
  absl::StatusOr<Work> Inspect(const Record& worktree, const std::string& scratch, int diff_fd,
                               std::optional<std::string> snapshot_output) const;
  // The repository's directory for the worktree, which holds its HEAD and index. It may be gone.
  absl::StatusOr<std::string> RecordsOf(const Record& worktree) const;
  // FAILED_PRECONDITION if it is gone.
  absl::StatusOr<std::string> ExistingRecordsOf(const Record& worktree) const;

  std::string directory_;
  Git git_;
};

}  // namespace perch
