// Evaluates boosted trees, in integers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "artifacts/projection/ranker/feature_table.h"

namespace perch::ranker {

// A score is the base-2 logarithm of the odds, times this.
inline constexpr int kScoreUnit = 1024;

// Every row starts in leaf 0. Split `i` moves to leaf `i + 1` the rows that are in its `leaf` and
// whose `feature` is over its `threshold`.
struct Tree {
  static constexpr size_t kLeaves = 16;
  struct Split {
    uint8_t leaf;
    uint8_t feature;
    uint8_t threshold;
  };

  Split splits[kLeaves - 1];
  int16_t scores[kLeaves];
};

// The trees that tools/ranker wrote.
std::span<const Tree> TrainedTrees();

// For each row, the sum of its leaves' scores.
std::vector<int32_t> ScoreRows(std::span<const Tree> trees, const FeatureTable& table);

float ProbabilityOf(int32_t score);

}  // namespace perch::ranker
