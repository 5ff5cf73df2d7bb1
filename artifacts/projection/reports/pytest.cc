// pytest's sections: failures, errors, warnings and the short summary.
#include "artifacts/projection/reports/readers.h"
#include "artifacts/projection/reports/syntax.h"

namespace perch::reports {
namespace {

bool IsSection(absl::string_view text) {
  return Starts(text, "==") && Ends(text, "==") && Has(text, "= ");
}

bool IsFailureTitle(absl::string_view text) {
  return Starts(text, "_") && Ends(text, "_") && Has(text, "_ ") && HasWord(text);
}

bool IsCaptureTitle(absl::string_view text) {
  return Starts(text, "--") && Has(text, "- Captured ");
}

bool IsExplanation(const Row& row) {
  return row.indent == 0 && (Starts(row.text, "E ") || row.text == "E");
}

float ExplanationWeight(absl::string_view text, size_t position) {
  text = SkipBlanks(text.substr(1));
  if (text.empty() || StartsAny(text, "?", "Use -v", "Full diff", "...Full output", "Omitting ")) {
    return 0.03f;
  }
  if (position == 0) return 1;
  if (position < 4) return 0.7f;
  return StartsAny(text, "- ", "+ ") && position < 40 ? 0.4f : position < 10 ? 0.25f : 0.03f;
}

// Reads the failure whose title is at `title`. Returns the row after it.
size_t ReadFailure(Sheet& sheet, size_t title) {
  size_t end = title + 1;
  while (end < sheet.size() && !IsFailureTitle(sheet.text(end)) && !IsSection(sheet.text(end)))
    ++end;
  size_t captured = title + 1;
  while (captured < end && !IsCaptureTitle(sheet.text(captured))) ++captured;
  size_t cause = title + 1;
  while (cause < captured && !IsExplanation(sheet[cause])) ++cause;
  if (cause == captured) {
    sheet.Open(Kind::kName, title);
    return title + 1;
  }

  // Tests that fail in one place, which the last row names, are one family.
  sheet.Open(Kind::kError, cause,
             FamilyOf(sheet.text(cause)) + IdentityOf(sheet.text(captured - 1)));
  sheet.Add(title, 0.8f);
  size_t position = 0;
  float place_weight = 0.9f;
  for (size_t row = title + 1; row < captured; ++row) {
    const absl::string_view text = sheet.text(row);
    position = IsExplanation(sheet[row]) ? position + 1 : 0;
    sheet.Add(row, position > 0 ? ExplanationWeight(text, position - 1) : 0);
  }
  float source_weight = 0.6f;
  for (size_t row = captured; --row > title;) {
    if (sheet[row].indent > 0) continue;
    if (Starts(sheet.text(row), "> ")) sheet.Add(row, source_weight);
    const std::optional<Located> located = ParseLocated(sheet.text(row));
    if (!located) continue;
    if (IsLibraryCode(located->path)) {
      source_weight = 0.05f;
      continue;
    }
    if (place_weight > 0.8f) sheet.Distinguish(row);
    sheet.Add(row, place_weight);
    // The short style has the source under the place.
    if (Starts(located->message, "in ")) sheet.Add(row + 1, place_weight * 0.6f);
    source_weight = place_weight * 0.6f;
    place_weight *= 0.6f;
  }
  // The end of the captured output is nearest to the failure. The rest is left to the log's reader.
  if (captured < end) sheet.Add(end - 1, 0.12f);
  return end;
}

size_t ReadWarnings(Sheet& sheet, size_t title) {
  size_t row = title + 1;
  for (; row < sheet.size() && !IsSection(sheet.text(row)); ++row) {
    sheet.Dismiss(row);
    const std::optional<Located> located = ParseLocated(sheet.text(row));
    if (!located || !Has(located->message, "Warning")) continue;
    sheet.Open(Kind::kWarning, row, FamilyOf(located->message));
    sheet.Add(row - 1, 0.3f);
  }
  return row;
}

// "FAILED test - reason". Tests with one reason are one family.
void ReadSummaryRow(Sheet& sheet, size_t row) {
  const absl::string_view text = sheet.text(row);
  const size_t dash = text.find(" - ");
  const bool by_reason = dash != absl::string_view::npos && !Has(text.substr(0, dash), "[");
  sheet.Open(Kind::kName, row, by_reason ? IdentityOf(text.substr(dash, 20)) : FamilyOfTest(text));
}

}  // namespace

void ReadPytest(Sheet& sheet) {
  bool in_failures = false;
  for (size_t row = 0; row < sheet.size();) {
    const absl::string_view text = sheet.text(row);
    size_t next = row + 1;
    if (IsSection(text)) {
      in_failures = HasAny(text, " FAILURES ", " ERRORS ");
      if (Has(text, " warnings summary ")) next = ReadWarnings(sheet, row);
    } else if (in_failures && IsFailureTitle(text)) {
      next = ReadFailure(sheet, row);
    } else if (StartsAny(text, "FAILED ", "ERROR ") && Has(text, ".py") &&
               HasAny(text, "::", " - ")) {
      ReadSummaryRow(sheet, row);
    } else if (StartsAny(text, "SKIPPED [", "XFAIL ", "XPASS ")) {
      sheet.Open(Kind::kWarning, row);
    }
    row = next;
  }
}

}  // namespace perch::reports
