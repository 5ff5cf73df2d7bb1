// The directory of one fetched repository: who may use it when, and its removal. Every call blocks,
// is safe from any thread or process, and acts as whom the thread does.
#pragma once

#include <set>
#include <string>

#include "base/unique_fd.h"
#include "supervisor/workspace/tether.h"

namespace perch {

// Makes the directory if it is missing, and notes that it was used. It is not removed while the
// descriptor is open.
absl::StatusOr<UniqueFd> UseCache(const std::string& directory, const Allowance& allowance);

// Waits until no one else changes a directory that is in use, and keeps others waiting while the
// descriptor is open.
absl::StatusOr<UniqueFd> LockCache(const std::string& directory, const Allowance& allowance);

// The file's last change, or the infinite past.
absl::Time TimeOfStamp(const std::string& path);

// Removes the directories in `parent` that have no worktree, are not `needed`, and were last used
// before `cutoff`. Returns how many.
absl::StatusOr<int> RemoveUnusedCaches(const std::string& parent, absl::Time cutoff,
                                       const std::set<std::string>& needed);

}  // namespace perch
