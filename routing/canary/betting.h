// Confidence sequences by betting, after Waudby-Smith and Ramdas, arXiv:2010.09686. A gambler who
// bets against a claim about a mean, one observation at a time, multiplies their capital by 1/alpha
// with a chance of at most alpha if the claim is true, however often anyone looks.
#pragma once

#include <array>
#include <optional>
#include <span>

namespace perch {

// Given all before it, `value` lies in [-1, 1] and is expected to be `weight` times the mean.
struct Observation {
  double value = 0;
  // In (0, 1], and fixed before `value` was drawn.
  double weight = 1;
};

// Bets that the mean is on one side of a threshold, with an equal mixture of eight fixed stakes.
class Gambler {
 public:
  enum class Side { kBelow = -1, kAbove = 1 };

  // `threshold` is strictly between -1 and 1.
  Gambler(Side side, double threshold, double alpha);

  void Add(const Observation& observation);
  bool HasWon() const;
  // How many times as many observations as so far it would take to win, if they went on alike. 1 if
  // it has won, and absent if it is losing.
  std::optional<double> GrowthNeeded() const;

 private:
  static constexpr std::array kStakes = {0.9, 0.75, 0.6, 0.45, 0.3, 0.2, 0.1, 0.05};

  double sign_;
  double threshold_;
  double target_;
  std::array<double, kStakes.size()> capital_;
};

// The nearest to the data of the thresholds at which a gambler on `side` has won: a lower bound on
// the mean for kAbove, and an upper one for kBelow.
double ConfidenceBound(std::span<const Observation> observations, Gambler::Side side, double alpha);

}  // namespace perch
