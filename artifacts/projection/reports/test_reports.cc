// Test runners' reports: each failure's name, assertion and place, and the tests that passed.
#include <utility>

#include "artifacts/projection/reports/readers.h"
#include "artifacts/projection/reports/syntax.h"

namespace perch::reports {
namespace {

constexpr size_t kMaxFailureRows = 80;
constexpr size_t kMaxGoOutputRows = 1000;

// pytest's verbose rows end with a percentage.
absl::string_view WithoutPercentage(absl::string_view text) {
  if (!Ends(text, "%]") || text.size() < 7) return text;
  text.remove_suffix(6);
  while (Ends(text, " ")) text.remove_suffix(1);
  return text;
}

bool IsPassOrStart(absl::string_view text) {
  if (StartsAny(text, "=== RUN", "=== PAUSE", "=== CONT", "=== NAME", "--- PASS", "[ RUN ",
                "[       OK ]", "[----------]", "✓", "✔", "√", "PASS ", "PASS:", "PASSED ",
                "# Subtest:", "Test command: ", "Test timeout computed", "Working Directory: ") ||
      (Starts(text, "ok ") && !AfterNumber(text.substr(3)).empty() && !Has(text, "# SKIP"))) {
    return true;
  }
  if (Ends(text, " sec")) return Has(text, " Passed ");
  const absl::string_view start = WithoutPercentage(text);
  return EndsAny(start, "... ok", " PASSED") || (start.size() < text.size() && Ends(start, "."));
}

bool IsSkip(absl::string_view text) {
  return StartsAny(text, "--- SKIP", "[  SKIPPED ]", "○ ", "↓ ", "﹣ ") ||
         (Starts(text, "ok ") && Has(text, "# SKIP")) ||
         (StartsAny(text, "test ", "test_") && HasAny(text, "... ignored", "... skipped")) ||
         (Ends(text, "%]") && HasAny(text, " SKIPPED", " XFAIL", " XPASS"));
}

// A row that names a failed test and says no more.
bool NamesFailure(absl::string_view text) {
  if (StartsAny(text, "[  FAILED  ]", "✕ ", "× ", "FAIL\t", "rspec ./")) return true;
  if (Starts(text, "---- ")) return Ends(text, " stdout ----");
  if (Starts(AfterNumber(text), " - ")) return Ends(text, ")");
  return EndsAny(text, "... FAILED", "... FAIL", "... ERROR") ||
         (Ends(text, "%]") && EndsAny(WithoutPercentage(text), " FAILED", " ERROR"));
}

// Whether a number is followed by what test runners and compilers count.
bool HasCount(absl::string_view text) {
  text = text.substr(0, 120);
  for (size_t i = 1; i + 1 < text.size(); ++i) {
    if (text[i] == ' ' && IsDigit(text[i - 1]) &&
        StartsAny(text.substr(i + 1), "passed", "failed", "passing", "failing", "pending", "test",
                  "example", "runs,", "spec", "error", "warning", "problem", "issue", "offense",
                  "FAILED", "DISABLED", "skipped", "scenario")) {
      return true;
    }
  }
  return false;
}

bool IsSummary(absl::string_view text) {
  if (StartsAny(text, "test result:", "Tests:", "Test Suites:", "Test Files ", "Tests run:",
                "[ERROR] Tests run:", "[INFO] Tests run:", "[WARNING] Tests run:", "FAILED (",
                "OK (", "ok  \t", "Failed!  -", "Passed!  -",
                "Result: ", "test cases:", "assertions:", "The following tests ", "coverage: ") ||
      text == "OK") {
    return true;
  }
  if (StartsAny(text, "# ", "ℹ ")) {
    const absl::string_view name = text.substr(text.find(' ') + 1);
    return IsDigit(text.back()) && !Ends(text, " 0") &&
           StartsAny(name, "tests ", "pass ", "fail ", "skip", "cancelled ", "todo ");
  }
  const absl::string_view counted = AfterNumber(text);
  return (StartsAny(counted, " ", "% ") ||
          StartsAny(text, "==", "[==========]", "[  PASSED  ]", "Ran ", "Found ", "Tests ", "✖ ",
                    "YOU HAVE ", "Executed ")) &&
         HasCount(text);
}

bool IsValue(absl::string_view text) {
  return StartsAny(
      text, "Expected", "expected", "Received", "received", "Actual", "actual", "got", "Got",
      "want", "Which is", "left:", "right:", "but ", "But was", "Failure/Error", "Failed asserting",
      "Error:", "error:", "Error Trace:", "Messages:", "location:", "Value of", "with expansion");
}

bool IsFrame(absl::string_view text) {
  if (StartsAny(text, "at ", "❯ ", "# ./", "# /", "test at ")) return true;
  return (Ends(text, ")") || IsDigit(text.back())) && Has(text, "/") && Has(text, ":") &&
         std::count(text.begin(), text.end(), ' ') <= 2;
}

class TestReader {
 public:
  explicit TestReader(Sheet& sheet)
      : sheet_(sheet), lookback_(sheet.size() + 16 * kMaxGoOutputRows) {}

