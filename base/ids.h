// Identifiers: 20 characters of lower-case Crockford base 32, which is 100 bits.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace perch {

inline constexpr size_t kIdLength = 20;

std::string RandomId();

// The same id for the same `seed`, so that work which is repeated after a crash keeps its names.
std::string DerivedId(absl::string_view seed);

}  // namespace perch
