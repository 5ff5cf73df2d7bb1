#pragma once

#include <string>

#include "base/status.h"

namespace perch {

// The SHA-256 of a file's content, in lower-case hex, in constant memory.
absl::StatusOr<std::string> DigestOfFile(const std::string& path);

}  // namespace perch
