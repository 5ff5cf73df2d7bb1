#include "artifacts/projection/ranker/features.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "absl/strings/ascii.h"
#include "artifacts/projection/ranker/alarm.h"
#include "artifacts/projection/ranker/words.h"

namespace perch::ranker {
namespace {

constexpr uint64_t kFar = 1 << 20;

// The kinds of line against which others are placed.
constexpr std::array kLandmarks = {
    kStrongErrors,
    AnyOf(kNovelError),
    AnyOf(kFailWord, kCrossSign),
    kTroubleWords,
    AnyOf(kExpectationWord, kAssertWord),
    AnyOf(kRed),
    AnyOf(kLocation),
    AnyOf(kSuccessWord, kGreen),
    AnyOf(kProgressWord, kInstallWord),
    AnyOf(kWarningWord),
    AnyOf(kCountedError),
    AnyOf(kUnique),
    AnyOf(kAfterBlank),
};

// Exact up to 8, and then four steps for each doubling.
uint8_t LogScale(uint64_t count) {
  count = std::min(count, kFar);
  if (count < 8) return count;
  const int shift = std::bit_width(count) - 3;
  return 4 * shift + (count >> shift);
}

uint8_t Share(uint64_t part, uint64_t whole) { return whole == 0 ? 0 : 32 * part / whole; }

// For each 64 entries and each trait, a bit for each of those entries.
using TraitBits = std::vector<std::array<uint64_t, 64>>;

TraitBits BitsByTrait(const Scan& scan) {
  TraitBits blocks(scan.entries.size() / 64 + 1);
  for (size_t i = 0; i < scan.entries.size(); ++i) blocks[i / 64][i % 64] = scan.entries[i].traits;
  // Transposes each square of bits, by swapping the corners of ever smaller squares.
  for (auto& rows : blocks) {
    uint64_t mask = UINT32_MAX;
    for (size_t half = 32; half > 0; half /= 2, mask ^= mask << half) {
      for (size_t row = 0; row < 64; row = (row + half + 1) & ~half) {
        const uint64_t difference = (rows[row] >> half ^ rows[row + half]) & mask;
        rows[row] ^= difference << half;
        rows[row + half] ^= difference;
      }
    }
  }
  return blocks;
}

// The entries that have a trait, counted and found in constant time.
class Landmark {
 public:
  Landmark(const TraitBits& all, Traits traits) : bits_(all.size()), counts_(all.size()) {
    size_t total = 0;
    for (size_t block = 0; block < all.size(); ++block) {
      for (Traits rest = traits; rest != 0; rest &= rest - 1) {
        bits_[block] |= all[block][std::countr_zero(rest)];
      }
      counts_[block] = std::exchange(total, total + std::popcount(bits_[block]));
    }
    positions_.resize(total);
    auto next = positions_.begin();
    for (size_t block = 0; block < all.size(); ++block) {
      for (uint64_t bits = bits_[block]; bits != 0; bits &= bits - 1) {
        *next++ = 64 * block + std::countr_zero(bits);
      }
    }
  }

  size_t total() const { return positions_.size(); }
  size_t position(size_t rank) const { return positions_[rank]; }
  // How many are before entry `at`.
  size_t Rank(size_t at) const {
    return counts_[at / 64] + std::popcount(bits_[at / 64] & ((uint64_t{1} << (at % 64)) - 1));
  }
  // From `at` back to the last of the first `rank`, or on to the one after them.
  uint64_t Back(size_t at, size_t rank) const {
    return rank == 0 ? kFar : at - positions_[rank - 1];
  }
  uint64_t Ahead(size_t at, size_t rank) const {
    return rank == total() ? kFar : positions_[rank] - at;
  }

 private:
  std::vector<uint64_t> bits_;
  std::vector<uint32_t> counts_;
  std::vector<uint32_t> positions_;
};

class Describer {
 public:
  Describer(const Window& window, const Scan& scan, const std::vector<uint32_t>& candidates)
      : window_(window),
        scan_(scan),
        size_(scan.entries.size()),
        trait_bits_(BitsByTrait(scan)),
        boundaries_(trait_bits_, kStepBoundaries),
        failed_steps_(trait_bits_, AnyOf(kStepFailed)),
        unindented_(trait_bits_, AnyOf(kUnindented)),
        paragraphs_(trait_bits_, AnyOf(kAfterBlank)),
        alarms_(MeasureAlarms(scan, candidates)) {
    for (const Traits traits : kLandmarks) landmarks_.emplace_back(trait_bits_, traits);
    for (const uint32_t at : candidates) {
      if (!scan.entries[at].has(kStrongErrors | AnyOf(kFailWord))) continue;
      splitter_.Split(Body(at), [&](const Word& word) { error_words_.Add(TallyKey(word)); });
    }
  }

