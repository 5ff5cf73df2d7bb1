#pragma once

#include <map>

#include "perch/v1/canary_report.pb.h"
#include "routing/canary/gates.h"
#include "routing/canary/units.h"

namespace perch {

// `proxies` has the proxy of each arm that has one. The result depends on the arguments alone.
v1::CanaryReport BuildReport(const v1::Canary& canary, const CanaryData& data,
                             const std::map<v1::Path, ProxyStanding>& proxies, bool with_history);

}  // namespace perch
