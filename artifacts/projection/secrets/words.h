// Classes of bytes and words, for the search for credentials.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace perch::secrets {

using Words = std::initializer_list<absl::string_view>;

inline bool IsAmong(char byte, absl::string_view bytes) {
  return std::ranges::find(bytes, byte) != bytes.end();
}
inline bool IsBlank(char byte) { return byte == ' ' || byte == '\t'; }
inline bool IsQuote(char byte) { return byte == '"' || byte == '\''; }
inline bool IsKeyByte(char byte) { return absl::ascii_isalnum(byte) || byte == '_' || byte == '-'; }
inline bool IsDottedKeyByte(char byte) { return IsKeyByte(byte) || byte == '.'; }
inline bool IsBase64Byte(char byte) { return absl::ascii_isalnum(byte) || IsAmong(byte, "+/="); }
inline bool IsTokenByte(char byte) { return IsDottedKeyByte(byte) || IsAmong(byte, "+/=~:%"); }

template <typename Predicate>
size_t Skip(absl::string_view text, size_t at, Predicate matches) {
  while (at < text.size() && matches(text[at])) ++at;
  return at;
}

inline bool HasDigit(absl::string_view text) {
  return std::ranges::any_of(text, absl::ascii_isdigit);
}

inline bool EndsWithAny(absl::string_view text, Words endings) {
  return std::ranges::any_of(
      endings, [text](auto ending) { return absl::EndsWithIgnoreCase(text, ending); });
}

inline bool IsAnyOf(absl::string_view text, Words words) {
  return std::ranges::any_of(words,
                             [text](auto word) { return absl::EqualsIgnoreCase(text, word); });
}

// How often a digit meets a letter, or a capital follows a small letter. Generated text has many.
inline size_t CountChanges(absl::string_view text) {
  size_t changes = 0;
  for (size_t i = 1; i < text.size(); ++i) {
    const char a = text[i - 1];
    const char b = text[i];
    changes += (absl::ascii_isalpha(a) && absl::ascii_isdigit(b)) ||
               (absl::ascii_isdigit(a) && absl::ascii_isalpha(b)) ||
               (absl::ascii_islower(a) && absl::ascii_isupper(b));
  }
  return changes;
}

}  // namespace perch::secrets
