// What a projector sees, and what it answers. A large text is shown to it one window at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch {

inline constexpr size_t kWindowBytes = 4 << 20;

struct Line {
  // Its place in `Window::raw`, with whatever ends it.
  uint32_t begin = 0;
  uint32_t end = 0;
  // What a terminal would be left showing: no control codes, no line ending, and of a line that was
  // redrawn after carriage returns, only the last state.
  absl::string_view text;
  // `text` without a leading CI timestamp such as "2026-01-02T03:04:05.678Z ".
  absl::string_view body;
  // Part of it is in that colour.
  bool red = false;
  bool green = false;
  bool yellow = false;
};

struct Window {
  // At most kWindowBytes. It ends at the end of a line, unless one line is longer than that, and
  // then at the end of a character.
  absl::string_view raw;
  // They cover `raw`.
  std::vector<Line> lines;
  // The position of `raw` in the whole text, and that text's size.
  uint64_t offset = 0;
  uint64_t text_size = 0;
  bool failed = false;
  size_t budget = 0;

  bool is_first() const { return offset == 0; }
  bool is_last() const { return offset + raw.size() == text_size; }
};

// Part of a window that is shown whole or not at all: one or more lines, or a piece of a long one.
// Picks may overlap, and bytes that are already shown then cost nothing.
struct Pick {
  // In `Window::raw`, between characters.
  uint32_t begin = 0;
  uint32_t end = 0;
  // About how many facts that a reader needs are in it: 1 for a line that certainly holds one, 0.01
  // for filler. Picks are taken by value per byte, the cost of their gaps' markers included.
  float value = 0;
};

// Understands one format. One object sees every window of one text, in order, so it may keep state,
// of bounded size.
class Projector {
 public:
  virtual ~Projector() = default;

  // For `Excerpt::format`.
  virtual absl::string_view format() const = 0;
  // Adds what is worth showing. What it leaves out is shown only as the neighbour of a pick, if the
  // budget has room to spare.
  virtual void Choose(const Window& window, std::vector<Pick>& picks) = 0;
};

}  // namespace perch
