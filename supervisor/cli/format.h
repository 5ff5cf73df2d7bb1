// Small pieces of text for people.
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/generated_enum_reflection.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace perch {

// The values are ECMA-48's.
enum class Colour { kNone = 0, kDim = 2, kRed = 31, kGreen = 32, kYellow = 33, kCyan = 36 };

struct Style {
  std::string Paint(Colour colour, absl::string_view text) const;

  bool coloured = false;
};

// "rate limited" for EXIT_REASON_RATE_LIMITED. A value of a newer daemon is shown as its number.
std::string EnumWords(const google::protobuf::EnumDescriptor* type, int number);
template <typename Enum>
std::string EnumWords(Enum value) {
  return EnumWords(google::protobuf::GetEnumDescriptor<Enum>(), value);
}

// "40ms", "3.2s", "5m07s", "2h05m", "3d04h".
std::string FormatElapsed(absl::Duration elapsed);
// "$1.50", "$0.50", and below a dollar up to four places: "$0.0042".
std::string FormatUsd(double usd);
// "1 session", "2 sessions".
std::string Counted(uint64_t count, absl::string_view noun);

// `bytes` as safe text, without blank space at its end.
std::string Paragraph(absl::string_view bytes);

// Aligned columns. Cells may hold any bytes, and are shown as one line of text.
class Table {
 public:
  struct Cell {
    std::string text;
    Colour colour = Colour::kNone;
  };

  void AddRow(std::vector<Cell> cells);
  void AddHeader(const std::vector<std::string>& names);
  // A row of a name and a value, or none if the value is empty.
  void AddField(std::string name, std::string value);
  // Unless `max_width` is 0, the last cell of a row is cut to fit it.
  std::string Render(Style style, size_t max_width = 0) const;

 private:
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace perch
