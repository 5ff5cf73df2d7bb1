// Compilers' and linters' diagnostics.
#include <utility>

#include "absl/strings/match.h"
#include "artifacts/projection/reports/readers.h"
#include "artifacts/projection/reports/syntax.h"

namespace perch::reports {
namespace {

constexpr size_t kMaxSnippetRows = 24;
constexpr size_t kMaxBacktraceRows = 80;
constexpr float kFirstErrorWeight = 4;

// Whether `text` starts with `word`, in any case, as a label.
bool HasLabel(absl::string_view text, absl::string_view word) {
  if (text.size() <= word.size() || (text[0] | 0x20) != word[0]) return false;
  const char next = text[word.size()];
  return (next == ':' || next == ' ' || next == '[' || next == '(') &&
         absl::StartsWithIgnoreCase(text, word);
}

std::optional<Kind> LabelledKind(absl::string_view message) {
  if (HasLabel(message, "error") || HasLabel(message, "fatal") ||
      StartsAny(message, "E: ", "F: ", "[error]", "runtime error", "SyntaxError", "✖")) {
    return Kind::kError;
  }
  if (HasLabel(message, "warning") || StartsAny(message, "W: ", "[warning]", "⚠")) {
    return Kind::kWarning;
  }
  if (HasLabel(message, "info") || HasLabel(message, "style") || HasLabel(message, "remark") ||
      StartsAny(message, "C: ", "R: ")) {
    return Kind::kRemark;
  }
  return std::nullopt;
}

// The code of a rule, such as "F401", if `message` starts with one.
absl::string_view RuleCode(absl::string_view message) {
  size_t letters = 0;
  while (letters < std::min<size_t>(message.size(), 5) && IsUpper(message[letters])) ++letters;
  const size_t end = message.size() - SkipDigits(message.substr(letters)).size();
  return letters > 0 && end >= letters + 3 ? message.substr(0, end) : "";
}

uint64_t FamilyOfDiagnostic(absl::string_view message) {
  const absl::string_view code = RuleCode(message);
  return code.empty() ? FamilyOf(message) : IdentityOf(code);
}

bool IsNote(absl::string_view message) {
  return StartsAny(message, "note:", "required from", "required by", "recursively required", "in ",
                   "see reference");
}

bool IsGutter(absl::string_view text) {
  return StartsAny(SkipBlanks(SkipDigits(text)), "|", "│") ||
         StartsAny(text, "= ", "...", "help:", "note:", "--> ", "::: ");
}

bool IsUnderline(absl::string_view text) { return StartsAny(text, "^", "~"); }

// Adds the quoted source and explanation from `row` on. Returns the row after them.
size_t AddSnippet(Sheet& sheet, size_t row, size_t indent) {
  const size_t first = row;
  bool aside = false;
  for (; row < std::min(sheet.size(), first + kMaxSnippetRows); ++row) {
    const Row& at = sheet[row];
    const bool is_source = row == first && IsUnderline(sheet.text(row + 1));
    if (!is_source && !IsGutter(at.text) && !IsUnderline(at.text)) {
      if (at.indent <= indent || at.after_blank || at.known || ParseLocated(at.text)) break;
    }
    aside = aside || StartsAny(at.text, "help:", "note:");
    float weight = row < first + 6 ? 0.25f : 0.12f;
    if (!HasWord(at.text)) {
      weight = 0.03f;
    } else if (aside) {
      weight = Starts(at.text, "help:") ? 0.25f : 0.08f;
    } else if (StartsAny(at.text, "symbol", "required", "found", "expected", "reason", "Type ") ||
               (Starts(at.text, "|") && Has(at.text, "^"))) {
      weight = 0.7f;
    }
    sheet.AddContext(row, weight);
  }
  return row;
}

// An error in a library's template is caused at the nearest place in the user's code, which GCC
// lists before the error and Clang after it.
void AddInstantiationSite(Sheet& sheet, size_t error) {
  for (const bool before : {true, false}) {
    size_t site = error;
    for (size_t step = 1; step <= kMaxBacktraceRows; ++step) {
      const size_t row = before ? error - step : error + step;
      if (row >= sheet.size()) break;
      const std::optional<Located> located = ParseLocated(sheet.text(row));
      if (!located) continue;
      if (!IsNote(located->message) || (before && Starts(located->message, "note:"))) break;
      if (IsLibraryCode(located->path)) continue;
      site = row;
      if (!before) break;
    }
    if (site == error) continue;
    sheet.AddContext(site, 1);
    if (!ParseLocated(sheet.text(site + 1))) sheet.AddContext(site + 1, 0.25f);
    return;
  }
}

class DiagnosticReader {
 public:
  explicit DiagnosticReader(Sheet& sheet) : sheet_(sheet) {}

