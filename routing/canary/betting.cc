#include "routing/canary/betting.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace perch {
namespace {

// Giving money away keeps the guarantee, and these keep the arithmetic in range.
constexpr double kMostCapital = 1e200;
constexpr double kLeastCapital = 1e-200;
constexpr int kBisections = 22;

}  // namespace

Gambler::Gambler(Side side, double threshold, double alpha)
    : sign_(static_cast<double>(side)),
      threshold_(threshold),
      target_(static_cast<double>(kStakes.size()) / alpha) {
  capital_.fill(1);
}

void Gambler::Add(const Observation& observation) {
  const double claimed = sign_ * observation.weight * threshold_;
  // At least -1, so a stake is the share of the capital that the worst observation would take.
  const double gain = (sign_ * observation.value - claimed) / (1 + claimed);
  for (size_t bet = 0; bet < kStakes.size(); ++bet) {
    const double capital = capital_[bet] * (1 + kStakes[bet] * gain);
    capital_[bet] = capital < kLeastCapital ? 0 : std::min(capital, kMostCapital);
  }
}

bool Gambler::HasWon() const { return std::reduce(capital_.begin(), capital_.end()) >= target_; }

std::optional<double> Gambler::GrowthNeeded() const {
  if (HasWon()) return 1;
  if (std::ranges::max(capital_) <= 1) return std::nullopt;
  const auto wins_at = [this](double growth) {
    double sum = 0;
    for (const double capital : capital_) sum += std::pow(capital, growth);
    return sum >= target_;
  };
  double low = 1;
  double high = std::log(target_) / std::log(std::ranges::max(capital_));
  for (int step = 0; step < kBisections; ++step) {
    const double middle = std::sqrt(low * high);
    (wins_at(middle) ? high : low) = middle;
  }
  return high;
}

double ConfidenceBound(std::span<const Observation> observations, Gambler::Side side,
                       double alpha) {
  // Capital only falls as the threshold moves from `won` to `lost`.
  double lost = static_cast<double>(side);
  double won = -lost;
  for (int step = 0; step < kBisections; ++step) {
    const double middle = (won + lost) / 2;
    Gambler gambler(side, middle, alpha);
    for (const Observation& observation : observations) gambler.Add(observation);
    (gambler.HasWon() ? won : lost) = middle;
  }
  return won;
}

}  // namespace perch
