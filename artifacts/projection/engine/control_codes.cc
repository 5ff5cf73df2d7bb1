#include "artifacts/projection/engine/control_codes.h"

#include <cstdint>

#include "artifacts/projection/bytes.h"
#include "base/text.h"

namespace perch {
namespace {

// The first byte of U+0080 to U+00BF, whose first half is control characters.
constexpr uint8_t kC1Lead = 0xc2;

bool IsControlAt(absl::string_view text, size_t at) {
  const auto byte = static_cast<uint8_t>(text[at]);
  if (byte == kC1Lead) return at + 1 < text.size() && static_cast<uint8_t>(text[at + 1]) < 0xa0;
  return (byte < ' ' && byte != '\t') || byte == 0x7f;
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

}  // namespace perch
