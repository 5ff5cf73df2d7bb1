#include "artifacts/projection/formats/code.h"

#include "artifacts/projection/formats/lines.h"

namespace perch::formats {
namespace {

absl::string_view FirstWord(absl::string_view text) {
  return text.substr(0, CountLeading(text, IsNameByte));
}

// "Type name(", where C and Java have no keyword to tell by.
bool IsSignature(absl::string_view text, bool is_outermost) {
  const size_t open = text.find('(');
  if (open == absl::string_view::npos || open == 0) return false;
  const absl::string_view head = text.substr(0, open);
  if (head.find_first_of("=\".") != absl::string_view::npos || ContainsAny(head, {"<<", "->"}) ||
      IsAnyOf(FirstWord(head),
              {"if",    "else", "for",   "while", "switch", "return", "catch", "new",
               "throw", "case", "do",    "await", "assert", "raise",  "elif",  "with",
               "match", "go",   "defer", "yield", "except", "and",    "or",    "not"})) {
    return false;
  }
  if (text.back() == '{') return !ContainsAny(text, {"=>", "function", "func(", "]("});
  const size_t words = std::ranges::count(Trim(head), ' ') + 1;
  return is_outermost && words >= 2 && words <= 6 && EndsWithAny(text, {";", ",", ")", "(", "}"});
}

}  // namespace

bool IsDefinition(absl::string_view line) {
  absl::string_view text = Trim(line.substr(0, 300));
  if (absl::StartsWith(text, "#define ")) return true;
  if (text.empty() || !IsNameByte(text[0])) return false;
  const bool is_outermost = !IsBlank(line[0]);
  bool is_member = false;
  absl::string_view word = FirstWord(text);
  while (IsAnyOf(word, {"export", "default", "pub", "async", "public", "private", "protected",
                        "static", "abstract", "final", "unsafe", "declare"})) {
    const size_t space = text.find(' ');
    if (space == absl::string_view::npos) return false;
    text.remove_prefix(space + 1);
    word = FirstWord(text);
    is_member = true;
  }
  const absl::string_view rest = text.substr(word.size());
  if (word.empty() || rest.size() < 2) return false;
  if (IsAnyOf(word, {"def", "func", "fn", "function", "impl", "macro_rules"})) {
    return rest[1] != '=' && rest[0] != '(' && rest[0] != '.' && rest[0] != ':';
  }
  if (IsAnyOf(word, {"class", "struct", "enum", "interface", "trait", "union", "type", "typedef",
                     "mod", "namespace", "record"})) {
    return rest[0] == ' ' && IsNameByte(rest[1]) &&
           (EndsWithAny(rest, {"{", ":"}) || (is_outermost && rest.back() != '.'));
  }
  if (IsAnyOf(word, {"const", "let", "var"}) && is_outermost) return IsNameByte(rest[1]);
  return IsSignature(text, is_outermost || is_member);
}

bool IsComment(absl::string_view line) {
  const absl::string_view text = Trim(line);
  return StartsWithAny(text, {"//", "/*", "* ", "*/", "# ", "#!", "\"\"\""}) || text == "*" ||
         text == "#";
}

bool IsImport(absl::string_view line) {
  return StartsWithAny(Trim(line), {"import ", "#include", "use ", "using "}) ||
         (absl::StartsWith(line, "from ") && absl::StrContains(line, " import "));
}

bool IsMarked(absl::string_view line) {
  if (StartsWithAny(line, {"<<<<<<< ", ">>>>>>> "})) return true;
  // A mark has three capitals in a row, so every third byte is enough to look at.
  for (size_t i = 2; i < line.size(); i += 3) {
    if (!IsUpper(line[i])) continue;
    size_t begin = i;
    while (begin > 0 && IsNameByte(line[begin - 1])) --begin;
    const absl::string_view word = FirstWord(line.substr(begin));
    if (word.size() >= 3 && IsUpper(word[1]) &&
        IsAnyOf(word, {"TODO", "FIXME", "XXX", "HACK", "BUG", "WARNING", "SECURITY", "IMPORTANT",
                       "DEPRECATED", "BREAKING"})) {
      return ContainsAny(line.substr(0, begin), {"//", "#", "*", "--"}) || Indent(line) == begin;
    }
    i = begin + word.size();
  }
  return false;
}

bool IsGeneratedPath(absl::string_view path) {
  return EndsWithAny(path, {".lock", "-lock.json", "-lock.yaml", ".lockfile", "shrinkwrap.json",
                            ".sum", ".min.js", ".min.css", ".map", ".snap", ".svg", ".pb.go",
                            ".pb.cc", ".pb.h", "_pb2.py", "_pb2_grpc.py", "_gen.go", ".golden"}) ||
         ContainsAny(path, {"vendor/", "node_modules/", "third_party/", "dist/", "generated"});
}

}  // namespace perch::formats
