#pragma once

#include <cstddef>

#include "absl/strings/string_view.h"

namespace perch {

// The position of the first line feed or control code in `text` from `at` on, or `text.size()`.
size_t FindControlCode(absl::string_view text, size_t at);

// The length of the control character or ECMA-48 sequence that starts `text`, as StripControlCodes
// reads it: none reaches past the end of its line.
size_t ControlCodeLength(absl::string_view text);

}  // namespace perch
