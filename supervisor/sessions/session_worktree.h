// What becomes of a worktree when a session ends or a chat closes. Every call blocks.
#pragma once

#include <optional>
#include <vector>

#include "perch/keeper/v1/keeper.pb.h"
#include "perch/store/v1/records.pb.h"
#include "supervisor/sessions/sealer.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Seals the work in a launched session's worktree, and notes in `record` whether the worktree can
// go. Returns the changed files, or nothing if no diff could be taken. Safe to repeat.
absl::StatusOr<std::optional<std::vector<v1::FileChange>>> StoreWork(
    const Services& services, const std::optional<keeper::v1::Exit>& exit, Sealer& sealer,
    store::v1::SessionRecord& record);

// Removes the worktree of a session that has ended, unless it is still needed. An error means that
// it should be gone and is not.
absl::Status ReleaseWorktree(const Services& services, const store::v1::SessionRecord& record);

// The same for a chat that has closed. A person may have worked in it since the last turn.
absl::Status ReleaseWorktree(const Services& services, const store::v1::ChatRecord& chat);

}  // namespace perch