  const std::array<uint8_t, kFeatureCount>& Describe(size_t row, size_t at) {
    next_ = 0;
    for (const uint8_t value : alarms_[row]) Add(value);
    AddTraits(at);
    AddCharacters(at);
    AddWords(at);
    AddRepetition(at);
    AddNeighbours(at);
    AddPlace(at);
    if (next_ != kFeatureCount) std::abort();
    return row_;
  }

 private:
  static uint32_t TallyKey(const Word& word) {
    return HashBits(word.key + word.size, Tally::kBits);
  }
  void Add(uint8_t value) { row_.at(next_++) = value; }
  void AddCount(uint64_t count) { Add(LogScale(count)); }
  absl::string_view Body(size_t at) const {
    return window_.lines[scan_.entries[at].line].body.substr(0, WordSplitter::kMaxBytes);
  }
  size_t Indent(size_t at) const { return std::min<size_t>(Body(at).find_first_not_of(" \t"), 40); }
  size_t Before(size_t at, size_t distance) const { return at - std::min(at, distance); }
  size_t After(size_t at, size_t distance) const { return std::min(at + distance, size_ - 1); }

  // How bad an entry sounds.
  uint8_t Severity(size_t at) const {
    const Entry& entry = scan_.entries[at];
    return 4 * entry.has(kStrongErrors) + 2 * entry.has(kErrorWords) + entry.has(AnyOf(kRed)) +
           entry.has(kTroubleWords | AnyOf(kExpectationWord));
  }

  void AddTraits(size_t at) {
    for (int trait = 0; trait < kTraitCount; ++trait) Add(scan_.entries[at].has(AnyOf(trait)));
    Add(Severity(at));
  }

  void AddCharacters(size_t at) {
    const absl::string_view text = absl::StripAsciiWhitespace(Body(at)).substr(0, 160);
    size_t lower = 0, upper = 0, digits = 0, spaces = 0, slashes = 0, quotes = 0, colons = 0;
    size_t brackets = 0;
    for (const char c : text) {
      lower += c >= 'a' && c <= 'z';
      upper += c >= 'A' && c <= 'Z';
      digits += c >= '0' && c <= '9';
      spaces += c == ' ';
      slashes += c == '/';
      quotes += c == '"' || c == '\'' || c == '`';
      colons += c == ':';
      brackets += c == '(';
    }
    AddCount(window_.lines[scan_.entries[at].line].body.size());
    Add(Indent(at));
    for (const size_t part : {lower, upper, digits, spaces, lower + upper + digits + spaces}) {
      Add(Share(part, text.size()));
    }
    for (const size_t count : {slashes, quotes, colons, brackets}) AddCount(count);
    const char first = text.empty() ? ' ' : text.front();
    const char last = text.empty() ? ' ' : text.back();
    Add(absl::ascii_isupper(first));
    Add(absl::ascii_isdigit(first));
    Add(first == '+' || first == '-');
    Add(first == '[');
    Add(first == '>' || first == '*' || first == '#');
    Add(last == ':');
    Add(last == '.' || last == '!');
  }

  void AddWords(size_t at) {
    const uint32_t own = scan_.entries[at].has(kStrongErrors | AnyOf(kFailWord));
    size_t words = 0, rare = 0, rarity = 0, echoed = 0, echo = 0;
    splitter_.Split(Body(at), [&](const Word& word) {
      if (word.size < 3) return;
      const uint32_t count = scan_.words[TallyKey(word)];
      const uint32_t in_errors = error_words_[TallyKey(word)];
      ++words;
      rare += count <= 3;
      rarity += LogScale(count);
      // A word that is rare, and that another line names in an error.
      echoed += count <= 12 && in_errors > own;
      if (in_errors > own) echo += Share(in_errors - own, count);
    });
    AddCount(words);
    Add(Share(rare, words));
    Add(words == 0 ? 0 : rarity / words);
    AddCount(echoed);
    Add(words == 0 ? 0 : echo / words);
  }

