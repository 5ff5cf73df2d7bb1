// The words that say what kind of line a log line is. They belong to no project.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace perch::ranker {

// Something that a line holds or is.
enum Trait : uint8_t {
  // Classes of words.
  kErrorWord,
  kErrWord,
  kFailWord,
  kFatalWord,
  kExceptionWord,
  kCrossSign,
  kInabilityWord,
  kDefectWord,
  kTimeoutWord,
  kNegationWord,
  kExpectationWord,
  kAssertWord,
  kFoundWord,
  kWarningWord,
  kSuccessWord,
  kSkipWord,
  kTestWord,
  kExitWord,
  kProgressWord,
  kInstallWord,
  kChatterWord,
  kAdviceWord,
  kSummaryWord,
  kTimeWord,
  kFrameWord,
  kLineWord,
  kDiffWord,
  kLibraryWord,
  kBuildWord,
  kWebWord,
  kProseWord,
  kCleanupWord,
  // How an error word is used: "error:", "FAILED", "TypeError", "3 failed", "0 errors", "error.c".
  kLabelledError,
  kShoutedError,
  kTypedError,
  kCountedError,
  kZeroErrors,
  kErrorInName,
  // It is capitalised, or is among the line's first words.
  kProminentError,
  // The line as a whole.
  kNumberedItem,
  kRule,
  kLocation,
  kRed,
  kGreen,
  kYellow,
  kCommand,
  kStepFailed,
  kStepPassed,
  kJobEnd,
  kAfterBlank,
  kBeforeBlank,
  kUnindented,
  // It has an error word, and is the first or last line of its shape.
  kNovelError,
  // No other line has its shape.
  kUnique,
  kTraitCount,
};

using Traits = uint64_t;
static_assert(kTraitCount <= 64);

template <typename... Each>
constexpr Traits AnyOf(Each... traits) {
  return ((Traits{1} << traits) | ...);
}

inline constexpr Traits kErrorWords =
    AnyOf(kErrorWord, kErrWord, kFailWord, kFatalWord, kExceptionWord, kCrossSign, kTypedError);
inline constexpr Traits kStrongErrors =
    AnyOf(kLabelledError, kShoutedError, kTypedError, kCrossSign, kFatalWord);
inline constexpr Traits kTroubleWords = AnyOf(kInabilityWord, kDefectWord, kTimeoutWord);
inline constexpr Traits kStepBoundaries = AnyOf(kCommand, kStepFailed, kStepPassed, kJobEnd);

// The top `bits` of a hash of `key`.
constexpr uint32_t HashBits(uint64_t key, int bits) {
  return (key * 0x9e3779b97f4a7c15) >> (64 - bits);
}

class Vocabulary {
 public:
  static const Vocabulary& Get();

  // `key` is a word's first eight bytes in lower case, the first one lowest, padded with zeros.
  Traits Find(uint64_t key) const {
    const Word& word = words_[slots_[Slot(key)]];
    return word.traits & -Traits{word.key == key};
  }

 private:
  static constexpr int kSlotBits = 14;
  struct Word {
    uint64_t key;
    Traits traits;
  };

  Vocabulary();
  uint32_t Slot(uint64_t key) const { return (key * multiplier_) >> (64 - kSlotBits); }
  // False if two words need one slot.
  bool FillSlots();

  std::vector<Word> words_;
  // Indexes into `words_`.
  std::array<uint16_t, 1 << kSlotBits> slots_{};
  uint64_t multiplier_ = 0x9e3779b97f4a7c15;
};

}  // namespace perch::ranker