  void Read() {
    for (size_t row = 0; row < sheet_.size();) {
      const size_t next = sheet_[row].known ? row : ReadAt(row);
      if (sheet_[row].indent == 0) heading_ = row;
      row = std::max(next, row + 1);
    }
  }

 private:
  // Later errors often follow from the first.
  void Open(Kind kind, size_t row, absl::string_view message) {
    const bool is_first = kind == Kind::kError && !std::exchange(has_error_, true);
    sheet_.Open(kind, row, FamilyOfDiagnostic(message), is_first ? kFirstErrorWeight : 1);
  }

  // These return the row after what they read, or `row` if it is not theirs.
  size_t ReadAt(size_t row) {
    absl::string_view text = sheet_.text(row);
    if (StartsAny(sheet_.text(row + 1), "--> ", "┌─ ") && !IsGutter(text)) return ReadArrowed(row);
    if (Starts(text, "In ") && Ends(text, ":") && Has(text, " line ")) return ReadShellcheck(row);
    if (IsDigit(text[0]) && sheet_[row].indent > 0 && ReadStylish(row)) return row + 1;
    if (Starts(text, "In file included from ") ||
        (Starts(text, "from ") && EndsAny(text, ",", ":"))) {
      sheet_.Dismiss(row);
      return row + 1;
    }
    std::optional<Kind> kind;
    if (StartsAny(text, "[ERROR] ", "[error] ", "e: ", "ERROR: ")) kind = Kind::kError;
    if (StartsAny(text, "[WARNING] ", "[WARN] ", "[warn] ", "w: ")) kind = Kind::kWarning;
    if (kind) text = text.substr(text.find(' ') + 1);
    if (Starts(text, "file://")) text.remove_prefix(7);
    if (const std::optional<Located> located = ParseLocated(text)) {
      return ReadLocated(row, *located, kind);
    }
    return ReadUnlocated(row);
  }

  size_t ReadLocated(size_t row, const Located& located, std::optional<Kind> kind) {
    const absl::string_view message = located.message;
    if (IsNote(message)) return ReadNote(row, located);
    if (!kind) kind = LabelledKind(message);
    if (!kind) {
      if (message.empty() || (!located.has_column && RuleCode(message).empty())) return row;
      // Go's compiler labels nothing, and reports only errors.
      kind = Ends(located.path, ".go") ? Kind::kError : Kind::kWarning;
    }
    Open(*kind, row, message);
    if (*kind == Kind::kError && IsLibraryCode(located.path)) AddInstantiationSite(sheet_, row);
    if (Has(sheet_.text(row - 1), ": In ")) sheet_.AddContext(row - 1, 0.1f);
    notes_ = 0;
    return end_ = AddSnippet(sheet_, row + 1, sheet_[row].indent);
  }

