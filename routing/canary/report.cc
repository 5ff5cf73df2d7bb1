#include "routing/canary/report.h"

#include <algorithm>
#include <cmath>

#include "base/proto_time.h"
#include "routing/canary/canary_spec.h"

namespace perch {
namespace {

constexpr int kControl = 0;
constexpr size_t kPilotUnits = 5;
constexpr double kCapOverMedian = 6;
constexpr size_t kCheckpoints = 40;
// What a history may cost, in units that its intervals go over.
constexpr size_t kMaxHistoryWork = 400'000;

struct Cap {
  std::optional<double> usd;
  // The first unit that it does not depend on.
  size_t from = 0;
};

Cap FindCap(const v1::CanarySpec& spec, const CanaryData& data, size_t first) {
  if (spec.has_cost_cap_usd()) return {spec.cost_cap_usd()};
  std::vector<double> costs;
  for (size_t index = first; index < data.units.size(); ++index) {
    const ArmUnit* side = data.units[index].On(kControl);
    if (side == nullptr || !side->cost_is_known || side->billed_usd() <= 0) continue;
    costs.push_back(side->billed_usd());
    if (costs.size() < kPilotUnits) continue;
    std::ranges::sort(costs);
    return {kCapOverMedian * costs[kPilotUnits / 2], index + 1};
  }
  return {};
}

bool Conflict(const v1::Versions& a, const v1::Versions& b) {
  const auto differ = [](const std::string& x, const std::string& y) {
    return !x.empty() && !y.empty() && x != y;
  };
  const auto proxy = [](const v1::Versions& versions) {
    return versions.has_proxy() ? NameOfSetup(versions.proxy()) : "";
  };
  return differ(a.agent_version(), b.agent_version()) || differ(a.model(), b.model()) ||
         differ(proxy(a), proxy(b)) || differ(a.style_sha256(), b.style_sha256());
}

// The versions that an arm ran with last, and the first unit from which it has had no others.
struct Epoch {
  v1::Versions versions;
  size_t from = 0;
};

Epoch LatestEpoch(const CanaryData& data, int arm) {
  Epoch epoch;
  int merged = -1;
  for (size_t end = data.units.size(); end > 0; --end) {
    const ArmUnit* side = data.units[end - 1].On(arm);
    if (side == nullptr || side->versions == merged) continue;
    if (Conflict(data.versions[side->versions], epoch.versions)) return {epoch.versions, end};
    epoch.versions.MergeFrom(data.versions[merged = side->versions]);
  }
  return epoch;
}

v1::Estimate ToEstimate(const Bounds& range) {
  v1::Estimate estimate;
  estimate.set_mean(range.mean);
  estimate.set_low(range.low);
  estimate.set_high(range.high);
  return estimate;
}

class Reporter {
 public:
  Reporter(const v1::Canary& canary, const CanaryData& data)
      : canary_(canary),
        spec_(canary.spec()),
        data_(data),
        cap_(FindCap(spec_, data, LatestEpoch(data, kControl).from)) {
    for (int arm = 0; arm < spec_.arms_size(); ++arm) {
      epochs_.push_back(LatestEpoch(data, arm));
      epochs_[arm].from = std::max(epochs_[arm].from, epochs_[kControl].from);
      candidates_ += IsSameAsControl(spec_.arms(arm), spec_) ? 0 : 1;
    }
  }

  v1::CanaryReport Build(const std::map<v1::Path, ProxyStanding>& proxies,
                         bool with_history) const {
    v1::CanaryReport report;
    *report.mutable_canary() = canary_;
    report.set_spent_usd(data_.spent_usd);
    report.set_held_usd(data_.held_usd);
    report.set_awaited_session_id(data_.awaited_session_id);
    if (data_.awaited_until) *report.mutable_awaited_until() = ToProto(*data_.awaited_until);
    if (cap_.usd) report.set_cost_cap_usd(*cap_.usd);
    report.set_pending_units(data_.pending_units);
    report.set_excluded_sessions(data_.excluded_sessions);
    *report.add_arms() = Describe(kControl);
    for (int arm = 1; arm < spec_.arms_size(); ++arm) {
      v1::ArmReport& candidate = *report.add_arms() = Describe(arm);
      const Comparison comparison = Compare(arm);
      AddEstimates(comparison, with_history, candidate);
      const v1::ArmTotals control = Sum(kControl, epochs_[arm].from);
      GateFacts facts{
          canary_, control, comparison, std::nullopt, MissingRepeats(arm), data_.unpriced_model};
      const v1::Path path = spec_.arms(arm).path();
      if (path != v1::PATH_DIRECT) facts.proxy = proxies.at(path);
      JudgeArm(facts, candidate);
    }
    AddTasks(report);
    return report;
  }

 private:
  std::span<const CanaryUnit> From(size_t first) const {
    return std::span(data_.units).subspan(first);
  }

  v1::ArmTotals Sum(int arm, size_t first) const {
    ArmTally totals;
    for (const CanaryUnit& unit : From(first)) {
      if (const ArmUnit* side = unit.On(arm)) totals.Add(*side, cap_.usd);
    }
    return totals.Finish();
  }

