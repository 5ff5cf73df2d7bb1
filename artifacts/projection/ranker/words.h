// Splits the start of a line into words, with no branch for each byte.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "absl/strings/string_view.h"

namespace perch::ranker {

static_assert(std::endian::native == std::endian::little);

inline uint64_t LoadEight(const void* bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// A run of ASCII letters and digits. Eight bytes on each side of it can be read.
struct Word {
  const char* begin;
  size_t size;
  // See Vocabulary::Find.
  uint64_t key;
  bool has_digit;
};

class WordSplitter {
 public:
  static constexpr size_t kMaxBytes = 512;

  // Calls `visit` for each word in the first kMaxBytes of `line`. Returns whether they are ASCII.
  template <typename Visit>
  bool Split(absl::string_view line, Visit visit) {
    const size_t size = std::min(line.size(), kMaxBytes);
    char* const text = text_.data() + kMargin;
    std::memcpy(text, line.data(), size);
    std::memset(text + size, 0, kMargin);

    uint64_t seen = 0;
    const size_t groups = (size + 7) / 8;
    for (size_t i = 0; i < groups; ++i) {
      const uint64_t bytes = LoadEight(text + 8 * i);
      const uint64_t digits = InRange(bytes, '0', '9');
      word_bits_[i] = Pack(InRange(bytes | kLowerCase, 'a', 'z') | digits);
      digit_bits_[i] = Pack(digits);
      seen |= bytes;
    }
    std::memset(&word_bits_[groups], 0, 8);

    uint64_t carry = 0;
    for (size_t base = 0; base < size; base += 64) {
      const uint64_t bits = LoadEight(&word_bits_[base / 8]);
      for (uint64_t starts = bits & ~(bits << 1 | carry); starts != 0; starts &= starts - 1) {
        const size_t at = base + std::countr_zero(starts);
        const size_t length = std::countr_one(BitsFrom(word_bits_, at));
        const uint64_t kept = ~uint64_t{0} >> (64 - 8 * std::min<size_t>(length, 8));
        visit(Word{text + at, length, (LoadEight(text + at) | kLowerCase) & kept,
                   (BitsFrom(digit_bits_, at) & ((uint64_t{1} << length) - 1)) != 0});
      }
      carry = bits >> 63;
    }
    return (seen & kTopBits) == 0;
  }

 private:
  static constexpr size_t kMargin = 16;
  static constexpr uint64_t kOnes = 0x0101010101010101;
  static constexpr uint64_t kTopBits = 0x80 * kOnes;
  static constexpr uint64_t kLowerCase = 0x20 * kOnes;
  // One bit for each byte of the line.
  using Bits = std::array<uint8_t, kMaxBytes / 8 + 8>;

  // Sets the top bit of each byte that is in the range.
  static uint64_t InRange(uint64_t bytes, char low, char high) {
    const uint64_t seven = bytes & ~kTopBits;
    return (seven + (0x80 - low) * kOnes) & ~(seven + (0x7f - high) * kOnes) & ~bytes & kTopBits;
  }
  static uint8_t Pack(uint64_t top_bits) { return (top_bits * 0x0002040810204081) >> 56; }
  // The 56 bits from `at`, so a longer word is cut there.
  static uint64_t BitsFrom(const Bits& bits, size_t at) {
    return (LoadEight(&bits[at / 8]) >> (at % 8)) & (~uint64_t{0} >> 8);
  }

  std::array<char, kMaxBytes + 2 * kMargin> text_{};
  Bits word_bits_{};
  Bits digit_bits_{};
};

}  // namespace perch::ranker
