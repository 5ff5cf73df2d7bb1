#include "supervisor/cli/format.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace perch {
namespace {

size_t CountCharacters(absl::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

// Takes every character from U+3000 on for two columns wide, as most are.
std::string CutToWidth(const std::string& text, size_t max_width) {
  size_t width = 0;
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<uint8_t>(text[at]);
    if ((byte & 0xc0) == 0x80) continue;
    if (width < max_width) kept = at;
    width += byte >= 0xe3 ? 2 : 1;
  }
  if (width <= max_width) return text;
  return max_width == 0 ? "" : text.substr(0, kept) + "…";
}

}  // namespace

std::string Style::Paint(Colour colour, absl::string_view text) const {
  if (!coloured || colour == Colour::kNone) return std::string(text);
  return absl::StrCat("\x1b[", static_cast<int>(colour), "m", text, "\x1b[0m");
}

std::string EnumWords(const google::protobuf::EnumDescriptor* type, int number) {
  const google::protobuf::EnumValueDescriptor* value = type->FindValueByNumber(number);
  if (value == nullptr) return absl::StrCat(number);
  const absl::string_view prefix = absl::StripSuffix(type->value(0)->name(), "UNSPECIFIED");
  return absl::AsciiStrToLower(
      absl::StrReplaceAll(absl::StripPrefix(value->name(), prefix), {{"_", " "}}));
}

std::string FormatElapsed(absl::Duration elapsed) {
  const int64_t millis = std::max<int64_t>(absl::ToInt64Milliseconds(elapsed), 0);
  const int64_t seconds = millis / 1000;
  const int64_t minutes = seconds / 60;
  const int64_t hours = minutes / 60;
  if (seconds == 0) return absl::StrCat(millis, "ms");
  if (minutes == 0) return absl::StrFormat("%d.%ds", seconds, millis % 1000 / 100);
  if (hours == 0) return absl::StrFormat("%dm%02ds", minutes, seconds % 60);
  if (hours < 24) return absl::StrFormat("%dh%02dm", hours, minutes % 60);
  return absl::StrFormat("%dd%02dh", hours / 24, hours % 24);
}

std::string FormatUsd(double usd) {
  std::string text = absl::StrFormat("$%.*f", usd > 0 && usd < 1 ? 4 : 2, usd);
  while (text.size() - text.find('.') > 3 && text.back() == '0') text.pop_back();
  return text;
}

std::string Counted(uint64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Paragraph(absl::string_view bytes) {
  return std::string(absl::StripTrailingAsciiWhitespace(StripControlCodes(bytes)));
}

void Table::AddRow(std::vector<Cell> cells) {
  for (Cell& cell : cells) cell.text = OneLine(cell.text, std::string::npos);
  rows_.push_back(std::move(cells));
}

void Table::AddHeader(const std::vector<std::string>& names) {
  std::vector<Cell> cells;
  cells.reserve(names.size());
  for (const std::string& name : names) cells.push_back({name, Colour::kDim});
  AddRow(std::move(cells));
}

void Table::AddField(std::string name, std::string value) {
  if (!value.empty()) AddRow({{std::move(name), Colour::kDim}, {std::move(value)}});
}

std::string Table::Render(Style style, size_t max_width) const {
  std::vector<size_t> widths;
  for (const std::vector<Cell>& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], CountCharacters(row[column].text));
    }
  }
  std::string text;
  for (const std::vector<Cell>& row : rows_) {
    size_t padding = 0;
    size_t room = max_width;
    for (size_t column = 0; column < row.size(); ++column) {
      Cell cell = row[column];
      if (max_width != 0 && column + 1 == row.size()) cell.text = CutToWidth(cell.text, room);
      room -= std::min(room, widths[column] + 2);
      if (!cell.text.empty()) {
        text.append(std::exchange(padding, 0), ' ');
        text += style.Paint(cell.colour, cell.text);
      }
      padding += widths[column] - CountCharacters(cell.text) + 2;
    }
    text += '\n';
  }
  return text;
}

}  // namespace perch
