// The conditions for promoting an arm, and the verdict that follows from them.
#pragma once

#include <optional>
#include <string>

#include "perch/v1/canary_report.pb.h"
#include "routing/canary/comparison.h"

namespace perch {

// A proxy as it is configured now.
struct ProxyStanding {
  v1::ProxySetup setup;
  // The last pinned check of that.
  std::optional<v1::ProxyCheck> check;
};

// What is known of a candidate besides its own report.
struct GateFacts {
  const v1::Canary& canary;
  const v1::ArmTotals& control;
  const Comparison& comparison;
  // Absent on Direct.
  std::optional<ProxyStanding> proxy;
  // In a bench, how many more pairs it takes for each task to have enough.
  uint64_t missing_repeats = 0;
  std::string unpriced_model;
};

// Sets the gates, the verdict, the summary, the units needed and the config change of a report that
// has the rest.
void JudgeArm(const GateFacts& facts, v1::ArmReport& report);

}  // namespace perch