  void Read() {
    for (size_t row = 0; row < sheet_.size();) row = std::max(row + 1, ReadAt(row));
  }

 private:
  // Returns the row after what it read, or `row`.
  size_t ReadAt(size_t row) {
    const absl::string_view text = sheet_.text(row);
    if (IsPassOrStart(text)) {
      sheet_.Dismiss(row);
      if (StartsAny(text, "--- PASS", "[       OK ]") || Ends(text, " sec")) DismissOutput(row);
      started_ = row;
    } else if (IsSummary(text)) {
      sheet_.Open(Kind::kSummary, row);
      numbered_ = numbered_ || Has(text, " failing");
    } else if (IsSkip(text)) {
      sheet_.Open(Kind::kWarning, row, FamilyOf("skipped"));
      if (Starts(text, "--- SKIP") && !sheet_[row - (row > 0)].known) sheet_.Add(row - 1, 0.8f);
    } else if (Starts(text, "--- FAIL: ")) {
      return ReadGoFailure(row);
    } else if (Ends(text, " sec") && Has(text, "***")) {
      ReadCtestFailure(row);
    } else if (NamesFailure(text) ||
               (StartsAny(text, "FAIL: ", "ERROR: ") && Starts(sheet_.text(row - 1), "======"))) {
      sheet_.Open(Kind::kName, row, FamilyOfTest(text));
    } else if (StartsFailure(row)) {
      return ReadFailure(row);
    } else if (StartsAny(text, "Failures:", "Failure:", "There was 1 ", "There were ",
                         "Finished in ")) {
      numbered_ = true;
    }
    return row;
  }

  // Whether an account of a failure follows the row.
  bool StartsFailure(size_t row) const {
    const absl::string_view text = sheet_.text(row);
    if (Starts(text, "● ")) return !Starts(text, "● Console");
    if (const absl::string_view rest = AfterNumber(text); Starts(rest, ") ")) {
      return numbered_ || Starts(rest, ") test ");
    }
    if (Starts(text, "✖ ")) return Ends(text, "ms)");
    if (Starts(text, "Failed ")) return Ends(text, "s]");
    return StartsAny(text, "not ok ", "FAIL ", "FAIL: ", "#   Failed test") ||
           EndsAny(text, ": Failure", ": FAILED:", "<<< FAILURE!", "<<< ERROR!",
                   " *** FAILED ***") ||
           (Ends(text, " FAILED") && Has(text, " > "));
  }

  bool EndsFailure(size_t row) const {
    const absl::string_view text = sheet_.text(row);
    return StartsFailure(row) || IsPassOrStart(text) || IsSummary(text) || NamesFailure(text) ||
           StartsAny(text, "⎯⎯", "Finished in ", "● ", "--- FAIL", "[INFO]", "=====");
  }

  size_t ReadFailure(size_t title) {
    const size_t limit = std::min(sheet_.size(), title + kMaxFailureRows);
    size_t end = title + 1;
    while (end < limit && !EndsFailure(end) && sheet_[end].indent >= sheet_[title].indent) ++end;
    sheet_.Open(Kind::kName, title, IdentityOf(sheet_.text(title)));
    if (Starts(sheet_.text(title - 1), "test at ")) sheet_.Add(title - 1, 0.7f);
    AddAccount(title + 1, end);
    return end;
  }

