#include "artifacts/projection/reports/sheet.h"

#include "artifacts/projection/reports/syntax.h"

namespace perch::reports {
namespace {

// Drops "12: " (CTest) or "#12 3.456 " (BuildKit).
absl::string_view WithoutRunnerPrefix(absl::string_view text) {
  if (const absl::string_view rest = AfterNumber(text); Starts(rest, ": ")) return rest.substr(2);
  if (!Starts(text, "#")) return text;
  absl::string_view rest = AfterNumber(text.substr(1));
  if (!Starts(rest, " ")) return text;
  rest = AfterNumber(rest.substr(1));
  if (!Starts(rest, ".")) return text;
  rest = AfterNumber(rest.substr(1));
  return Starts(rest, " ") ? rest.substr(1) : text;
}

}  // namespace

Sheet::Sheet(const Window& window) {
  rows_.reserve(window.lines.size());
  bool after_blank = false;
  for (uint32_t line = 0; line < window.lines.size(); ++line) {
    const absl::string_view body = WithoutRunnerPrefix(window.lines[line].body);
    absl::string_view text = SkipBlanks(body);
    if (text.empty()) {
      after_blank = true;
      continue;
    }
    const size_t indent = std::min(body.size() - text.size(), kScanBytes);
    while (text.back() == ' ') text.remove_suffix(1);
    rows_.push_back({text, line, static_cast<uint16_t>(indent), after_blank, false});
    after_blank = false;
  }
}

void Sheet::Open(Kind kind, size_t row, uint64_t family, float weight) {
  findings_.push_back({kind, family, IdentityOf(text(row))});
  main_row_ = row;
  Add(row, weight);
}

void Sheet::Open(Kind kind, size_t row) { Open(kind, row, FamilyOf(text(row))); }

void Sheet::Add(size_t row, float weight) {
  if (row >= size()) return;
  rows_[row].known = true;
  if (weight > 0) {
    parts_.push_back(
        {static_cast<uint32_t>(findings_.size() - 1), static_cast<uint32_t>(row), weight});
  }
}

void Sheet::AddContext(size_t row, float weight) {
  Add(row, weight);
  if (row < size()) contexts_.push_back({static_cast<uint32_t>(row), main_row_});
}

void Sheet::Distinguish(size_t row) {
  findings_.back().identity = findings_.back().identity * 31 + IdentityOf(text(row));
}

void Sheet::Dismiss(size_t row) { Add(row, 0); }

}  // namespace perch::reports
