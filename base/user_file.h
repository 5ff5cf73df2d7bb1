// Files that belong to the user, such as a config, and that perch reads or changes on request.
#pragma once

#include <string>

#include "base/status.h"

namespace perch {

// INVALID_ARGUMENT for one that is larger or not a regular file. It never waits for a pipe's
// writer.
absl::StatusOr<std::string> ReadRegularFile(const std::string& path, size_t max_bytes);

enum class Backup { kNone, kKeep };

// Creates the file that `path` leads to, or replaces it in one durable step with its owner and
// mode. ABORTED if it no longer holds `before`. Calls from several processes take turns. Returns
// the name of the backup, if it made one: the first that is free of PATH.original, PATH.original.2
// and so on.
absl::StatusOr<std::string> ReplaceUserFile(const std::string& path, absl::string_view before,
                                            absl::string_view after, Backup backup);

}  // namespace perch
