// From a canary's runs to the units that count as evidence.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "perch/store/v1/canary_records.pb.h"
#include "policy/prices.h"
#include "routing/canary/comparison.h"

namespace perch {

// What one arm did in one unit. A canary may have millions, so it is not a message.
struct ArmUnit {
  Measure ToMeasure() const;
  double billed_usd() const { return input_usd + cache_read_usd + cache_write_usd + output_usd; }

  int arm = 0;
  // A position in `CanaryData::versions`.
  int versions = 0;
  uint32_t sessions = 0;
  uint32_t succeeded = 0;
  uint32_t exercised = 0;
  uint32_t cache_breaks = 0;
  uint32_t fallbacks = 0;
  bool cost_is_known = true;
  uint64_t turns = 0;
  uint64_t input_tokens = 0;
  uint64_t cache_read_tokens = 0;
  uint64_t cache_write_tokens = 0;
  uint64_t output_tokens = 0;
  uint64_t inherited_tokens = 0;
  uint64_t bytes_before = 0;
  uint64_t bytes_after = 0;
  double input_usd = 0;
  double cache_read_usd = 0;
  double cache_write_usd = 0;
  double output_usd = 0;
  double output_as_input_usd = 0;
  double inherited_usd = 0;
  absl::Duration latency;
};

struct CanaryUnit {
  // Null if the arm did not run in it.
  const ArmUnit* On(int arm) const;

  std::string task;
  // By arm, in a live canary.
  std::vector<double> chances;
  std::vector<ArmUnit> sides;
};

struct CanaryData {
  // In the order of assignment, up to the first that has not ended.
  std::vector<CanaryUnit> units;
  std::vector<v1::Versions> versions;
  // By arm, the first few of each gate, from all runs.
  std::vector<std::vector<v1::ArmViolation>> violations;
  // One that was billed and has no price, if there is any.
  std::string unpriced_model;
  double spent_usd = 0;
  double held_usd = 0;
  std::string awaited_session_id;
  std::optional<absl::Time> awaited_until;
  uint64_t pending_units = 0;
  uint64_t excluded_sessions = 0;
};

// Takes a canary's runs in the order of their units.
class UnitReader {
 public:
  // Whether the run's chat may get another session.
  using ChatIsOpen = std::function<bool(const store::v1::CanaryRunRecord&)>;

  // The first two must outlive this.
  UnitReader(const v1::Canary& canary, const PriceTable& prices, absl::Time now,
             ChatIsOpen chat_is_open);

  void Add(store::v1::CanaryRunRecord run);
  CanaryData Finish();

 private:
  void CloseUnit();
  // Whether it has not ended. Notes what it waits for.
  bool IsAwaited(absl::Time window_end);
  void Count(const store::v1::CanaryRunRecord& run, ArmUnit& side);
  void AddBill(const v1::Traffic& traffic, ArmUnit& side);
  int Intern(const v1::Versions& versions);

  const v1::Canary& canary_;
  const PriceTable& prices_;
  const absl::Time now_;
  const ChatIsOpen chat_is_open_;
  std::vector<store::v1::CanaryRunRecord> runs_;
  CanaryData data_;
};

// Sums sides up.
class ArmTally {
 public:
  void Add(const ArmUnit& side, std::optional<double> cap_usd);
  v1::ArmTotals Finish();

 private:
  v1::ArmTotals totals_;
  double output_as_input_usd_ = 0;
  std::vector<absl::Duration> latencies_;
};

}  // namespace perch
