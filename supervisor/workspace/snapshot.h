// A record of a worktree's files at one moment: a git tree, and an archive of the ignored ones in a
// scratch directory. `git` is bound to the repository's directory for the worktree at `root`.
#pragma once

#include <string>

#include "supervisor/workspace/git.h"

namespace perch {

inline constexpr int64_t kMaxArchiveBytes = 64 << 20;

struct TakenSnapshot {
  std::string tree;
  // Whether `tree` has every file that is not ignored.
  bool complete = true;
  // Empty if nothing is ignored, or if that could not be archived.
  std::string ignored_archive;
  // What it lacks, in words.
  std::string unstored;
};

// Takes a snapshot when it runs, and touches neither the files nor the index.
absl::StatusOr<Program> SnapshotProgram(const Git& git, const std::string& root,
                                        const std::string& scratch);

// `output` is what that program printed.
absl::StatusOr<TakenSnapshot> ReadSnapshot(const std::string& scratch, absl::string_view output);

// Makes the files that are not ignored those of `tree`, the last snapshot taken in `scratch`.
absl::Status RestoreSnapshot(const Git& git, const std::string& root, const std::string& scratch,
                             const std::string& tree);

}  // namespace perch
