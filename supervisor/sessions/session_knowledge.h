// A session's Memory and Context, before its launch and after its end. Every call blocks.
#pragma once

#include <string>

#include "perch/gateway/v1/gateway.pb.h"
#include "supervisor/sessions/sealer.h"
#include "supervisor/sessions/services.h"

namespace perch {

struct KeptServer {
  // Its keeper's.
  std::string directory;
  // The keeper, for the caller to reap, or 0 if it was running already.
  pid_t started = 0;
};
// Sees to it that a stdio server has its keeper, which is among perch's `programs`.
absl::StatusOr<KeptServer> KeepServer(const Home& home, const std::string& programs,
                                      const Environment& environment, const SourceConfig& config,
                                      const std::string& token);

// Takes every configured source's token out of `environment`, and returns them.
Environment TakeSourceTokens(const KnowledgeConfig& config, Environment& environment);

// Adds the session's sources to its gateway's plan, and starts the keepers of those that speak
// stdio. A token is looked for in `tokens`, and then among the daemon's variables. `network` are
// those that the gateway will reach the sources by.
void PlanSources(Services& services, const v1::Session& session, const Environment& tokens,
                 const Environment& network, gateway::v1::Plan& plan);

// Seals the result of each call that the gateway left in `session_directory`. Safe to repeat.
absl::Status StoreCalls(const std::string& session_directory, Sealer& sealer, v1::Session& session);

}  // namespace perch
