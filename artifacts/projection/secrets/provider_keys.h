#pragma once

#include <cstddef>

#include "absl/strings/string_view.h"

namespace perch::secrets {

// The length of the provider's key that starts the non-empty `text`, or 0.
size_t KeyLength(absl::string_view text);

}  // namespace perch::secrets
