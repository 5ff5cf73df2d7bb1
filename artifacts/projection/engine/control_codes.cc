#include "artifacts/projection/engine/control_codes.h"

#include <cstdint>

#include "artifacts/projection/bytes.h"
#include "base/text.h"

namespace perch {
namespace {

// The first byte of U+0080 to U+00BF, whose first half is control characters.
constexpr uint8_t kC1Lead = 0xc2;

inline bool IsControlAt(absl::string_view text, size_t at) {
  const auto byte = static_cast<uint8_t>(text[at]);
  if (byte == kC1Lead) return at + 1 < text.size() && static_cast<uint8_t>(text[at + 1]) < 0xa0;
  return (byte < ' ' && byte != '\t') || byte == 0x7f;
}

// Whether the NUL at `at` is one of many that alternate with single bytes.
bool IsWidePadding(absl::string_view text, size_t at) {
  constexpr int kLeast = 6;
  int count = 1;
  for (size_t i = at; count < kLeast && i >= 2 && text[i - 2] == '\0'; i -= 2) ++count;
  for (size_t i = at + 2; count < kLeast && i < text.size() && text[i] == '\0'; i += 2) ++count;
  const bool is_lone =
      (at == 0 || text[at - 1] != '\0') && (at + 1 == text.size() || text[at + 1] != '\0');
  return is_lone && count == kLeast;
}

}  // namespace

size_t FindControlCode(absl::string_view text, size_t at) {
  const auto suspect = [](auto c) {
    return ((c & ~0x1f) == 0) | (c == 0x7f) | (c == static_cast<int8_t>(kC1Lead));
  };
  while ((at = FindByte(text, at, suspect)) < text.size() && !IsControlAt(text, at)) ++at;
  return at;
}

size_t ControlCodeLength(absl::string_view text) {
  if (text[0] == '\x1b') return EscapeSequenceLength(text);
  return static_cast<uint8_t>(text[0]) == kC1Lead ? 2 : 1;
}

bool PartsText(absl::string_view text, size_t at) {
  if (text[at] == '\0') return !IsWidePadding(text, at);
  return text[at] == '\r' || (text[at] == '\b' && at > 0 && text[at - 1] == '\b');
}

Overstrike OverstrikeAt(absl::string_view text, size_t plain, size_t at) {
  if (text[at] != '\b' || at <= plain || at + 1 == text.size() || IsControlAt(text, at + 1)) {
    return {};
  }
  if (text[at + 1] == '_' && text[at - 1] != '_') return {at, at + 2};
  size_t begin = at - 1;
  while (begin > plain && (text[begin] & 0xc0) == 0x80) --begin;
  return {begin, at + 1};
}

}  // namespace perch
