// Finds the texts that are unlike the others, by their words.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch::formats {

// Whether `text` has a word that reports trouble, such as "failed" or "denied".
bool SoundsAlarming(absl::string_view text);

// Compares each text with the others of its group. Call Add for a batch of texts, then Judge. Word
// counts carry over to later batches, in a table of fixed size.
class Novelty {
 public:
  struct Verdict {
    // Near 1 for one of a few texts with rare words in a repetitive group. Near 0 for a text like
    // the others, and in a group where every text is different.
    float standout = 0;
    // How many earlier texts were the same but for their numbers, up to 255.
    uint8_t repeats = 0;
    bool alarming = false;
  };

  // Groups are numbered from 0, and there are few.
  void Add(absl::string_view text, uint32_t group = 0);
  // One verdict for each Add since the last call.
  std::vector<Verdict> Judge();

  // The position in `text` of its first word that is rare in the group, or else 0.
  size_t FindRareWord(absl::string_view text, uint32_t group) const;

 private:
  static constexpr int kSlotBits = 18;
  static constexpr size_t kLevels = 32;

  struct Text {
    uint32_t words_end;
    uint32_t group;
  };

  static uint32_t Slot(uint32_t hash, uint32_t group);
  void CountRare(uint32_t slot);

  std::vector<uint8_t> word_counts_ = std::vector<uint8_t>(1 << kSlotBits);
  std::vector<uint8_t> text_counts_ = std::vector<uint8_t>(1 << kSlotBits);
  // For each group, how many texts had each level of rarity.
  std::vector<std::array<uint32_t, kLevels>> levels_;

  // The batch. It holds only the slots of words that could still turn out rare.
  std::vector<uint32_t> words_;
  std::vector<Text> texts_;
  std::vector<Verdict> verdicts_;
};

}  // namespace perch::formats
