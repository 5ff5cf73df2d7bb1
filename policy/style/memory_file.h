// Shortening the prose of a Markdown file that an agent reads in every session.
#pragma once

#include <string>

#include "base/status.h"

namespace perch {

// `markdown` without the filler in its paragraphs, and with every other byte as it was. A second
// pass changes nothing. Text with CJK comes back unchanged. Fails as CheckSurvival does.
absl::StatusOr<std::string> CompressMarkdown(absl::string_view markdown);

// Parses both, and shares no rule with the shortening. FAILED_PRECONDITION names each kind of
// content that differs: code, URLs, paths, identifiers, versions, headings, negations and the like.
absl::Status CheckSurvival(absl::string_view before, absl::string_view after);

}  // namespace perch
