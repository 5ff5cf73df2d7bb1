// Settling a session's path before its launch.
#pragma once

#include <optional>
#include <string>

#include "executors/agents/model_route.h"
#include "executors/agents/outcome.h"
#include "perch/keeper/v1/keeper.pb.h"
#include "perch/store/v1/records.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

// An executor that is about to be launched.
struct ExecutorSite {
  // Absent for a command.
  std::optional<Agent> agent;
  std::string program;
  std::string directory;
  const Environment& environment;
  // What was taken out of that for the sources.
  const Environment& source_tokens;
};

// With neither a step nor a refusal, the executor can be launched.
struct PathPlan {
  // The gateway to start first. Its report decides the rest.
  std::optional<keeper::v1::Step> gateway_step;
  std::optional<Outcome> refusal;
  // The executor's model traffic goes to the gateway that has reported.
  bool routes_model = false;
  // An agent's.
  ModelRoute route;
};

// Takes the next step, and updates the session's path, its reason, its warnings and its sources.
// `gateway` is what the keeper has reported, if it was told to start one. It blocks, and is safe to
// repeat.
absl::StatusOr<PathPlan> PlanPath(Services& services, const ExecutorSite& site,
                                  const std::optional<keeper::v1::Gateway>& gateway,
                                  store::v1::SessionRecord& record);

// Records the fault in a gateway's report, if it has one.
void NoteGatewayFault(const keeper::v1::Gateway& gateway, v1::Session& session);

// The state that a proxy keeps for a chat, or for a session outside one, by its id.
inline std::string LeaseDirectory(const Home& home, const std::string& id) {
  return JoinPath(home.leases(), id);
}

}  // namespace perch
