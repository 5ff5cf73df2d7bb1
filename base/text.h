// Text that came from outside: checking it, cutting it and making it safe to show.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch {

// The length of the longest prefix that is valid UTF-8.
size_t ValidUtf8Prefix(absl::string_view bytes);
inline bool IsValidUtf8(absl::string_view bytes) { return ValidUtf8Prefix(bytes) == bytes.size(); }

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string ToValidUtf8(absl::string_view bytes);

// The longest start, or end, of `text` that has at most `max_bytes` and splits no character.
absl::string_view Utf8Head(absl::string_view text, size_t max_bytes);
absl::string_view Utf8Tail(absl::string_view text, size_t max_bytes);

// The length of the ECMA-48 sequence that starts `bytes`, whose first is an escape. None reaches
// past the end of its line, so a stray escape cannot hide what follows.
size_t EscapeSequenceLength(absl::string_view bytes);

// Valid UTF-8 that a terminal shows as text: without escape sequences, and without control
// characters other than line feed and tab.
std::string StripControlCodes(absl::string_view bytes);

// StripControlCodes on one line, with runs of blanks collapsed, and cut with "…" to `max_bytes`.
std::string OneLine(absl::string_view bytes, size_t max_bytes);

// Drops a leading UTF-8 byte order mark.
absl::string_view StripBom(absl::string_view text);

// The candidate that is fewest edits from `word`, ignoring case. Empty if there are none.
std::string NearestMatch(absl::string_view word, const std::vector<std::string>& candidates);

}  // namespace perch
