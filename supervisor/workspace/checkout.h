#pragma once

#include <string>

#include "base/status.h"

namespace perch {

// The real path of `path`. FAILED_PRECONDITION if it is not a directory that can be entered.
absl::StatusOr<std::string> ResolveDirectory(const std::string& path);

// The root of the git checkout that holds the resolved `directory`, or else `directory` itself.
std::string CheckoutOf(const std::string& directory);

// Whether an edit under one of these resolved paths can be an edit under the other.
bool CheckoutsOverlap(absl::string_view a, absl::string_view b);

}  // namespace perch
