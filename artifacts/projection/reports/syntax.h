// Pieces of syntax that many tools share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "artifacts/projection/bytes.h"

namespace perch::reports {

// What marks a line is near its start. Looking no further bounds the cost of a huge line.
inline constexpr size_t kScanBytes = 400;

// These take literals, so that each comparison compiles to an instruction or two.
template <size_t N>
[[gnu::always_inline]] inline bool Starts(absl::string_view text, const char (&prefix)[N]) {
  return text.size() >= N - 1 && text[0] == prefix[0] &&
         __builtin_memcmp(text.data(), prefix, N - 1) == 0;
}
template <size_t N>
[[gnu::always_inline]] inline bool Ends(absl::string_view text, const char (&suffix)[N]) {
  return text.size() >= N - 1 && Starts({text.data() + text.size() - (N - 1), N - 1}, suffix);
}
template <typename... Literals>
[[gnu::always_inline]] inline bool StartsAny(absl::string_view text, const Literals&... prefixes) {
  return (Starts(text, prefixes) || ...);
}
template <typename... Literals>
[[gnu::always_inline]] inline bool EndsAny(absl::string_view text, const Literals&... suffixes) {
  return (Ends(text, suffixes) || ...);
}

// Whether `part` is in the first kScanBytes of `text`.
bool Has(absl::string_view text, absl::string_view part);
template <typename... Literals>
bool HasAny(absl::string_view text, const Literals&... parts) {
  return (Has(text, {parts, sizeof(parts) - 1}) || ...);
}

inline absl::string_view SkipDigits(absl::string_view text) {
  while (!text.empty() && IsDigit(text[0])) text.remove_prefix(1);
  return text;
}
inline absl::string_view SkipBlanks(absl::string_view text) {
  while (!text.empty() && (text[0] == ' ' || text[0] == '\t')) text.remove_prefix(1);
  return text;
}

// What follows a leading number, or nothing if `text` starts with none.
inline absl::string_view AfterNumber(absl::string_view text) {
  return !text.empty() && IsDigit(text[0]) ? SkipDigits(text) : absl::string_view();
}

// Whether `text` has a word, unlike a rule or a row of carets.
bool HasWord(absl::string_view text);

// A line that starts with a place in a file: "a.c:1:2: ", "a.ts:1:2 - ", "a.cs(1,2): " or
// "A.java:[1,2] ".
struct Located {
  absl::string_view path;
  bool has_column = false;
  absl::string_view message;
};
std::optional<Located> ParseLocated(absl::string_view text);

// Whether a path or a stack frame is in a runtime, a test framework or an installed dependency.
bool IsLibraryCode(absl::string_view text);

// Equal for messages that start with the same words, numbers and quoted names aside.
uint64_t FamilyOf(absl::string_view message);

// Equal for the cases of one parametrised test: "name[case]" or "Name/1".
uint64_t FamilyOfTest(absl::string_view name);

// Equal for equal texts, on every run.
uint64_t IdentityOf(absl::string_view text);

}  // namespace perch::reports
