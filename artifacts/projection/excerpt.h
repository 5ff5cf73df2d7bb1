// Chooses the parts of a text that a reader needs, within a budget.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/content.h"

namespace perch {

struct ExcerptRequest {
  // In bytes, and at least MinExcerptBytes.
  size_t budget = 0;
  // The command that printed the text failed.
  bool failed = false;
  // What the reader is looking for. May be empty.
  std::string query;
  // The command that prints the whole text, such as "perch cat art_…". A gap's marker has the flag
  // to add to it.
  std::string fetch_command;
  // Of a longer text only the start and the end are looked at, about this much in all.
  uint64_t max_scanned_bytes = UINT64_MAX;
};

// Bytes `begin` up to `end` of the input.
struct Span {
  uint64_t begin = 0;
  uint64_t end = 0;
};

struct Excerpt {
  // Valid UTF-8, within the budget: the shown spans in order, with a marker for every gap.
  std::string text;
  // In order, and not touching. The rest of the input is the gaps.
  std::vector<Span> shown;
  // What the text was taken for, such as "json", "diff" or "log".
  std::string format;
  // A credential was masked.
  bool masked = false;
};

// The smallest budget that has room for the command and one marker.
inline size_t MinExcerptBytes(const std::string& fetch_command) {
  return fetch_command.size() + 64;
}

// `text` is valid UTF-8. A text that fits comes back whole. What is shown is altered only by
// masking credentials and removing terminal control codes. The result depends on the arguments
// alone, memory is bounded, and time is linear in the text's size.
absl::StatusOr<Excerpt> MakeExcerpt(Content& text, const ExcerptRequest& request);

}  // namespace perch
