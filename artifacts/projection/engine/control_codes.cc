#include "artifacts/projection/engine/control_codes.h"

#include <bit>
#include <cstdint>
#include <cstring>

namespace perch {
namespace {

constexpr uint64_t kEachByte = 0x0101010101010101;
// The first byte of U+0080 to U+00BF, whose first half is control characters.
constexpr uint8_t kC1Lead = 0xc2;

// Sets the top bit of the least significant byte that is under `limit`, and of none below it.
uint64_t BytesUnder(uint64_t word, uint8_t limit) {
  return (word - kEachByte * limit) & ~word & (kEachByte * 0x80);
}

uint64_t Suspects(uint64_t word) {
  return BytesUnder(word, ' ') | BytesUnder(word ^ (kEachByte * 0x7f), 1) |
         BytesUnder(word ^ (kEachByte * kC1Lead), 1);
}

bool IsControlAt(absl::string_view text, size_t at) {
  const auto byte = static_cast<uint8_t>(text[at]);
  if (byte == kC1Lead) return at + 1 < text.size() && static_cast<uint8_t>(text[at + 1]) < 0xa0;
  return (byte < ' ' && byte != '\t') || byte == 0x7f;
}

}  // namespace

size_t FindControlCode(absl::string_view text, size_t at) {
  for (; at < text.size(); ++at) {
    for (uint64_t word = 0; at + sizeof word < text.size(); at += sizeof word) {
      std::memcpy(&word, text.data() + at, sizeof word);
      if (const uint64_t suspects = Suspects(word); suspects != 0) {
        if (std::endian::native == std::endian::little) at += std::countr_zero(suspects) / 8;
        break;
      }
    }
    if (IsControlAt(text, at)) return at;
  }
  return text.size();
}

size_t ControlCodeLength(absl::string_view text) {
  if (text[0] != '\x1b') return static_cast<uint8_t>(text[0]) == kC1Lead ? 2 : 1;
  const auto within = [text](size_t at, char low, char high) {
    return at < text.size() && text[at] >= low && text[at] <= high;
  };
  size_t at = 1;
  if (within(at, '[', '[')) {
    for (++at; within(at, ' ', '?');) ++at;
    return within(at, '@', '~') ? at + 1 : at;
  }
  if (within(at, ']', '_') || within(at, 'P', 'P') || within(at, 'X', 'X')) {
    while (at < text.size() && text[at] != '\a' && text[at] != '\x1b' && text[at] != '\n') ++at;
    if (at == text.size() || text[at] == '\n') return 2;
    return text[at] == '\a' ? at + 1 : at;
  }
  while (within(at, ' ', '/')) ++at;
  return within(at, '0', '~') ? at + 1 : at;
}

}  // namespace perch