  // The first notes explain a diagnostic. The rest list candidates.
  size_t ReadNote(size_t row, const Located& located) {
    const bool explains = row == end_ && notes_++ < 2 && !IsLibraryCode(located.path);
    sheet_.Dismiss(row);
    if (explains) sheet_.AddContext(row, 0.3f);
    size_t next = row + 1;
    if (IsUnderline(sheet_.text(next + 1))) sheet_.Dismiss(next++);
    for (; IsGutter(sheet_.text(next)) || IsUnderline(sheet_.text(next)); ++next) {
      sheet_.Dismiss(next);
    }
    if (row == end_) end_ = next;
    return next;
  }

  // "error: …" or "program: error: …".
  size_t ReadUnlocated(size_t row) {
    const absl::string_view text = sheet_.text(row);
    absl::string_view message = text;
    if (!StartsAny(text, "error", "fatal", "warning")) {
      const size_t blank = text.substr(0, 80).find(' ');
      if (blank == absl::string_view::npos || text[blank - 1] != ':') return row;
      message = text.substr(blank + 1);
    }
    if (!StartsAny(message, "error:", "error[", "error TS", "fatal:", "fatal error", "warning:")) {
      return row;
    }
    const bool closes = HasAny(message, "could not compile", "aborting due to", ") generated ");
    sheet_.Open(closes ? Kind::kSummary : LabelledKind(message).value_or(Kind::kError), row,
                FamilyOf(message));
    return AddSnippet(sheet_, row + 1, sheet_[row].indent);
  }

  // rustc and Ruff put the place under the message.
  size_t ReadArrowed(size_t row) {
    const absl::string_view message = sheet_.text(row);
    const Kind unlabelled = Starts(message, "invalid-syntax") ? Kind::kError : Kind::kWarning;
    Open(LabelledKind(message).value_or(unlabelled), row, message);
    sheet_.AddContext(row + 1, 0.9f);
    sheet_.Distinguish(row + 1);
    return AddSnippet(sheet_, row + 2, sheet_[row].indent);
  }

  // ESLint and stylelint list "1:2  error  message  rule" under a file's name.
  bool ReadStylish(size_t row) {
    const absl::string_view after_line = AfterNumber(sheet_.text(row));
    if (!Starts(after_line, ":")) return false;
    const absl::string_view message = SkipBlanks(AfterNumber(after_line.substr(1)));
    const std::optional<Kind> kind = LabelledKind(message);
    if (!kind) return false;
    sheet_.Open(*kind, row, IdentityOf(message.substr(message.rfind(' ') + 1)));
    sheet_.Add(heading_, 1);
    sheet_.Distinguish(heading_);
    return true;
  }

  // "In file line 1:", the line, and under it a "^-- SC1234 (level): message" for each problem.
  size_t ReadShellcheck(size_t heading) {
    size_t row = heading + 1;
    if (!Starts(sheet_.text(row), "^-") && Starts(sheet_.text(row + 1), "^")) ++row;
    for (; Starts(sheet_.text(row), "^") && Has(sheet_.text(row), " SC"); ++row) {
      const absl::string_view message = sheet_.text(row).substr(sheet_.text(row).find(" SC") + 1);
      const absl::string_view level = message.substr(message.find('(') + 1);
      const Kind kind = Starts(level, "error")     ? Kind::kError
                        : Starts(level, "warning") ? Kind::kWarning
                                                   : Kind::kRemark;
      sheet_.Open(kind, row, FamilyOfDiagnostic(message));
      sheet_.Distinguish(heading);
      sheet_.Add(heading, 0.9f);
      sheet_.Add(heading + 1, 0.5f);
    }
    if (Starts(sheet_.text(row), "Did you mean")) {
      sheet_.Dismiss(row++);
      sheet_.Dismiss(row++);
    }
    return row;
  }

  Sheet& sheet_;
  // The last row that is not indented.
  size_t heading_ = 0;
  // The row after the last diagnostic and its notes, and how many notes it has.
  size_t end_ = absl::string_view::npos;
  int notes_ = 0;
  bool has_error_ = false;
};

}  // namespace

void ReadDiagnostics(Sheet& sheet) { DiagnosticReader(sheet).Read(); }

}  // namespace perch::reports