  // Adds the message, the values and the place from the rows that explain a failure.
  void AddAccount(size_t begin, size_t end) {
    if (begin >= end) return;
    const size_t second = std::min(begin + 1, end - 1);
    sheet_.Open(Kind::kError, begin, FamilyOf(sheet_.text(begin)) + IdentityOf(sheet_.text(second)),
                0);
    sheet_.Distinguish(begin - 1);
    float prose = 0.9f;
    float values = 0.9f;
    float frames = 0.8f;
    for (size_t row = begin; row < end; ++row) {
      const absl::string_view text = sheet_.text(row);
      float weight = 0;
      if (IsValue(text) || StartsAny(text, "- ", "+ ") ||
          (StartsAny(text, "-", "+") && HasWord(text))) {
        weight = std::exchange(values, values * 0.9f);
      } else if (IsFrame(text)) {
        if (frames > 0.1f && !IsLibraryCode(text)) weight = std::exchange(frames, frames * 0.4f);
        prose = std::min(prose, 0.1f);
      } else if (Starts(text, "> ")) {
        weight = 0.4f;
      } else if (StartsAny(SkipBlanks(SkipDigits(text)), "|", "---", "...", "duration_ms:", "type:",
                           "failureType:", "code:", "stack:", "operator:")) {
        weight = 0.01f;
      } else {
        weight = std::exchange(prose, prose * 0.75f);
      }
      if (weight > 0.005f) sheet_.Add(row, weight);
    }
  }

  // What a test logged is below its verdict, or in a verbose run above it.
  size_t ReadGoFailure(size_t title) {
    const absl::string_view verdict = sheet_.text(title);
    sheet_.Open(Kind::kName, title, IdentityOf(verdict));
    size_t end = title + 1;
    while (end < sheet_.size() && sheet_[end].indent > sheet_[title].indent &&
           !Starts(sheet_.text(end), "--- ")) {
      ++end;
    }
    AddGoMessages(title + 1, end);

    absl::string_view name = verdict.substr(10);
    name = name.substr(0, name.find(' '));
    size_t output_end = title;
    const size_t limit = title - std::min(title, kMaxGoOutputRows);
    for (size_t row = title; row-- > limit && lookback_ > 0; --lookback_) {
      const absl::string_view text = sheet_.text(row);
      if (!StartsAny(text, "=== ", "--- ")) continue;
      if (text[0] == '=' && text.substr(text.rfind(' ') + 1) == name) {
        AddGoMessages(row + 1, output_end);
        if (Starts(text, "=== RUN")) break;
      } else if (Starts(text, "--- FAIL") && end > title + 1) {
        break;
      }
      output_end = row;
    }
    return end;
  }

  // Go prints a test's logs and errors alike, so only runs of like messages are dropped.
  void AddGoMessages(size_t begin, size_t end) {
    uint64_t later = 0;
    for (size_t row = end; row-- > begin;) {
      const std::optional<Located> located = ParseLocated(sheet_.text(row));
      if (!located) continue;
      const uint64_t family = FamilyOf(located->message);
      if (std::exchange(later, family) != family ||
          HasAny(located->message, "want", "expected", "got ")) {
        sheet_.Open(Kind::kError, row, family);
        AddAccount(row + 1, std::min(end, row + kMaxFailureRows));
      }
      end = row;
    }
  }

  // A test's output is above its verdict in a verbose run, and otherwise below.
  void ReadCtestFailure(size_t verdict) {
    sheet_.Open(Kind::kName, verdict, IdentityOf(sheet_.text(verdict)));
    size_t end = verdict;
    if (Starts(sheet_.text(verdict - 1), "Start ")) {
      const size_t limit = std::min(sheet_.size(), verdict + 4 * kMaxFailureRows);
      for (++end; end < limit && !Starts(sheet_.text(end), "Start ") &&
                  !Ends(sheet_.text(end), " sec") && !Has(sheet_.text(end), "% tests passed");) {
        ++end;
      }
    }
    float weight = 0.8f;
    for (size_t row = end; row-- > 0; weight *= 0.6f) {
      if (sheet_[row].known || weight <= 0.1f) break;
      sheet_.Add(row, weight);
    }
    started_ = verdict;
  }

  // What a test that passed has printed since it started.
  void DismissOutput(size_t verdict) {
    if (!StartsAny(sheet_.text(started_), "=== ", "[ RUN ", "Test timeout")) return;
    for (size_t row = started_; row < verdict; ++row) sheet_.Dismiss(row);
  }

  Sheet& sheet_;
  // How many more rows may be searched for Go tests' output.
  size_t lookback_;
  // The last row that started or ended a test.
  size_t started_ = 0;
  // A list of failures has begun, so "1) name" starts one.
  bool numbered_ = false;
};

}  // namespace

void ReadTestReports(Sheet& sheet) { TestReader(sheet).Read(); }

}  // namespace perch::reports
