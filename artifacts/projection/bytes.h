// Classes of ASCII bytes, and tests of sixteen bytes at once.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "absl/strings/string_view.h"

namespace perch {

static_assert(std::endian::native == std::endian::little);

// Unlike Abseil's, these inline to a comparison, with no table.
inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }
inline bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
inline bool IsLetter(char c) { return IsUpper(c) || (c >= 'a' && c <= 'z'); }

// Operators apply to each byte, and a comparison gives -1 or 0. Bytes beyond ASCII are negative.
using ByteBlock = int8_t __attribute__((vector_size(16)));

inline ByteBlock LoadBlock(const char* bytes) {
  ByteBlock block;
  std::memcpy(&block, bytes, sizeof block);
  return block;
}

inline uint64_t LoadEight(const void* bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// As memcpy, whose call costs more than copying a line does.
inline void CopyShort(absl::string_view text, char* to) {
  constexpr size_t kBlock = sizeof(ByteBlock);
  if (text.size() < kBlock) {
    std::memcpy(to, text.data(), text.size());
    return;
  }
  const size_t last = text.size() - kBlock;
  for (size_t at = 0; at < last; at += kBlock) std::memcpy(to + at, text.data() + at, kBlock);
  std::memcpy(to + last, text.data() + last, kBlock);
}

inline ByteBlock DigitsIn(ByteBlock block) { return (block >= '0') & (block <= '9'); }
inline ByteBlock CapitalsIn(ByteBlock block) { return (block >= 'A') & (block <= 'Z'); }
inline ByteBlock LettersIn(ByteBlock block) { return CapitalsIn(block & ~0x20); }

// A bit for each negative byte, the first one lowest.
inline uint64_t BitsOf(ByteBlock block) {
#ifdef __SSE2__
  return static_cast<uint32_t>(_mm_movemask_epi8(std::bit_cast<__m128i>(block)));
#else
  uint64_t halves[2];
  std::memcpy(halves, &block, sizeof halves);
  const auto pack = [](uint64_t half) {
    return (half & 0x8080808080808080) * 0x2040810204081 >> 56;
  };
  return pack(halves[0]) | pack(halves[1]) << 8;
#endif
}

// The position of the first byte from `at` on that passes `test`, or `text.size()`. `test` compares
// a ByteBlock and an int8_t alike.
template <typename Test>
size_t FindByte(absl::string_view text, size_t at, Test test) {
  for (; at + sizeof(ByteBlock) <= text.size(); at += sizeof(ByteBlock)) {
    const uint64_t bits = BitsOf(test(LoadBlock(text.data() + at)));
    if (bits != 0) return at + std::countr_zero(bits);
  }
  for (; at < text.size(); ++at) {
    if (test(static_cast<int8_t>(text[at]))) return at;
  }
  return text.size();
}

}  // namespace perch
