// Source code: its outline, marked comments, and lines that stand out.

#include "artifacts/projection/formats/code.h"
#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/novelty.h"
#include "artifacts/projection/formats/projectors.h"

namespace perch::formats {
namespace {

enum Group : uint32_t { kCode, kComment, kDefinition };

// Drops the number that "cat -n" and agents' file readers put before a line.
absl::string_view WithoutNumber(absl::string_view line) {
  const size_t indent = Indent(line);
  const size_t end = indent + CountLeading(line.substr(indent), IsDigit);
  if (end == indent || !StartsWithAny(line.substr(end), {"\t", "→"})) return line;
  return line.substr(end + (line[end] == '\t' ? 1 : 3));
}

bool IsPrivate(absl::string_view definition) {
  // In Go a capital exports a name, and a method's receiver comes before it.
  if (absl::StartsWith(definition, "func (")) {
    const size_t receiver_end = definition.find(") ");
    return receiver_end != absl::string_view::npos &&
           CountLeading(definition.substr(receiver_end + 2), IsUpper) == 0;
  }
  if (StartsWithAny(definition, {"func ", "type "}))
    return CountLeading(definition.substr(5), IsUpper) == 0;
  return ContainsAny(definition, {"def _", "class _", "private ", "fn test_"});
}

class SourceProjector final : public Projector {
 public:
  absl::string_view format() const override { return "source"; }

  void Choose(const Window& window, std::vector<Pick>& picks) override {
    const size_t count = window.lines.size();
    std::vector<Group> groups(count);
    for (size_t i = 0; i < count; ++i) {
      const absl::string_view line = WithoutNumber(TextOf(window, i));
      groups[i] = IsComment(line) ? kComment : (IsDefinition(line) ? kDefinition : kCode);
      novelty_.Add(line, groups[i]);
    }
    const std::vector<Novelty::Verdict> verdicts = novelty_.Judge();

    std::vector<float> values(count);
    size_t definition = count;
    for (size_t i = 0; i < count; ++i) {
      const absl::string_view line = WithoutNumber(TextOf(window, i));
      const Novelty::Verdict& verdict = verdicts[i];
      float value = verdict.standout * verdict.standout * 3 + verdict.standout / 8;
      if (IsMarked(line))
        value += (absl::StrContains(line, "TODO") ? 0.5F : 1) * Fading(marks_++, 10) *
                 Fading(verdict.repeats, 1);
      if (groups[i] == kDefinition) {
        definition = i;
        if (value > 0.3F) RaiseComment(groups, i, value / 2, values);
        value += WeighDefinition(line) * Fading(verdict.repeats, 2);
      } else if (value > 0.3F && definition < count) {
        RaiseLabel(window, definition, value / 2, line.size(), values);
      }
      if (window.is_first() && i < 3 && !ContainsAny(line, {"Copyright", "icense"})) value += 0.2F;
      if (absl::StartsWith(line, "package ")) value += 0.2F * Fading(verdict.repeats, 1);
      if (!Trim(line).empty()) values[i] = value;
    }
    PickLines(window, values, picks);
  }

 private:
  // The comment on an unusual definition says why it is there, and may have no other comments to
  // stand out from. Its lines share `value`.
  static void RaiseComment(const std::vector<Group>& groups, size_t definition, float value,
                           std::vector<float>& values) {
    size_t first = definition;
    while (first > 0 && groups[first - 1] == kComment) --first;
    for (size_t i = first; i < definition; ++i) {
      values[i] = std::max(values[i], value / (definition - first));
    }
  }

  static float WeighDefinition(absl::string_view line) {
    float value = IsBlank(line[0]) ? 0.12F : 0.2F;
    if (ContainsAny(line, {"class ", "struct ", "interface ", "trait ", "impl ", "enum "})) {
      value *= 1.5F;
    }
    if (IsPrivate(line)) value /= 2;
    if (StartsWithAny(line, {"#define", "const ", "let ", "var ", "typedef "})) value /= 3;
    return value;
  }

  Novelty novelty_;
  size_t marks_ = 0;
};

bool IsStatement(absl::string_view text) {
  return EndsWithAny(text, {";", "{", "}", "(", "[", "]", ",", "):", "\\"}) ||
         StartsWithAny(text, {"if ",      "else",   "elif ", "for ",    "while ", "return", "try:",
                              "except",   "raise ", "with ", "case ",   "@",      "#if",    "#e",
                              "package ", "local ", "echo ", "assert ", ")",      "pass",   "break",
                              "continue", "#[",     ".",     "let "}) ||
         IsAnyOf(text, {"fi", "done", "esac", "then", "do"}) ||
         ContainsAny(text, {" = ", " := ", " += ", "=\"", "=$"}) ||
         (text.back() == ')' && text.find('(') < text.find(' '));
}

}  // namespace

std::unique_ptr<Projector> RecogniseSource(const Specimen& specimen) {
  if (specimen.window.failed) return nullptr;
  size_t definitions = 0;
  size_t code = 0;
  size_t other = 0;
  bool in_comment = false;
  for (const absl::string_view numbered : specimen.lines) {
    const absl::string_view line = WithoutNumber(numbered);
    const absl::string_view text = Trim(line);
    if (text.empty()) continue;
    if (absl::StartsWith(line, "```")) other += 10;
    if (absl::StartsWith(text, "/*")) in_comment = true;
    if (in_comment || IsComment(text)) {
      in_comment = in_comment && !absl::StrContains(text, "*/");
    } else if (IsDefinition(line)) {
      ++definitions;
    } else if (IsImport(line) || IsStatement(text)) {
      ++code;
    } else {
      // Indented words are usually a docstring.
      other += IsBlank(line[0]) ? 1 : 6;
    }
  }
  const absl::string_view first = WithoutNumber(specimen.lines[0]);
  const bool is_script = absl::StartsWith(first, "#!/");
  const bool is_code =
      (definitions >= 1 && other * 10 <= code) ||
      (definitions >= 2 && definitions * 300 >= code && other <= code + definitions);
  if (!is_script && !is_code) return nullptr;
  // Code may quote a log in its tests, but then it starts as code does.
  const bool starts_as_code =
      is_script || IsImport(first) || StartsWithAny(first, {"//", "/*", "\"\"\"", "package "});
  const bool plainly_code = starts_as_code && other * 2 <= code;
  if (specimen.looks_like_log && !plainly_code) return nullptr;
  return std::make_unique<SourceProjector>();
}

}  // namespace perch::formats
