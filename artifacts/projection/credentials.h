#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace perch {

// Replaces whatever has the form of a credential with "[masked]". `text` is valid UTF-8.
std::string MaskCredentials(absl::string_view text);

}  // namespace perch
