#pragma once

#include <string>

#include "absl/strings/str_cat.h"

namespace perch {

// What the ref of a put with a request id is derived from.
inline std::string SeedOfPut(const std::string& tenant, const std::string& request_id) {
  return absl::StrCat("put/", tenant, "/", request_id);
}

}  // namespace perch
