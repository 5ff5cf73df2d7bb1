#pragma once

#include <optional>
#include <string>
#include <vector>

#include "perch/store/v1/records.pb.h"
#include "perch/v1/event.pb.h"
#include "supervisor/workspace/git.h"

namespace perch {

// What was done in a worktree.
struct Work {
  // The git tree of its files.
  std::string tree;
  std::vector<v1::FileChange> changes;
  // Files in the scratch directory. The second is empty if nothing is ignored.
  std::string diff_file;
  std::string ignored_archive;
  // Set if the executor made commits.
  std::string commits_ref;
  // What none of the above holds. Empty if the worktree can be removed with no loss.
  std::string unstored;
};

// The daemon's private git worktrees. Every call blocks, is safe from any thread, and is safe to
// repeat after a crash.
class Worktrees {
 public:
  using Record = store::v1::WorktreeRecord;

  Worktrees(std::string directory, Git git)
      : directory_(std::move(directory)), git_(std::move(git)) {}

  // Finds the repository of the resolved `directory` and its HEAD. The caller names the worktree.
  absl::StatusOr<Record> Plan(const std::string& directory) const;

  // Whether the checkout that it is made from has changes which it will not get.
  bool SourceIsDirty(const Record& worktree) const;

  std::string RootOf(const Record& worktree) const;

  // Checks out the base commit, in place of whatever had this name.
  absl::Status Create(const Record& worktree) const;

  // A program that records the worktree's files without touching them or its index, and prints
  // what Collect needs.
  absl::StatusOr<Program> Snapshot(const Record& worktree, const std::string& scratch) const;
  // `snapshot_output` is from an earlier run of the snapshot. Without it, one is taken now.
  absl::StatusOr<Work> Collect(const Record& worktree, const std::string& scratch,
                               std::optional<std::string> snapshot_output) const;

  // Whether its files differ from `stored_tree`, or that cannot be told.
  bool ChangedSinceStored(const Record& worktree) const;
  absl::Status Remove(const Record& worktree) const;

 private:
  absl::Status ListChanges(const Record& worktree, Work& work) const;
  absl::Status ArchiveIgnored(const Record& worktree, const std::string& scratch, Work& work) const;
  absl::Status KeepCommits(const Record& worktree, Work& work) const;

  std::string directory_;
  Git git_;
};

}  // namespace perch
