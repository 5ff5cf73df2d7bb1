// Splits the start of a line into words, with no branch for each byte.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "absl/strings/string_view.h"
#include "artifacts/projection/bytes.h"

namespace perch::ranker {

// A run of ASCII letters and digits, a letter first. Eight bytes on each side of it can be read.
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
    CopyShort(line.substr(0, size), text);
    std::memset(text + size, 0, kStretch);

    ByteBlock seen{};
    for (size_t base = 0; base < size;) {
      uint64_t in_word = 0;
      uint64_t digits = 0;
#pragma GCC unroll 4
      for (size_t at = 0; at < kStretch; at += sizeof(ByteBlock)) {
        const ByteBlock block = LoadBlock(text + base + at);
        digits |= BitsOf(DigitsIn(block)) << at;
        in_word |= BitsOf(LettersIn(block)) << at;
        seen |= block;
      }
      in_word |= digits;
      // A word that may go on is left to the next stretch, unless it fills this one.
      const size_t left = std::countl_one(in_word) % kStretch;
      in_word &= ~uint64_t{0} >> left;
      for (uint64_t firsts = in_word & ~(in_word << 1) & ~digits; firsts != 0;
           firsts &= firsts - 1) {
        const size_t at = std::countr_zero(firsts);
        const size_t length = std::countr_one(in_word >> at);
        // The carry runs through the word, and clears it.
        const uint64_t own = in_word & ~(in_word + (firsts & -firsts));
        const char* const begin = text + base + at;
        visit(Word{begin, length, (LoadEight(begin) | kLowerCase) & kKeyMasks[length],
                   (digits & own) != 0});
      }
      base += kStretch - left;
    }
    return BitsOf(seen) == 0;
  }

 private:
  static constexpr size_t kMargin = 16;
  // So many bytes are classified at a time, with a bit for each.
  static constexpr size_t kStretch = 64;
  static constexpr uint64_t kLowerCase = 0x2020202020202020;
  // By a word's length.
  static constexpr std::array<uint64_t, kStretch + 1> kKeyMasks = [] {
    std::array<uint64_t, kStretch + 1> masks{};
    for (size_t i = 1; i < masks.size(); ++i) masks[i] = masks[i - 1] << 8 | 0xff;
    return masks;
  }();

  std::array<char, kMargin + kMaxBytes + kStretch> text_{};
};

}  // namespace perch::ranker
