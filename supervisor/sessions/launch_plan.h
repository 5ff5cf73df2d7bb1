#pragma once

#include <string>

#include "perch/keeper/v1/keeper.pb.h"
#include "perch/store/v1/records.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

struct LaunchPlan {
  keeper::v1::Launch launch;
  std::string agent_version;
};

// Readies an admitted session's workspace and works out what its keeper is to run. It blocks, and
// is safe to repeat as long as nothing was launched. NOT_FOUND means that the program is missing.
absl::StatusOr<LaunchPlan> PlanLaunch(Services& services, const store::v1::SessionRecord& record,
                                      const v1::Environment& variables);

}  // namespace perch
