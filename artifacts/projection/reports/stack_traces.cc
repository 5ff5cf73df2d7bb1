// Stack traces: the message, the root cause and the nearest frames in the user's code.
#include "artifacts/projection/reports/readers.h"
#include "artifacts/projection/reports/syntax.h"

namespace perch::reports {
namespace {

// Weighs the frames of one stack, given innermost first.
class FrameWeigher {
 public:
  float Next(absl::string_view frame) {
    if (own_ >= std::size(kOwn) || seen_ > kMaxFrames) return 0;
    const bool innermost = seen_++ == 0;
    if (IsLibraryCode(frame)) return innermost ? 0.12f : 0;
    return kOwn[own_++];
  }

 private:
  static constexpr float kOwn[] = {0.9f, 0.45f, 0.2f, 0.08f};
  static constexpr size_t kMaxFrames = 60;
  size_t own_ = 0;
  size_t seen_ = 0;
};

// An exception group draws a margin.
absl::string_view WithoutMargin(absl::string_view text) {
  return StartsAny(text, "| ", "+ ") ? SkipBlanks(text.substr(1)) : text;
}

bool IsPythonFrame(absl::string_view text) { return Starts(WithoutMargin(text), "File \""); }

size_t PythonIndent(const Row& row) {
  return row.indent + row.text.size() - WithoutMargin(row.text).size();
}

// The readers start at a trace's first row, and return the row after its last.
size_t ReadPython(Sheet& sheet, size_t first) {
  size_t message = first + 1;
  const size_t indent = PythonIndent(sheet[first]);
  while (message < sheet.size() && PythonIndent(sheet[message]) >= indent &&
         (!sheet[message].after_blank || IsPythonFrame(sheet.text(message)))) {
    ++message;
  }
  sheet.Open(Kind::kError, message);
  FrameWeigher weigher;
  bool placed = false;
  for (size_t row = message; row-- > first;) {
    sheet.Dismiss(row);
    if (!IsPythonFrame(sheet.text(row))) continue;
    const float weight = weigher.Next(sheet.text(row));
    sheet.Add(row, weight);
    if (!IsPythonFrame(sheet.text(row + 1))) sheet.Add(row + 1, weight * 0.6f);
    if (weight > 0.5f && !placed) sheet.Distinguish(row);
    placed = placed || weight > 0.5f;
  }
  if (Has(sheet.text(first - 1), "Traceback (")) {
    sheet.Add(first - 1, 0.15f);
    if (HasAny(sheet.text(first - 2), "ERROR", "CRITICAL", "Exception in"))
      sheet.Add(first - 2, 0.6f);
  }
  // unittest follows the message with a diff.
  size_t row = message + 1;
  for (; row < std::min(sheet.size(), message + 12); ++row) {
    if (!StartsAny(sheet.text(row), "- ", "+ ", "? ", "First ")) break;
    sheet.Add(row, Starts(sheet.text(row), "? ") ? 0.05f : 0.4f);
  }
  return row;
}

// Java, JavaScript and .NET.
bool IsAtFrame(const Row& row) {
  return row.indent > 0 && Starts(row.text, "at ") &&
         (EndsAny(row.text, ")", "]", "{") || IsDigit(row.text.back()));
}

bool NamesException(absl::string_view text) {
  return HasAny(text, "Error", "Exception", "Caused by", "Throwable", "Failure");
}

size_t ReadAtFrames(Sheet& sheet, size_t first) {
  // A message may have several lines.
  size_t message = first - 1;
  for (size_t row = first; row-- > 0;) {
    if (row + 12 <= first || sheet[row].known) break;
    if (NamesException(sheet.text(row)) && sheet[row].indent < sheet[first].indent) {
      message = row;
      break;
    }
  }
  size_t end = first;
  while (end < sheet.size() && (IsAtFrame(sheet[end]) || Starts(sheet.text(end), "... "))) ++end;
  if (!NamesException(sheet.text(message))) {
    // The stack of a test's failure, which is read with it, or of a logging call.
    for (size_t row = first; row < end; ++row) sheet.Dismiss(row);
    return end;
  }
  const bool is_cause = Starts(sheet.text(message), "Caused by");
  const float share = !Starts(sheet.text(end), "Caused by") ? 1 : is_cause ? 0.25f : 0.4f;
  sheet.Open(Kind::kError, message, FamilyOf(sheet.text(message)), std::min(1.0f, 2 * share));
  sheet.Distinguish(first);
  for (size_t row = message + 1; row < first; ++row) sheet.Add(row, 0.4f * share);
  if (!is_cause && HasAny(sheet.text(message - 1), "ERROR", "SEVERE", "FATAL")) {
    sheet.Add(message - 1, 0.9f);
  }
  // Node quotes the place of an uncaught exception above it.
  if (Starts(sheet.text(message - 1), "^") && !IsLibraryCode(sheet.text(message - 3))) {
    sheet.Add(message - 3, 0.5f);
    sheet.Add(message - 2, 0.4f);
  }
  FrameWeigher weigher;
  for (size_t row = first; row < end; ++row) sheet.Add(row, share * weigher.Next(sheet.text(row)));
  // And its properties below.
  if (Ends(sheet.text(end - 1), "{")) {
    for (size_t row = end; row < end + 6 && !StartsAny(sheet.text(row), "}", "[cause]"); ++row) {
      sheet.Add(row, 0.2f);
    }
  }
  return end;
}

// A frame is a function's row, then an indented file's.
size_t ReadGoFrames(Sheet& sheet, size_t row, float share) {
  FrameWeigher weigher;
  for (; row + 1 < sheet.size() && sheet[row + 1].indent > sheet[row].indent &&
         HasAny(sheet.text(row + 1), ".go:", ".s:");
       row += 2) {
    const bool skip = share == 0 || StartsAny(sheet.text(row), "runtime.", "testing.", "panic(",
                                              "sync.", "internal/", "created by testing.");
    const float weight = skip ? 0 : share * weigher.Next(sheet.text(row + 1));
    sheet.Add(row, weight);
    sheet.Add(row + 1, weight);
  }
  return row;
}

bool IsGoroutine(absl::string_view text) { return Starts(text, "goroutine ") && Ends(text, ":"); }

size_t ReadGoPanic(Sheet& sheet, size_t first) {
  sheet.Open(Kind::kError, first);
  size_t row = first + 1;
  while (row < first + 6 && !IsGoroutine(sheet.text(row))) ++row;
  if (!IsGoroutine(sheet.text(row))) return first + 1;
  for (size_t detail = first + 1; detail < row; ++detail) sheet.Add(detail, 0.5f);
  sheet.Add(row, 0.3f);
  return ReadGoFrames(sheet, row + 1, 1);
}

// Goroutines that wait in the same place are one finding.
size_t ReadGoroutine(Sheet& sheet, size_t first) {
  sheet.Open(Kind::kRemark, first, IdentityOf(sheet.text(first + 2)), 0.5f);
  return ReadGoFrames(sheet, first + 1, 1);
}

size_t ReadRustPanic(Sheet& sheet, size_t first) {
  sheet.Open(Kind::kError, first, FamilyOf(sheet.text(first + 1)));
  size_t row = first + 1;
  for (; row < std::min(sheet.size(), first + 8) && !sheet[row].after_blank &&
         !StartsAny(sheet.text(row), "note: ", "stack backtrace:", "thread '");
       ++row) {
    sheet.Add(row, row < first + 4 ? 0.9f : 0.3f);
  }
  if (Starts(sheet.text(row), "note: ")) sheet.Dismiss(row++);
  if (!Starts(sheet.text(row), "stack backtrace:")) return row;
  FrameWeigher weigher;
  for (++row; Starts(AfterNumber(sheet.text(row)), ": "); ++row) {
    sheet.Dismiss(row);
    if (!Starts(sheet.text(row + 1), "at ")) continue;
    const float weight = 0.6f * weigher.Next(sheet.text(row + 1));
    sheet.Add(row, weight);
    sheet.Add(++row, weight);
  }
  return row;
}

// Sanitizers and debuggers number their frames.
bool IsNumberedFrame(absl::string_view text) {
  return Starts(text, "#") && Starts(AfterNumber(text.substr(1)), " ");
}

size_t ReadNumberedFrames(Sheet& sheet, size_t first) {
  sheet.Open(Kind::kError, first - 1, FamilyOf(sheet.text(first - 1)), 0.8f);
  sheet.Distinguish(first + 1);
  if (Has(sheet.text(first - 2), " is located ")) sheet.Add(first - 2, 0.5f);
  FrameWeigher weigher;
  size_t row = first;
  do {
    sheet.Add(row, Has(sheet.text(row), " in _start") ? 0 : weigher.Next(sheet.text(row)));
    ++row;
  } while (IsNumberedFrame(sheet.text(row)) && !Starts(sheet.text(row), "#0 "));
  return row;
}

size_t ReadAt(Sheet& sheet, size_t row) {
  const absl::string_view text = sheet.text(row);
  if (IsPythonFrame(text)) return ReadPython(sheet, row);
  if (IsAtFrame(sheet[row])) return ReadAtFrames(sheet, row);
  if (StartsAny(text, "panic: ", "fatal error: ")) return ReadGoPanic(sheet, row);
  if (IsGoroutine(text)) return ReadGoroutine(sheet, row);
  if (Starts(text, "thread '") && HasAny(text, " panicked at ", " overflowed")) {
    return ReadRustPanic(sheet, row);
  }
  if (Starts(text, "#0 ") && (sheet[row].indent > 0 || Starts(sheet.text(row + 1), "#1 "))) {
    return ReadNumberedFrames(sheet, row);
  }
  if (StartsAny(text, "Read at 0x", "Write at 0x", "Previous read at", "Previous write at")) {
    sheet.Open(Kind::kError, row, FamilyOf(text), 0.7f);
    return ReadGoFrames(sheet, row + 1, 1);
  }
  if (StartsAny(text, "==", "SUMMARY: ", "WARNING: ") && HasAny(text, "Sanitizer:", "DATA RACE")) {
    sheet.Open(Kind::kError, row);
  } else if (Starts(text, "Shadow bytes around")) {
    const size_t end = std::min(sheet.size(), row + 40);
    while (row < end && !Starts(sheet.text(row), "==")) sheet.Dismiss(row++);
  } else if (StartsAny(text, "The above exception was", "During handling of the above")) {
    sheet.Open(Kind::kRemark, row);
  }
  return row;
}

}  // namespace

void ReadStackTraces(Sheet& sheet) {
  for (size_t row = 0; row < sheet.size();) row = std::max(row + 1, ReadAt(sheet, row));
}

}  // namespace perch::reports
