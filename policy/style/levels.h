// The levels of style, as people name them.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "perch/v1/style.pb.h"

namespace perch {

// In the order of a cycle.
inline constexpr std::array kStyleLevels = {
    v1::STYLE_LEVEL_OFF,         v1::STYLE_LEVEL_LITE,        v1::STYLE_LEVEL_FULL,
    v1::STYLE_LEVEL_ULTRA,       v1::STYLE_LEVEL_MICRO,       v1::STYLE_LEVEL_WENYAN_LITE,
    v1::STYLE_LEVEL_WENYAN_FULL, v1::STYLE_LEVEL_WENYAN_ULTRA};

// Such as "wenyan-lite".
inline std::string NameOfLevel(v1::StyleLevel level) {
  std::string name =
      absl::AsciiStrToLower(absl::StripPrefix(v1::StyleLevel_Name(level), "STYLE_LEVEL_"));
  std::ranges::replace(name, '_', '-');
  return name;
}

// In any case. Also takes "wenyan" and "concise". INVALID_ARGUMENT lists the levels.
inline absl::StatusOr<v1::StyleLevel> ParseLevel(absl::string_view text) {
  std::string name = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text));
  std::ranges::replace(name, '-', '_');
  v1::StyleLevel level = v1::STYLE_LEVEL_UNSPECIFIED;
  v1::StyleLevel_Parse("STYLE_LEVEL_" + (name == "WENYAN" ? "WENYAN_FULL" : name), &level);
  if (level != v1::STYLE_LEVEL_UNSPECIFIED) return level;
  const auto append = [](std::string* list, v1::StyleLevel known) { *list += NameOfLevel(known); };
  return absl::InvalidArgumentError(absl::StrCat("\"", OneLine(text, 40),
                                                 "\" is not a level; there are ",
                                                 absl::StrJoin(kStyleLevels, ", ", append)));
}

}  // namespace perch
