// A search through a whole request, which may hold megabytes.
#pragma once

#include <cstring>

#include "absl/strings/string_view.h"

namespace perch {

// Calls `visit` with each offset in `text` at which `part` begins, overlaps included.
template <typename Visit>
void ForEachOccurrence(absl::string_view text, absl::string_view part, const Visit& visit) {
  for (size_t at = 0; at < text.size(); ++at) {
    const void* found = memmem(&text[at], text.size() - at, part.data(), part.size());
    if (found == nullptr) return;
    at = static_cast<const char*>(found) - text.data();
    visit(at);
  }
}

}  // namespace perch
