#pragma once

#include <string>

#include "base/status.h"
#include "perch/v1/canary.pb.h"
#include "policy/config.h"

namespace perch {

// "direct", "headroom" or "caveman".
std::string NameOfPath(v1::Path path);

// Checks `spec`, and fills in its defaults. INVALID_ARGUMENT names what is wrong, and
// FAILED_PRECONDITION a proxy that the config lacks.
absl::StatusOr<v1::CanarySpec> CompleteSpec(v1::CanarySpec spec, const Config& config);

// The proxy of `path` as it is configured.
v1::ProxySetup SetupOf(v1::Path path, const PathsConfig& paths);
// Equal for equal setups, and for no others.
std::string NameOfSetup(const v1::ProxySetup& setup);

absl::Status CheckWeights(const v1::CanarySpec& spec);

// The arm's position. NOT_FOUND lists the arms that there are.
absl::StatusOr<int> FindArm(const v1::CanarySpec& spec, const std::string& name);

// Whether it runs just as the control does, and so shows only the noise.
inline bool IsSameAsControl(const v1::Arm& arm, const v1::CanarySpec& spec) {
  return arm.path() == spec.arms(0).path() && arm.model() == spec.arms(0).model() &&
         arm.style() == spec.arms(0).style();
}

}  // namespace perch
