#include "artifacts/projection/formats/novelty.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "artifacts/projection/formats/lines.h"

namespace perch::formats {
namespace {

// By a word's count. Beyond the last it is common.
constexpr std::array<uint8_t, 6> kRarity = {0, 4, 3, 2, 1, 1};

enum ByteClass : uint8_t { kMark = 0, kLetter = 1, kDigit = 2, kSpace = 4, kWide = 8 };

constexpr std::array<uint8_t, 256> kClasses = [] {
  std::array<uint8_t, 256> classes{};
  for (int c = 0; c < 256; ++c) {
    if (c >= 0x80) classes[c] = kWide;
    if (c <= ' ') classes[c] = kSpace;
    if (c >= '0' && c <= '9') classes[c] = kDigit;
    if ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') classes[c] = kLetter;
  }
  return classes;
}();

constexpr uint32_t Extend(uint32_t hash, char c) {
  return hash * 33 + static_cast<uint8_t>(c | 0x20);
}

// The hashes of alarming words, each at its own remainder or the next free place.
constexpr std::array<uint32_t, 1024> kAlarms = [] {
  std::array<uint32_t, 1024> table{};
  for (const char* word :
       {"abort",     "aborted",    "backoff",     "blocked",     "blocker",      "breaking",
        "broken",    "cannot",     "conflict",    "corrupt",     "corrupted",    "crash",
        "crashed",   "critical",   "deadlock",    "degraded",    "denied",       "err",
        "error",     "errored",    "evicted",     "exceeded",    "exception",    "expired",
        "fail",      "failed",     "failing",     "fails",       "failure",      "fatal",
        "forbidden", "invalid",    "killed",      "leak",        "missing",      "oomkilled",
        "panic",     "refused",    "regression",  "rejected",    "revert",       "timed",
        "timeout",   "traceback",  "unable",      "unavailable", "unauthorized", "unhealthy",
        "unsafe",    "vulnerable", "unreachable", "warn",        "warning",      "vulnerability"}) {
    uint32_t hash = 0;
    for (; *word != '\0'; ++word) hash = Extend(hash, *word);
    size_t place = hash % table.size();
    while (table[place] != 0) place = (place + 1) % table.size();
    table[place] = hash;
  }
  return table;
}();

bool IsAlarm(uint32_t hash, absl::string_view word) {
  if (word.size() > 7 && IsUpper(word[0]) && EndsWithAny(word, {"Error", "Exception"})) return true;
  for (size_t i = hash % kAlarms.size(); kAlarms[i] != 0; i = (i + 1) % kAlarms.size()) {
    if (kAlarms[i] == hash) return true;
  }
  return false;
}

// Calls `visit(hash, word)` for each word, and returns a hash of the punctuation. Words with a
// digit are skipped, as are those that could be hexadecimal. A character beyond ASCII is a word,
// since Chinese and Japanese have no spaces.
template <typename Visit>
uint32_t ForEachWord(absl::string_view text, Visit visit) {
  const auto class_at = [&](size_t i) { return kClasses[static_cast<uint8_t>(text[i])]; };
  uint32_t punctuation = 1;
  for (size_t i = 0; i < text.size();) {
    const size_t begin = i;
    uint8_t classes = class_at(i);
    uint32_t hash = Extend(0, text[i++]);
    if ((classes & (kLetter | kDigit)) != 0) {
      for (; i < text.size() && (class_at(i) & (kLetter | kDigit)) != 0; ++i) {
        classes |= class_at(i);
        hash = Extend(hash, text[i]);
      }
      if (classes != kLetter) continue;
      const absl::string_view word(text.data() + begin, i - begin);
      if (CountLeading(word, [](char c) { return c >= 'a' && c <= 'f'; }) < word.size()) {
        visit(hash, word);
      }
    } else if (classes == kWide) {
      while (i < text.size() && (text[i] & 0xc0) == 0x80) hash = hash * 257 + text[i++];
      visit(hash, text.substr(begin, i - begin));
    } else if (classes == kMark) {
      punctuation = punctuation * 31 + text[begin];
      // The letter of an escape such as \n is no part of the next word.
      if (text[begin] == '\\' && i < text.size() && class_at(i) == kLetter) ++i;
    }
  }
  return punctuation;
}

}  // namespace

bool SoundsAlarming(absl::string_view text) {
  bool alarming = false;
  ForEachWord(text,
              [&](uint32_t hash, absl::string_view word) { alarming |= IsAlarm(hash, word); });
  return alarming;
}

uint32_t Novelty::Slot(uint32_t hash, uint32_t group) {
  return (hash + group * 0x632be5abU) * 0x9e3779b1U >> (32 - kSlotBits);
}

void Novelty::CountRare(uint32_t slot) {
  ++word_counts_[slot];
  words_.push_back(slot);
}

void Novelty::Add(absl::string_view text, uint32_t group) {
  const uint8_t* const counts = word_counts_.data();
  const auto count = [&](uint32_t hash) {
    const uint32_t slot = Slot(hash, group);
    if (counts[slot] < kRarity.size()) [[unlikely]]
      CountRare(slot);
  };
  bool alarming = false;
  uint32_t wording = 0;
  const uint32_t punctuation = ForEachWord(text, [&](uint32_t hash, absl::string_view word) {
    count(hash);
    alarming |= IsAlarm(hash, word);
    wording = wording * 0x01000193 + hash;
  });
  count(punctuation);
  uint8_t& repeats = text_counts_[Slot(wording ^ punctuation, group)];
  verdicts_.push_back({.repeats = repeats, .alarming = alarming});
  if (repeats < UINT8_MAX) ++repeats;
  texts_.push_back({static_cast<uint32_t>(words_.size()), group});
  if (group >= levels_.size()) levels_.resize(group + 1);
}

std::vector<Novelty::Verdict> Novelty::Judge() {
  std::vector<uint8_t> level_of(texts_.size());
  size_t word = 0;
  for (size_t i = 0; i < texts_.size(); ++i) {
    size_t rarity = 0;
    for (; word < texts_[i].words_end; ++word) {
      const uint8_t count = word_counts_[words_[word]];
      if (count < kRarity.size()) rarity += kRarity[count];
    }
    level_of[i] = std::min(rarity, kLevels - 1);
    ++levels_[texts_[i].group][level_of[i]];
  }
  for (size_t i = 0; i < texts_.size(); ++i) {
    const size_t level = level_of[i];
    if (level == 0) continue;
    // Rivals are the texts that are at least half as unusual.
    const auto& levels = levels_[texts_[i].group];
    const auto half = levels.begin() + level / 2 + 1;
    const size_t rivals = std::accumulate(half, levels.end(), size_t{0});
    const size_t others = std::accumulate(levels.begin(), half, size_t{0});
    const float contrast = static_cast<float>(others) / static_cast<float>(others + 4 * rivals);
    verdicts_[i].standout = (1 - Fading(level, 3)) * Fading(rivals - 1, 12) * contrast * contrast;
  }
  words_.clear();
  texts_.clear();
  return std::exchange(verdicts_, {});
}

size_t Novelty::FindRareWord(absl::string_view text, uint32_t group) const {
  size_t found = text.size();
  ForEachWord(text, [&](uint32_t hash, absl::string_view word) {
    if (word_counts_[Slot(hash, group)] <= 2)
      found = std::min<size_t>(found, word.data() - text.data());
  });
  return found == text.size() ? 0 : found;
}

}  // namespace perch::formats
