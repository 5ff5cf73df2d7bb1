// The daemon's copy of a repository that is named by URL. Its directory holds two bare ones:
//
//   upstream.git  What was fetched. Only fetches write to it, one at a time, and it drops no
//   object. .git          Borrows those objects. Worktrees are made from it, and their commits stay
//   in it.
//
// So no branch, tag or setting that a session makes changes what a later one fetches or starts
// from, and a worktree that is half made fails no fetch.
#pragma once

#include <string>

#include "perch/store/v1/records.pb.h"
#include "supervisor/workspace/git.h"
#include "supervisor/workspace/tether.h"

namespace perch {

// Returns the id of the commit that `revision` has at the worktree's `git_url`, with all its
// history in the worktree's `repository`, and checks that it has the `subdirectory`. A full id that
// is already there needs no network. Sessions' commits older than `retention`, unless that is zero,
// may be dropped meanwhile.
//
// It blocks, acts as the worktree's owner, is safe from any thread or process, and is safe to
// repeat after a crash. The URL and `revision` have passed the checks of policy/git_url.h.
absl::StatusOr<std::string> FetchCommit(const Git& git, const store::v1::WorktreeRecord& worktree,
                                        const std::string& revision, absl::Duration retention,
                                        const Allowance& allowance);

}  // namespace perch
