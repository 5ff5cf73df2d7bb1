#include "base/units.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace perch {
namespace {

// A leading number, and the rest in lower case without blanks.
struct Quantity {
  double number = -1;
  std::string unit;
};

Quantity SplitQuantity(absl::string_view text) {
  const std::string compact = absl::AsciiStrToLower(absl::StrReplaceAll(text, {{" ", ""}}));
  const size_t digits = std::min(compact.find_first_not_of("0123456789."), compact.size());
  Quantity quantity{.unit = compact.substr(digits)};
  if (!absl::SimpleAtod(compact.substr(0, digits), &quantity.number)) quantity.number = -1;
  return quantity;
}

}  // namespace

absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text) {
  const auto [number, unit] = SplitQuantity(text);
  absl::Duration duration = absl::InfiniteDuration();
  if (unit.empty()) {
    duration = absl::Seconds(number);
  } else if (unit == "d") {
    duration = absl::Hours(24 * number);
  } else if (!absl::ParseDuration(absl::StrCat(absl::StrFormat("%f", number), unit), &duration)) {
    duration = absl::InfiniteDuration();
  }
  if (number < 0 || duration > absl::Hours(24 * 365 * 100)) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", OneLine(text, 40), "\" is not a duration such as 90s, 30m, 2h or 7d"));
  }
  return duration;
}

absl::StatusOr<uint64_t> ParseSize(absl::string_view text) {
  const auto [number, unit] = SplitQuantity(text);
  double scale = unit.empty() || unit == "b" ? 1 : -1;
  int power = 0;
  for (const std::string letter : {"k", "m", "g", "t"}) {
    ++power;
    if (unit == letter || unit == letter + "ib") scale = std::pow(1024, power);
    if (unit == letter + "b") scale = std::pow(1000, power);
  }
  if (number < 0 || scale < 0 || number * scale > 0x1p62) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", OneLine(text, 40), "\" is not a size such as 4096, 64KiB or 2GiB"));
  }
  return static_cast<uint64_t>(number * scale);
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = bytes / 1024.0;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return absl::StrFormat("%.1f %s", value, kUnits[unit]);
}

}  // namespace perch
