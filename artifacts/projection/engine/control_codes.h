#pragma once

#include <cstddef>

#include "absl/strings/string_view.h"

namespace perch {

// The position of the first line feed or control code in `text` from `at` on, or `text.size()`.
size_t FindControlCode(absl::string_view text, size_t at);

// The length of the control character or ECMA-48 sequence that starts `text`, as StripControlCodes
// reads it: none reaches past the end of its line.
size_t ControlCodeLength(absl::string_view text);

// Whether the control code at `at` parts the text before it from the text after: a carriage return,
// a NUL that is not half of a UTF-16 character, or one of several backspaces.
bool PartsText(absl::string_view text, size_t at);

// Bytes `begin` up to `end` of a text.
struct Overstrike {
  size_t begin = 0;
  size_t end = 0;
};

// If a lone backspace at `at` prints one character over another, the backspace and the character
// that loses: an underline, or else the first. Otherwise empty. Plain text starts at `plain`.
Overstrike OverstrikeAt(absl::string_view text, size_t plain, size_t at);

}  // namespace perch
