// A directory with all that is under it. No call follows a link.
#pragma once

#include <string>

#include "absl/time/time.h"
#include "base/status.h"

namespace perch {

// A digest of names, modes, sizes and times, which changes with any write. It reads no content.
std::string DigestOfTree(const std::string& root);

// Whether a file has been written since `time`.
bool TreeWrittenSince(const std::string& root, absl::Time time);

// RemoveTree, also for directories that their owner has made read-only.
absl::Status ForceRemoveTree(const std::string& root);

}  // namespace perch
