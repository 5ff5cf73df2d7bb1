#include "artifacts/projection/ranker/forest.h"

#include <algorithm>
#include <array>

namespace perch::ranker {

std::vector<int32_t> ScoreRows(std::span<const Tree> trees, const FeatureTable& table) {
  constexpr size_t kRows = FeatureTable::kRowsAtOnce;
  std::vector<int32_t> scores;
  for (size_t first = 0; first < table.rows(); first += kRows) {
    std::array<int32_t, kRows> sums{};
    for (const Tree& tree : trees) {
      std::array<uint8_t, kRows> leaves{};
      uint8_t new_leaf = 0;
      for (const Tree::Split split : tree.splits) {
        const uint8_t* const values = table.column(split.feature) + first;
        ++new_leaf;
        // Of fixed length and without a branch, so that the compiler vectorises it.
        for (size_t row = 0; row < kRows; ++row) {
          const bool moves = (leaves[row] == split.leaf) & (values[row] > split.threshold);
          leaves[row] = moves ? new_leaf : leaves[row];
        }
      }
      for (size_t row = 0; row < kRows; ++row) sums[row] += tree.scores[leaves[row]];
    }
    scores.insert(scores.end(), sums.begin(), sums.end());
  }
  scores.resize(table.rows());
  return scores;
}

float ProbabilityOf(int32_t score) {
  // The odds in fixed point, taking 2^x as straight between whole x: exp2 differs between
  // libraries.
  constexpr int kRange = 24;
  const int32_t raised = std::clamp(score + kRange * kScoreUnit, 0, 2 * kRange * kScoreUnit);
  const uint64_t odds = static_cast<uint64_t>(kScoreUnit + raised % kScoreUnit)
                        << (raised / kScoreUnit);
  const uint64_t even = uint64_t{kScoreUnit} << kRange;
  return static_cast<float>(odds) / static_cast<float>(odds + even);
}

}  // namespace perch::ranker
