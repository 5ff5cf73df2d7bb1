// The evidence on one arm beside the control. docs/canary.md has the method and its reasons.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "routing/canary/betting.h"

namespace perch {

// The fewest units of a candidate after which luck alone may end the wait for a runaway.
inline constexpr uint32_t kLeastPairs = 115;
inline constexpr uint32_t kLeastUnpaired = 160;

// What one unit came to on one arm.
struct Measure {
  // From 0 to 1.
  double success = 0;
  double billed_usd = 0;
  // Otherwise the cost is `billed_usd` and an unknown amount more.
  bool cost_is_known = true;
  // What it would have cost more had no other session filled the provider's cache.
  double inherited_usd = 0;
};

enum class Conclusion { kOpen, kYes, kNo };

struct Bounds {
  double mean = 0;
  double low = 0;
  double high = 0;
};

// Takes units in the order of their assignment, either all paired or all not. Each call but those
// for a Bounds takes constant time.
class Comparison {
 public:
  // `candidates` is how many arms share the 5% of false verdicts.
  Comparison(double success_margin, size_t candidates, uint32_t min_units);

  // Units from here on are evidence on cost too. Call it at most once, and with nothing that
  // depends on them.
  void SetCap(double cap_usd) { cap_usd_ = cap_usd; }

  void AddPair(const Measure& control, const Measure& candidate);
  // `chance` is that which the unit had of going to the candidate, given that it went to one of the
  // two. It is strictly between 0 and 1.
  void AddUnpaired(const Measure& measure, bool is_candidate, double chance);

  size_t candidate_units() const { return candidate_units_; }
  bool has_cost_evidence() const { return !cost_.observations.empty(); }

  Conclusion SucceedsWithinMargin() const;
  // By clipped cost.
  Conclusion IsCheaper() const;
  Conclusion IsCheaperUnclipped() const;
  Conclusion IsCheaperCold() const;
  // Until it is shown to be worse, dearer, or cheaper in every way and within the margin.
  std::optional<size_t> UnitsNeeded() const;

  // The candidate's less the control's, after the first `share` of the units.
  Bounds SuccessDifference(double share = 1) const;
  std::optional<Bounds> CostDifference(double share = 1) const;
  // A unit's mean.
  double ClippedControlUsd() const;
  double UnclippedDifferenceUsd() const { return billed_.sum / cost_.weight; }
  double ColdDifferenceUsd() const { return cold_.sum / cost_.weight; }

 private:
  // Two gamblers on opposite sides of one threshold.
  struct Question {
    Question(Gambler::Side good, double threshold, double alpha);
    void Add(const Observation& observation);
    Bounds BoundsAfter(size_t count) const;

    Gambler::Side good;
    double alpha;
    Gambler yes;
    Gambler no;
    std::vector<Observation> observations;
    double weight = 0;
  };
  // Of differences in dollars, which have no bound.
  struct Sum {
    void Add(double value);
    double StandardError() const;

    double sum = 0;
    double squares = 0;
    size_t count = 0;
  };

  double Clipped(const Measure& measure) const;
  double AtMostUsd(const Measure& measure) const;
  void NoteControlCost(const Measure& control);
  // How many times as many units it would take for the saving in `sum` to be enough.
  std::optional<double> GrowthUntilEnough(const Sum& sum) const;
  std::optional<double> GrowthUntilSignificant(const Sum& sum) const;

  double min_units_;
  double cap_usd_ = 0;
  bool is_paired_ = false;
  size_t candidate_units_ = 0;
  Question success_;
  Question cost_;
  // With unknown costs as billed, then as is worst for the candidate, then as is best.
  Sum billed_;
  Sum worst_case_;
  Sum best_case_;
  Sum cold_;

  size_t control_costs_ = 0;
  double control_usd_ = 0;
  double control_clipped_ = 0;
  // In a pair, of the candidate's cost to the control's.
  double worst_ratio_ = 1;
  double dearest_control_usd_ = 0;
  double dearest_candidate_usd_ = 0;
  // Recent means over both arms. Taking them off an unpaired unit leaves its expectation alone.
  double usual_success_ = 1;
  double usual_clipped_ = 0;
};

}  // namespace perch
