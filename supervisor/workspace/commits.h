// The commits made in a worktree. `git` is bound to `records`, the repository's directory for that
// worktree, so nothing here needs the worktree's files.
#pragma once

#include <string>

#include "perch/store/v1/records.pb.h"
#include "supervisor/workspace/git.h"

namespace perch {

// Every commit that the worktree's HEAD is or has been at, one to a line.
absl::StatusOr<std::string> VisitedCommits(const Git& git, const std::string& records);

// Points refs/perch/NAME at a HEAD that has moved, and refs/perch/NAME-left/COMMIT at each other
// visited commit that no ref reaches. Returns the first of these, or else the newest, or nothing.
absl::StatusOr<std::string> KeepCommits(const Git& git, const std::string& records,
                                        const store::v1::WorktreeRecord& worktree);

}  // namespace perch
