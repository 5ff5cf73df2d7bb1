#include "artifacts/projection/reports/syntax.h"

#include <cstring>

namespace perch::reports {
namespace {

constexpr uint64_t kMultiplier = 0x9e3779b97f4a7c15;

// The position just after the quotation that starts at `at`, or `at` if none does.
size_t SkipQuotation(absl::string_view text, size_t at) {
  size_t close = absl::string_view::npos;
  const char c = text[at];
  if (c == '"' || (c == '\'' && (at == 0 || !IsLetter(text[at - 1])))) {
    close = text.find(c, at + 1);
  } else if (c == '`') {
    close = text.find_first_of("`'", at + 1);
  } else if (Starts(text.substr(at), "‘")) {
    close = text.find("’", at);
  }
  return close == absl::string_view::npos ? at : close + 1;
}

}  // namespace

bool Has(absl::string_view text, absl::string_view part) {
  const std::string_view start(text.data(), std::min(text.size(), kScanBytes));
  return start.find(part.data(), 0, part.size()) != std::string_view::npos;
}

bool HasWord(absl::string_view text) {
  text = text.substr(0, kScanBytes);
  for (size_t i = 1; i < text.size(); ++i) {
    if (IsLetter(text[i]) && IsLetter(text[i - 1])) return true;
  }
  return false;
}

std::optional<Located> ParseLocated(absl::string_view text) {
  const size_t limit = std::min(text.size(), kScanBytes);
  size_t end = limit > 3 && text[1] == ':' && (text[2] == '\\' || text[2] == '/') ? 2 : 0;
  end = FindByte(text.substr(0, limit), end,
                 [](auto c) { return (c == ':') | (c == '(') | (c == ' '); });
  if (end == 0 || end + 2 >= limit || text[end] == ' ') return std::nullopt;

  absl::string_view rest = text.substr(end + 1);
  const bool bracketed = text[end] == '(' || rest[0] == '[';
  if (rest[0] == '[') rest.remove_prefix(1);
  if (!IsDigit(rest[0])) return std::nullopt;
  Located located{.path = text.substr(0, end), .has_column = false, .message = {}};
  // A time of day has the same shape.
  if (IsDigit(located.path.back()) || !HasWord(located.path)) {
    if (located.path.size() < 3 || located.path[end - 2] != '.') return std::nullopt;
  }
  rest = SkipDigits(rest);
  while (rest.size() > 1 && IsDigit(rest[1]) && std::strchr(":,.-", rest[0]) != nullptr) {
    located.has_column = true;
    rest = SkipDigits(rest.substr(1));
  }
  if (bracketed) {
    if (!StartsAny(rest, "):", ") :", "]")) return std::nullopt;
    rest = SkipBlanks(rest.substr(1));
  } else if (!rest.empty() && rest[0] != ':' && rest[0] != ' ') {
    return std::nullopt;
  }
  if (Starts(rest, ":")) rest.remove_prefix(1);
  if (Starts(rest, " - ")) rest.remove_prefix(3);
  located.message = SkipBlanks(rest);
  return located;
}

bool IsLibraryCode(absl::string_view text) {
  absl::string_view name = text;
  if (Starts(name, "at ")) name.remove_prefix(3);
  if (StartsAny(name, "java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.", "junit.",
                "org.junit.", "org.testng.", "org.gradle.", "org.apache.", "org.springframework.",
                "org.hamcrest.", "org.assertj.", "org.mockito.", "org.codehaus.", "System.",
                "Microsoft.", "Xunit.", "NUnit.", "node:")) {
    return true;
  }
  // The path is at the end of a frame, which may be long.
  text.remove_prefix(text.size() - std::min<size_t>(text.size(), 200));
  if (EndsAny(text, "(<anonymous>)", "(Native Method)", "(native)")) return true;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c != '/' && c != '\\' && c != '(' && c != '<') continue;
    const absl::string_view rest = text.substr(i + 1);
    if (c == '/' &&
        StartsAny(rest, "usr/include/", "usr/lib", "usr/local/lib", "usr/local/include",
                  "include/c++/", "lib/python", "lib/ruby", "lib/x86_64", "lib/aarch64",
                  "go/src/runtime", "src/runtime/", "src/testing/", "pkg/mod/", "rustc/",
                  "libsanitizer/", "compiler-rt/", "sysdeps/", "csu/", "nptl/")) {
      return true;
    }
    if (StartsAny(rest, "node_modules", "site-packages", "dist-packages", "node:", "frozen ",
                  "gems/", "vendor/", ".cargo/", ".rustup/", "Program Files")) {
      return true;
    }
  }
  return StartsAny(text, "node_modules", "vendor/");
}

uint64_t FamilyOf(absl::string_view message) {
  constexpr int kWords = 5;
  message = message.substr(0, 120);
  uint64_t hash = 0;
  int words = 0;
  bool in_word = false;
  for (size_t i = 0; i < message.size() && words < kWords;) {
    const char c = message[i];
    if (IsLetter(c) || (static_cast<signed char>(c) < 0 && !Starts(message.substr(i), "‘"))) {
      hash = (hash + static_cast<unsigned char>(c)) * kMultiplier;
      in_word = true;
      ++i;
      continue;
    }
    if (c == ' ' && in_word) {
      ++words;
      in_word = false;
    }
    i = std::max(i + 1, SkipQuotation(message, i));
  }
  return hash;
}

uint64_t FamilyOfTest(absl::string_view name) {
  name = name.substr(0, kScanBytes);
  size_t end = 1;
  while (end < name.size() && name[end] != '[' && (name[end - 1] != '/' || !IsDigit(name[end]))) {
    ++end;
  }
  return IdentityOf(name.substr(0, end));
}

uint64_t IdentityOf(absl::string_view text) {
  text = text.substr(0, kScanBytes);
  uint64_t hash = text.size();
  for (; text.size() >= sizeof(uint64_t); text.remove_prefix(sizeof(uint64_t))) {
    uint64_t word = 0;
    std::memcpy(&word, text.data(), sizeof(word));
    hash = (hash ^ word ^ (hash >> 29)) * kMultiplier;
  }
  for (const char c : text) hash = (hash + static_cast<unsigned char>(c)) * kMultiplier;
  return hash;
}

}  // namespace perch::reports
