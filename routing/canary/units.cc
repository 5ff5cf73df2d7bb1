#include "routing/canary/units.h"

#include <algorithm>

#include "base/proto_time.h"
#include "routing/canary/assignment.h"
#include "routing/canary/canary_spec.h"

namespace perch {
namespace {

using store::v1::CanaryRunRecord;

constexpr size_t kMaxViolations = 20;

bool WasStoppedBeforeAnyCall(const CanaryRunRecord& run) {
  const v1::Traffic& traffic = run.traffic();
  const bool was_refused = run.exit_reason() == v1::EXIT_REASON_NO_AUTHENTICATION ||
                           run.exit_reason() == v1::EXIT_REASON_RATE_LIMITED;
  return (was_refused && traffic.requests() == 0) ||
         (run.exit_reason() == v1::EXIT_REASON_SPEND_LIMIT && traffic.calls() == 0);
}

// Only for causes that no arm can bring about, or leaving it out would be a bias.
bool IsExcluded(const CanaryRunRecord& run) {
  return run.assignment().excluded() || WasStoppedBeforeAnyCall(run) ||
         (run.has_purposes() && !ViolatedGate(run)) ||
         (!run.launched() && run.exit_reason() != v1::EXIT_REASON_PATH_UNAVAILABLE);
}

}  // namespace

Measure ArmUnit::ToMeasure() const {
  return {static_cast<double>(succeeded) / sessions, billed_usd(), cost_is_known, inherited_usd};
}

const ArmUnit* CanaryUnit::On(int arm) const {
  const auto side = std::ranges::find(sides, arm, &ArmUnit::arm);
  return side == sides.end() ? nullptr : &*side;
}

UnitReader::UnitReader(const v1::Canary& canary, const PriceTable& prices, absl::Time now,
                       ChatIsOpen chat_is_open)
    : canary_(canary), prices_(prices), now_(now), chat_is_open_(std::move(chat_is_open)) {
  data_.violations.resize(canary.spec().arms_size());
  data_.versions.emplace_back();
}

void UnitReader::Add(CanaryRunRecord run) {
  const absl::StatusOr<int> arm = FindArm(canary_.spec(), run.assignment().arm());
  if (!arm.ok()) return;
  ArmUnit bill{.cost_is_known = run.metered()};
  AddBill(run.traffic(), bill);
  data_.spent_usd += bill.billed_usd();
  if (!bill.cost_is_known && !WasStoppedBeforeAnyCall(run)) {
    data_.held_usd += std::max(0.0, run.charged_usd() - bill.billed_usd());
  }
  if (const std::optional<v1::GateKind> gate = ViolatedGate(run)) {
    std::vector<v1::ArmViolation>& listed = data_.violations[*arm];
    if (listed.size() < kMaxViolations ||
        std::ranges::count(listed, *gate, &v1::ArmViolation::gate) == 0) {
      listed.emplace_back().set_gate(*gate);
      listed.back().set_session_id(run.session_id());
    }
  }
  if (!runs_.empty() && runs_[0].assignment().unit() != run.assignment().unit()) CloseUnit();
  runs_.push_back(std::move(run));
}

CanaryData UnitReader::Finish() {
  if (!runs_.empty()) CloseUnit();
  return std::move(data_);
}

bool UnitReader::IsAwaited(absl::Time window_end) {
  const auto running =
      std::ranges::find(runs_, v1::SESSION_STATE_UNSPECIFIED, &CanaryRunRecord::state);
  if (running != runs_.end()) {
    data_.awaited_session_id = running->session_id();
    return true;
  }
  if (canary_.has_stop_time() || runs_[0].chat_id().empty() || now_ > window_end ||
      !chat_is_open_(runs_[0])) {
    return false;
  }
  data_.awaited_session_id = runs_.back().session_id();
  data_.awaited_until = window_end;
  return true;
}

void UnitReader::CloseUnit() {
  const v1::CanarySpec& spec = canary_.spec();
  const auto arrival = [](const CanaryRunRecord& run) { return FromProto(run.create_time()); };
  std::ranges::sort(runs_, {}, arrival);
  const absl::Time window_end = spec.has_live()
                                    ? arrival(runs_[0]) + FromProto(spec.live().chat_window())
                                    : absl::InfiniteFuture();
  std::erase_if(runs_, [&](const CanaryRunRecord& run) { return arrival(run) > window_end; });
  if (data_.pending_units > 0 || IsAwaited(window_end)) {
    ++data_.pending_units;
    return runs_.clear();
  }
  const v1::Assignment& assignment = runs_[0].assignment();
  CanaryUnit unit{.task = assignment.task()};
  for (const v1::Arm& arm : spec.arms()) {
    const auto chance = assignment.chances().find(arm.name());
    if (spec.has_live())
      unit.chances.push_back(chance == assignment.chances().end() ? 0 : chance->second);
  }
  for (const CanaryRunRecord& run : runs_) {
    if (IsExcluded(run)) {
      ++data_.excluded_sessions;
      continue;
    }
    const int arm = *FindArm(spec, run.assignment().arm());
    const auto side = std::ranges::find(unit.sides, arm, &ArmUnit::arm);
    Count(run, side == unit.sides.end() ? unit.sides.emplace_back(ArmUnit{.arm = arm}) : *side);
  }
  if (!unit.sides.empty()) data_.units.push_back(std::move(unit));
  runs_.clear();
}

void UnitReader::Count(const CanaryRunRecord& run, ArmUnit& side) {
  const v1::Traffic& traffic = run.traffic();
  ++side.sessions;
  side.succeeded += run.state() == v1::SESSION_STATE_SUCCEEDED ? 1 : 0;
  side.exercised += traffic.effect() == v1::PROXY_EFFECT_EXERCISED ? 1 : 0;
  side.cache_breaks += traffic.has_cache_break_turn() ? 1 : 0;
  side.fallbacks += run.path() != canary_.spec().arms(side.arm).path() ? 1 : 0;
  side.cost_is_known &= run.metered();
  side.turns += traffic.requests();
  side.bytes_before += traffic.bytes_before();
  side.bytes_after += traffic.bytes_after();
  side.latency += FromProto(run.latency());
  // A chat's later turn may ask for another model, which says nothing of the canary's.
  if (side.sessions == 1) side.versions = Intern(run.versions());
  AddBill(traffic, side);
}

void UnitReader::AddBill(const v1::Traffic& traffic, ArmUnit& side) {
  for (const auto& [model, usage] : traffic.usage_by_model()) {
    const auto found = traffic.inherited_cache_tokens().find(model);
    const uint64_t inherited = found == traffic.inherited_cache_tokens().end() ? 0 : found->second;
    side.input_tokens += usage.input_tokens();
    side.cache_read_tokens += usage.cache_read_tokens();
    side.cache_write_tokens += usage.cache_write_tokens();
    side.output_tokens += usage.output_tokens();
    side.inherited_tokens += inherited;
    const Price* price = FindPrice(prices_, model);
    if (price == nullptr) {
      side.cost_is_known = false;
      data_.unpriced_model = model;
      continue;
    }
    side.input_usd += price->input * usage.input_tokens() / 1e6;
    side.cache_read_usd += price->cache_read * usage.cache_read_tokens() / 1e6;
    side.cache_write_usd += price->cache_write * usage.cache_write_tokens() / 1e6;
    side.output_usd += price->output * usage.output_tokens() / 1e6;
    side.output_as_input_usd += price->input * usage.output_tokens() / 1e6;
    side.inherited_usd += (price->cache_write - price->cache_read) * inherited / 1e6;
  }
}

int UnitReader::Intern(const v1::Versions& versions) {
  // Versions change seldom, so the one that is wanted is among the last.
  constexpr size_t kLookBack = 32;
  const std::string bytes = versions.SerializeAsString();
  const size_t count = data_.versions.size();
  for (size_t back = 1; back <= std::min(count, kLookBack); ++back) {
    if (data_.versions[count - back].SerializeAsString() == bytes)
      return static_cast<int>(count - back);
  }
  data_.versions.push_back(versions);
  return static_cast<int>(count);
}

void ArmTally::Add(const ArmUnit& side, std::optional<double> cap_usd) {
  v1::ArmTotals& sum = totals_;
  sum.set_units(sum.units() + 1);
  sum.set_sessions(sum.sessions() + side.sessions);
  sum.set_succeeded(sum.succeeded() + side.succeeded);
  sum.set_unknown_cost_units(sum.unknown_cost_units() + (side.cost_is_known ? 0 : 1));
  sum.set_capped_units(sum.capped_units() + (cap_usd && side.billed_usd() > *cap_usd ? 1 : 0));
  sum.set_turns(sum.turns() + side.turns);
  sum.set_inherited_cache_tokens(sum.inherited_cache_tokens() + side.inherited_tokens);
  sum.set_bytes_before(sum.bytes_before() + side.bytes_before);
  sum.set_bytes_after(sum.bytes_after() + side.bytes_after);
  sum.set_exercised(sum.exercised() + side.exercised);
  sum.set_cache_breaks(sum.cache_breaks() + side.cache_breaks);
  sum.set_fallbacks(sum.fallbacks() + side.fallbacks);
  v1::Usage& usage = *sum.mutable_usage();
  usage.set_input_tokens(usage.input_tokens() + side.input_tokens);
  usage.set_cache_read_tokens(usage.cache_read_tokens() + side.cache_read_tokens);
  usage.set_cache_write_tokens(usage.cache_write_tokens() + side.cache_write_tokens);
  usage.set_output_tokens(usage.output_tokens() + side.output_tokens);
  v1::CostBuckets& cost = *sum.mutable_cost();
  cost.set_input_usd(cost.input_usd() + side.input_usd);
  cost.set_cache_read_usd(cost.cache_read_usd() + side.cache_read_usd);
  cost.set_cache_write_usd(cost.cache_write_usd() + side.cache_write_usd);
  cost.set_output_usd(cost.output_usd() + side.output_usd);
  output_as_input_usd_ += side.output_as_input_usd;
  latencies_.push_back(side.latency / side.sessions);
}

v1::ArmTotals ArmTally::Finish() {
  if (latencies_.empty()) return totals_;
  const v1::CostBuckets& cost = totals_.cost();
  const double input_usd = cost.input_usd() + cost.cache_read_usd() + cost.cache_write_usd();
  totals_.set_cost_usd(input_usd + cost.output_usd());
  totals_.set_cost_at_4_to_1_usd(input_usd + 4 * output_as_input_usd_);
  totals_.set_cost_at_1_to_1_usd(input_usd + output_as_input_usd_);
  if (totals_.succeeded() > 0)
    totals_.set_cost_per_success_usd(totals_.cost_usd() / totals_.succeeded());
  v1::Usage& usage = *totals_.mutable_usage();
  const uint64_t input =
      usage.input_tokens() + usage.cache_read_tokens() + usage.cache_write_tokens();
  if (input > 0) {
    usage.set_basis(v1::USAGE_BASIS_REPORTED);
    totals_.set_cache_read_share(static_cast<double>(usage.cache_read_tokens()) / input);
  }
  const auto middle = latencies_.begin() + latencies_.size() / 2;
  std::ranges::nth_element(latencies_, middle);
  *totals_.mutable_median_latency() = ToProto(*middle);
  return totals_;
}

}  // namespace perch
