#pragma once

#include <optional>

#include "executors/agents/outcome.h"
#include "perch/keeper/v1/keeper.pb.h"
#include "perch/store/v1/records.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

struct LaunchPlan {
  // For the keeper: Prepare if a gateway must report first, and otherwise Launch.
  keeper::v1::Request request;
  // Set in place of that, if the session must not run.
  std::optional<Outcome> refusal;
  // The session, with what planning has found out.
  v1::Session session;
};

// Readies an admitted session's workspace and works out what its keeper is to do next. `gateway` is
// that keeper's answer to an earlier Prepare. It blocks, and is safe to repeat as long as nothing
// was launched. NOT_FOUND means that the program is missing.
absl::StatusOr<LaunchPlan> PlanLaunch(Services& services, store::v1::SessionRecord record,
                                      const v1::Environment& variables,
                                      const std::optional<keeper::v1::Gateway>& gateway);

}  // namespace perch