  void AddRepetition(size_t at) {
    const Entry& entry = scan_.entries[at];
    AddCount(scan_.shapes[entry.shape]);
    AddCount(entry.earlier);
    AddCount(scan_.shapes[entry.shape] - entry.earlier);
    AddCount(scan_.openings[entry.opening]);
    size_t alike = 0, common = 0, nearby = 0;
    for (size_t i = Before(at, 5); i <= After(at, 5); ++i, ++nearby) {
      alike += scan_.entries[i].opening == entry.opening;
      common += LogScale(scan_.openings[scan_.entries[i].opening]);
    }
    Add(alike);
    Add(common / nearby);
  }

  void AddNeighbours(size_t at) {
    for (const size_t other : {Before(at, 1), After(at, 1)}) {
      Add(Severity(other));
      Add(40 + Indent(other) - Indent(at));
      AddCount(Body(other).size());
      AddCount(scan_.shapes[scan_.entries[other].shape]);
    }
    Add(Body(Before(at, 1)).back() == ':');
    // The lines that begin its paragraph and its indented block.
    for (const Landmark* starts : {&paragraphs_, &unindented_}) {
      const size_t rank = starts->Rank(at + 1);
      const size_t head = rank == 0 ? 0 : starts->position(rank - 1);
      Add(Severity(head));
      AddCount(at - head);
      AddCount(at - head + starts->Ahead(at, rank));
    }
  }

  void AddPlace(size_t at) {
    const uint64_t to_end = size_ - at + scan_.entries_after;
    AddCount(to_end);

    const size_t rank = boundaries_.Rank(at + 1);
    const size_t step_begin = rank == 0 ? 0 : boundaries_.position(rank - 1);
    const size_t step_end = rank == boundaries_.total() ? size_ : boundaries_.position(rank);
    const size_t failed_before = failed_steps_.Rank(at);
    // With no step that failed, the end of the text stands for one.
    const bool plain = failed_steps_.total() == 0;
    const bool in_failed_step =
        step_end == size_ ? plain : scan_.entries[step_end].has(AnyOf(kStepFailed));
    const uint64_t to_failure = plain ? to_end : failed_steps_.Ahead(at, failed_before);
    Add(in_failed_step);
    Add(step_end < size_ && scan_.entries[step_end].has(AnyOf(kStepPassed)));
    AddCount(failed_before);
    AddCount(to_failure);
    AddCount(in_failed_step ? to_failure : kFar);
    AddCount(at - step_begin);
    AddCount(step_end - step_begin);
    Add(Share(at - step_begin, step_end - step_begin));

    for (const Landmark& landmark : landmarks_) {
      const size_t before = landmark.Rank(at);
      const size_t through = landmark.Rank(at + 1);
      AddCount(landmark.Back(at, before));
      AddCount(landmark.Ahead(at, through));
      Add(landmark.Rank(After(at, 3) + 1) - landmark.Rank(Before(at, 3)));
      Add(landmark.Rank(After(at, 15) + 1) - landmark.Rank(Before(at, 15)));
      AddCount(before - landmark.Rank(step_begin));
      AddCount(landmark.Rank(step_end) - through);
      AddCount(landmark.total() - through);
    }
  }

  const Window& window_;
  const Scan& scan_;
  const size_t size_;
  const TraitBits trait_bits_;
  const Landmark boundaries_;
  const Landmark failed_steps_;
  const Landmark unindented_;
  const Landmark paragraphs_;
  const std::vector<AlarmFeatures> alarms_;
  std::vector<Landmark> landmarks_;
  Tally error_words_;
  WordSplitter splitter_;
  std::array<uint8_t, kFeatureCount> row_{};
  size_t next_ = 0;
};

}  // namespace

FeatureTable DescribeCandidates(const Window& window, const Scan& scan,
                                const std::vector<uint32_t>& candidates) {
  FeatureTable table(candidates.size(), kFeatureCount);
  Describer describer(window, scan, candidates);
  for (size_t row = 0; row < candidates.size(); ++row) {
    const auto& features = describer.Describe(row, candidates[row]);
    for (size_t i = 0; i < kFeatureCount; ++i) table.column(i)[row] = features[i];
  }
  return table;
}

}  // namespace perch::ranker
