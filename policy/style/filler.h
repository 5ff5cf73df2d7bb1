// Dropping words that carry nothing from English prose. The results depend on the arguments alone,
// and take linear time. Code, URLs, paths, identifiers, numbers, quotations and negations stay as
// they are, and text with CJK comes back unchanged.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace perch {

// For an agent's message, which may be a projection with gap markers. Never longer than `text`.
std::string DropFiller(absl::string_view text);

// For a tool's description. Never longer than `text`, and empty only if that is.
std::string ShortenDescription(absl::string_view text);

// For the source lines of one Markdown paragraph, however far they are indented. It drops what
// ShortenDescription does.
std::string ShortenParagraph(absl::string_view lines);

bool HasCjk(absl::string_view text);

}  // namespace perch
