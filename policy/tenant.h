#pragma once

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace perch {

inline constexpr char kDefaultTenant[] = "local";
inline constexpr char kTenantNameRule[] =
    "must be 1 to 64 lower-case letters, digits, hyphens or underscores";

// Such a name is safe inside a path or a database key.
inline bool IsTenantName(absl::string_view name) {
  return !name.empty() && name.size() <= 64 && std::ranges::all_of(name, [](char letter) {
    return absl::ascii_islower(letter) || absl::ascii_isdigit(letter) || letter == '-' ||
           letter == '_';
  });
}

// The tenant that a request's `tenant` field means.
inline absl::StatusOr<std::string> ResolveTenant(const std::string& requested) {
  if (requested.empty()) return kDefaultTenant;
  if (IsTenantName(requested)) return requested;
  return absl::InvalidArgumentError(absl::StrCat("a tenant's name ", kTenantNameRule));
}

}  // namespace perch
