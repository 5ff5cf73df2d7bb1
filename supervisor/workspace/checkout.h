#pragma once

#include <optional>
#include <string>

#include "base/status.h"

namespace perch {

// The real path of `path`. FAILED_PRECONDITION if it is not a directory that can be entered.
absl::StatusOr<std::string> ResolveDirectory(const std::string& path);

// The root of the git checkout that holds the resolved `directory`, or else `directory` itself.
std::string CheckoutOf(const std::string& directory);

// `path` relative to `directory`, if it is that or lies under it. It compares only the names.
std::optional<absl::string_view> PathWithin(absl::string_view directory, absl::string_view path);

// Whether an edit under one of these resolved paths can be an edit under the other.
bool CheckoutsOverlap(absl::string_view a, absl::string_view b);

}  // namespace perch
