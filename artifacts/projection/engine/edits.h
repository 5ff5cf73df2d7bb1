// The only ways in which shown text differs from the input.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch {

struct Edit {
  enum class Kind {
    kRemove,
    // For a carriage return between two states of a line, which must not be joined.
    kBreakLine,
    kMask,
  };

  size_t begin = 0;
  size_t end = 0;
  Kind kind = Kind::kRemove;
};

// The edits that remove the control codes from `raw` and mask its credentials, even those with
// control codes inside. In order, and not overlapping.
std::vector<Edit> FindEdits(absl::string_view raw);

// Appends bytes `begin` up to `end` of `raw` as they are shown, and returns whether any is masked.
// Neither position is inside an edit.
bool AppendEdited(absl::string_view raw, const std::vector<Edit>& edits, size_t begin, size_t end,
                  std::string& out);

}  // namespace perch