  v1::ArmReport Describe(int arm) const {
    v1::ArmReport report;
    *report.mutable_arm() = spec_.arms(arm);
    *report.mutable_totals() = Sum(arm, epochs_[arm].from);
    *report.mutable_versions() = epochs_[arm].versions;
    report.set_outdated_units(
        std::ranges::count_if(From(0).first(epochs_[arm].from),
                              [arm](const CanaryUnit& unit) { return unit.On(arm) != nullptr; }));
    report.mutable_violations()->Assign(data_.violations[arm].begin(), data_.violations[arm].end());
    return report;
  }

  Comparison Compare(int arm) const {
    Comparison comparison(spec_.success_margin(), std::max<size_t>(candidates_, 1),
                          spec_.min_units());
    const size_t first = epochs_[arm].from;
    for (size_t index = first; index < data_.units.size(); ++index) {
      if (cap_.usd && index == std::max(first, cap_.from)) comparison.SetCap(*cap_.usd);
      const CanaryUnit& unit = data_.units[index];
      const ArmUnit* control = unit.On(kControl);
      const ArmUnit* candidate = unit.On(arm);
      if (spec_.has_bench()) {
        if (control != nullptr && candidate != nullptr) {
          comparison.AddPair(control->ToMeasure(), candidate->ToMeasure());
        }
      } else if ((control != nullptr || candidate != nullptr) && unit.chances[arm] > 0) {
        comparison.AddUnpaired((control != nullptr ? control : candidate)->ToMeasure(),
                               candidate != nullptr,
                               unit.chances[arm] / (unit.chances[arm] + unit.chances[kControl]));
      }
    }
    return comparison;
  }

  void AddEstimates(const Comparison& comparison, bool with_history, v1::ArmReport& report) const {
    const size_t units = comparison.candidate_units();
    if (units == 0) return;
    const auto fill = [&comparison](double share, auto& target) {
      *target.mutable_success_difference() = ToEstimate(comparison.SuccessDifference(share));
      if (const std::optional<Bounds> cost = comparison.CostDifference(share)) {
        *target.mutable_cost_difference() = ToEstimate(*cost);
      }
    };
    fill(1, report);
    report.set_control_cost_usd(comparison.ClippedControlUsd());
    if (!with_history) return;
    const size_t count = std::min(
        {units, kCheckpoints, std::max<size_t>(4, 2 * kMaxHistoryWork / data_.units.size())});
    for (size_t point = 1; point <= count; ++point) {
      const size_t so_far = units * point / count;
      v1::Checkpoint& checkpoint = *report.add_history();
      checkpoint.set_units(so_far);
      fill(static_cast<double>(so_far) / units, checkpoint);
    }
  }

  uint64_t MissingRepeats(int arm) const {
    std::map<std::string, uint32_t> pairs;
    for (const CanaryUnit& unit : From(epochs_[arm].from)) {
      if (unit.On(kControl) != nullptr && unit.On(arm) != nullptr) ++pairs[unit.task];
    }
    const uint32_t wanted = spec_.bench().min_repeats();
    uint64_t missing = 0;
    for (const std::string& task : spec_.bench().tasks())
      missing += wanted - std::min(wanted, pairs[task]);
    return missing;
  }

  void AddTasks(v1::CanaryReport& report) const {
    if (!spec_.has_bench()) return;
    std::map<std::string, std::vector<ArmTally>> tasks;
    for (size_t index = 0; index < data_.units.size(); ++index) {
      const CanaryUnit& unit = data_.units[index];
      std::vector<ArmTally>& arms = tasks.try_emplace(unit.task, spec_.arms_size()).first->second;
      for (const ArmUnit& side : unit.sides) {
        if (index >= epochs_[side.arm].from) arms[side.arm].Add(side, cap_.usd);
      }
    }
    for (auto& [name, arms] : tasks) {
      v1::TaskReport& task = *report.add_tasks();
      task.set_task(name);
      for (ArmTally& totals : arms) *task.add_arms() = totals.Finish();
    }
    // Fewer successes come first, and then a higher cost.
    const auto gain = [](const v1::TaskReport& task) {
      const auto mean = [](double sum, const v1::ArmTotals& arm) {
        return sum / std::max<double>(1, arm.units());
      };
      const v1::ArmTotals& control = task.arms(kControl);
      const v1::ArmTotals& candidate = task.arms(1);
      return std::pair(mean(candidate.succeeded(), candidate) - mean(control.succeeded(), control),
                       mean(control.cost_usd(), control) - mean(candidate.cost_usd(), candidate));
    };
    std::stable_sort(report.mutable_tasks()->pointer_begin(), report.mutable_tasks()->pointer_end(),
                     [&gain](const auto* a, const auto* b) { return gain(*a) < gain(*b); });
  }

  const v1::Canary& canary_;
  const v1::CanarySpec& spec_;
  const CanaryData& data_;
  const Cap cap_;
  std::vector<Epoch> epochs_;
  size_t candidates_ = 0;
};

}  // namespace

v1::CanaryReport BuildReport(const v1::Canary& canary, const CanaryData& data,
                             const std::map<v1::Path, ProxyStanding>& proxies, bool with_history) {
  return Reporter(canary, data).Build(proxies, with_history);
}

}  // namespace perch
