#include "routing/canary/comparison.h"

#include <algorithm>
#include <cmath>

namespace perch {
namespace {

// A false promotion needs one of its two claims to be false, so they share one 2.5%. "Dearer" and
// "worse" have half of the rest each.
constexpr double kPromotionAlpha = 0.025;

// No bound holds for a mean without a cap, so these are set by simulation: the strictest that keep
// an honest arm's verdict within a fifth of the runs that the intervals alone take.
struct TailRule {
  double standard_errors;
  // The saving so far covers a runaway that has not been seen, of this many usual costs.
  double unseen_runaway;
};
constexpr TailRule kPairedTail = {2.5, 34.5};
constexpr TailRule kUnpairedTail = {3, 46};
// It also covers this many more units like the worst.
constexpr double kRepeatsOfTheWorst = 10;
// Without a pair, a unit stands out only if it is this much dearer than any of the control's.
constexpr double kOutlierRatio = 2;
// A control that failed at once must not make its pair a runaway.
constexpr double kLeastShareOfUsualCost = 0.1;

// Follows drifting traffic over the last fifty units or so.
void Follow(double value, size_t count, double& usual) {
  usual += (value - usual) / static_cast<double>(std::min<size_t>(count, 50));
}

Gambler::Side Opposite(Gambler::Side side) {
  return side == Gambler::Side::kAbove ? Gambler::Side::kBelow : Gambler::Side::kAbove;
}

}  // namespace

Comparison::Question::Question(Gambler::Side good, double threshold, double alpha)
    : good(good),
      alpha(alpha),
      yes(good, threshold, alpha),
      no(Opposite(good), threshold, alpha / 2) {}

void Comparison::Question::Add(const Observation& observation) {
  yes.Add(observation);
  no.Add(observation);
  observations.push_back(observation);
  weight += observation.weight;
}

Bounds Comparison::Question::BoundsAfter(size_t count) const {
  const std::span first(observations.data(), count);
  Observation total{0, 0};
  for (const Observation& observation : first) {
    total = {total.value + observation.value, total.weight + observation.weight};
  }
  const double one = ConfidenceBound(first, good, alpha);
  const double other = ConfidenceBound(first, Opposite(good), alpha / 2);
  return {count == 0 ? 0 : std::clamp(total.value / total.weight, -1.0, 1.0), std::min(one, other),
          std::max(one, other)};
}

void Comparison::Sum::Add(double value) {
  sum += value;
  squares += value * value;
  ++count;
}

double Comparison::Sum::StandardError() const {
  return std::sqrt(std::max(0.0, squares - sum * sum / static_cast<double>(count)));
}

Comparison::Comparison(double success_margin, size_t candidates, uint32_t min_units)
    : min_units_(min_units),
      success_(Gambler::Side::kAbove, -success_margin, kPromotionAlpha / candidates),
      cost_(Gambler::Side::kBelow, 0, kPromotionAlpha / candidates) {}

double Comparison::Clipped(const Measure& measure) const {
  return measure.cost_is_known ? std::min(measure.billed_usd / cap_usd_, 1.0) : 1;
}

double Comparison::AtMostUsd(const Measure& measure) const {
  return measure.cost_is_known ? measure.billed_usd : std::max(measure.billed_usd, cap_usd_);
}

void Comparison::NoteControlCost(const Measure& control) {
  ++control_costs_;
  control_usd_ += control.billed_usd;
  control_clipped_ += Clipped(control);
  dearest_control_usd_ = std::max(dearest_control_usd_, control.billed_usd);
}

void Comparison::AddPair(const Measure& control, const Measure& candidate) {
  is_paired_ = true;
  ++candidate_units_;
  success_.Add({candidate.success - control.success});
  if (cap_usd_ == 0) return;
  NoteControlCost(control);
  cost_.Add({Clipped(candidate) - Clipped(control)});
  billed_.Add(candidate.billed_usd - control.billed_usd);
  worst_case_.Add(AtMostUsd(candidate) - control.billed_usd);
  best_case_.Add(candidate.billed_usd - AtMostUsd(control));
  cold_.Add(candidate.billed_usd + candidate.inherited_usd - control.billed_usd -
            control.inherited_usd);
  const double base =
      std::max(AtMostUsd(control), kLeastShareOfUsualCost * control_usd_ / control_costs_);
  if (base > 0) worst_ratio_ = std::max(worst_ratio_, candidate.billed_usd / base);
}

void Comparison::AddUnpaired(const Measure& measure, bool is_candidate, double chance) {
  // Divided by its chance, a unit estimates the difference without bias. `weight` brings that back
  // into [-1, 1].
  const double weight = std::min(chance, 1 - chance);
  const double factor = is_candidate ? weight / chance : -weight / (1 - chance);
  candidate_units_ += is_candidate ? 1 : 0;
  success_.Add({factor * (measure.success - usual_success_), weight});
  Follow(measure.success, success_.observations.size(), usual_success_);
  if (cap_usd_ == 0) return;
  if (is_candidate) {
    dearest_candidate_usd_ = std::max(dearest_candidate_usd_, measure.billed_usd);
  } else {
    NoteControlCost(measure);
  }
  cost_.Add({factor * (Clipped(measure) - usual_clipped_), weight});
  const auto share = [&](double usd) { return factor * (usd - usual_clipped_ * cap_usd_); };
  billed_.Add(share(measure.billed_usd));
  worst_case_.Add(share(is_candidate ? AtMostUsd(measure) : measure.billed_usd));
  best_case_.Add(share(is_candidate ? measure.billed_usd : AtMostUsd(measure)));
  cold_.Add(share(measure.billed_usd + measure.inherited_usd));
  Follow(Clipped(measure), cost_.observations.size(), usual_clipped_);
}

Conclusion Comparison::SucceedsWithinMargin() const {
  if (success_.no.HasWon()) return Conclusion::kNo;
  return success_.yes.HasWon() ? Conclusion::kYes : Conclusion::kOpen;
}

Conclusion Comparison::IsCheaper() const {
  // Neither the cap nor a missing bill may be all that makes it dearer.
  if (cost_.no.HasWon()) return best_case_.sum > 0 ? Conclusion::kNo : Conclusion::kOpen;
  return cost_.yes.HasWon() ? Conclusion::kYes : Conclusion::kOpen;
}

std::optional<double> Comparison::GrowthUntilSignificant(const Sum& sum) const {
  if (sum.sum >= 0) return std::nullopt;
  const TailRule& rule = is_paired_ ? kPairedTail : kUnpairedTail;
  return std::pow(rule.standard_errors * sum.StandardError() / sum.sum, 2);
}

std::optional<double> Comparison::GrowthUntilEnough(const Sum& sum) const {
  const std::optional<double> significant = GrowthUntilSignificant(sum);
  if (!significant || control_costs_ == 0 || candidate_units_ == 0) return std::nullopt;
  const double usual_usd = control_usd_ / control_costs_;
  const bool stands_out = dearest_candidate_usd_ > kOutlierRatio * dearest_control_usd_;
  const double worst_usd = stands_out ? dearest_candidate_usd_ : (worst_ratio_ - 1) * usual_usd;
  const TailRule& rule = is_paired_ ? kPairedTail : kUnpairedTail;
  const double cover_usd =
      std::max(rule.unseen_runaway * usual_usd, kRepeatsOfTheWorst * worst_usd);
  return std::max({*significant, cover_usd / -sum.sum, min_units_ / candidate_units_});
}

Conclusion Comparison::IsCheaperUnclipped() const {
  if (GrowthUntilEnough(worst_case_).value_or(2) <= 1) return Conclusion::kYes;
  return cost_.yes.HasWon() && best_case_.sum >= 0 ? Conclusion::kNo : Conclusion::kOpen;
}

Conclusion Comparison::IsCheaperCold() const {
  if (!cost_.yes.HasWon()) return Conclusion::kOpen;
  if (GrowthUntilSignificant(cold_).value_or(2) <= 1) return Conclusion::kYes;
  return cold_.sum >= 0 && billed_.sum < 0 ? Conclusion::kNo : Conclusion::kOpen;
}

std::optional<size_t> Comparison::UnitsNeeded() const {
  constexpr double kNever = 1e9;
  const auto units = static_cast<double>(candidate_units_);
  const double cost_units =
      units * cost_.observations.size() / std::max<double>(1, success_.observations.size());
  const auto more = [kNever](std::optional<double> growth, double so_far) {
    return growth ? std::max(0.0, (*growth - 1) * so_far) : kNever;
  };
  double promotion = more(success_.yes.GrowthNeeded(), units);
  if (has_cost_evidence()) {
    promotion = std::max({promotion, more(cost_.yes.GrowthNeeded(), cost_units),
                          more(GrowthUntilEnough(worst_case_), cost_units),
                          is_paired_ ? more(GrowthUntilSignificant(cold_), cost_units) : 0});
  }
  const double dearer = best_case_.sum > 0 ? more(cost_.no.GrowthNeeded(), cost_units) : kNever;
  const double least = std::min({promotion, dearer, more(success_.no.GrowthNeeded(), units)});
  if (least >= kNever || candidate_units_ == 0) return std::nullopt;
  return static_cast<size_t>(std::ceil(least));
}

Bounds Comparison::SuccessDifference(double share) const {
  return success_.BoundsAfter(std::lround(share * success_.observations.size()));
}

std::optional<Bounds> Comparison::CostDifference(double share) const {
  const size_t units = std::lround(share * success_.observations.size());
  const size_t before_cap = success_.observations.size() - cost_.observations.size();
  if (units <= before_cap) return std::nullopt;
  const Bounds range = cost_.BoundsAfter(units - before_cap);
  return Bounds{range.mean * cap_usd_, range.low * cap_usd_, range.high * cap_usd_};
}

double Comparison::ClippedControlUsd() const {
  return control_costs_ == 0 ? 0 : control_clipped_ * cap_usd_ / control_costs_;
}

}  // namespace perch
