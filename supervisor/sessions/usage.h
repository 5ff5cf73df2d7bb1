#pragma once

#include <string>

#include "executors/agents/transcript.h"
#include "policy/prices.h"

namespace perch {

// This session's own tokens. `earlier` is the agent's last cumulative report in the same
// conversation. Tokens that the agent gives no model for go to `model`.
UsageByModel OwnUsage(const Transcript& transcript, const UsageByModel& earlier,
                      const std::string& model);

// Its basis is UNSPECIFIED if nothing was reported.
v1::Usage TotalUsage(const UsageByModel& usage);

}  // namespace perch
