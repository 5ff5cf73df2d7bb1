// Splits text into the windows and lines that projectors see.
#pragma once

#include <string>
#include <vector>

#include "artifacts/projection/window.h"

namespace perch {

// A window ends early at this many lines, which bounds memory when they are very short.
inline constexpr size_t kWindowLines = 1 << 17;

// Replaces `lines` with those of `raw`, which is under 4 GiB, and stops after `max_lines`. Their
// text points into `raw` or into `storage`, which is overwritten.
void SplitLines(absl::string_view raw, std::string& storage, std::vector<Line>& lines,
                size_t max_lines = SIZE_MAX);

// Sets `window.raw` and `window.lines` to the window that starts `rest`. `rest` is all that remains
// of the text, or more than kWindowBytes of it.
void FillWindow(absl::string_view rest, std::string& storage, Window& window);

// Where in `raw` the last state of `line` begins: `line.begin`, unless it was redrawn.
uint32_t LastStateBegin(absl::string_view raw, const Line& line);

// `at`, or the start of the character that it is inside.
inline size_t CharacterStart(absl::string_view text, size_t at) {
  while (at > 0 && at < text.size() && (text[at] & 0xc0) == 0x80) --at;
  return at;
}

// The part of `line` that reaches about `before` bytes back from `at` and `after` bytes on. It
// starts and ends between words where it can.
Pick PieceAround(absl::string_view raw, const Line& line, size_t at, size_t before, size_t after);

// The longest line that is always shown whole or not at all.
inline size_t FairLineBytes(size_t budget) { return budget < 240 ? budget / 2 : 96 + budget / 6; }

}  // namespace perch
