// A checkout of Caveman as the source of style texts.
#pragma once

#include <map>
#include <string>

#include "base/status.h"
#include "policy/style/style_texts.h"

namespace perch {

inline constexpr size_t kMaxSkillBytes = 256 << 10;
inline constexpr size_t kMaxFrontMatterBytes = 16 << 10;

// Every skills/NAME/SKILL.md by NAME, unfiltered, with plain line feeds. One that is faulty, or a
// required one that is missing, fails them all as FAILED_PRECONDITION, with no absolute path.
absl::StatusOr<std::map<std::string, StyleTexts::SkillText>> ReadCheckout(const std::string& root);

struct UpstreamFilter {
  // The one level that may be mentioned. Empty for none.
  std::string level;
  bool keeps_examples = true;
  bool keeps_auto_clarity = true;
};

struct FilteredText {
  std::string text;
  bool has_level_row = false;
  bool has_auto_clarity = false;
};

// `markdown` without what `filter` leaves out, and without the sentences that state a saving.
FilteredText FilterUpstream(absl::string_view markdown, const UpstreamFilter& filter);

}  // namespace perch
