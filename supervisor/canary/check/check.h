// The three layers of `perch canary check`. docs/canary-check.md says what each check shows.
//
// While a layer runs, SIGINT, SIGTERM and SIGHUP end it. Once it has cleaned up, the signal takes
// its earlier course, and if the process survives that, the layer returns CANCELLED. It returns no
// other error: what cannot run is a blocked result. Run one layer at a time in a process.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/status.h"
#include "perch/v1/check.pb.h"
#include "policy/home.h"
#include "supervisor/canary/corpus/scenario.h"
#include "supervisor/client/client.h"

namespace perch {

struct CheckOptions {
  std::vector<v1::Path> paths = {v1::PATH_DIRECT, v1::PATH_HEADROOM, v1::PATH_CAVEMAN};
  // Some of CheckNames(). Empty for all.
  std::vector<std::string> only;
  std::vector<Scenario> scenarios;
  uint32_t budget = 1024;
  // Leaves the directories of failed checks.
  bool keep = false;
  // Gets each result as soon as there is one.
  std::function<void(const v1::CheckResult&)> on_result;
};

// Those of the hermetic and the pinned layer.
std::vector<std::string> CheckNames();

// Each of these adds its results to `report` and updates its status.
absl::Status RunHermeticLayer(const CheckOptions& options, v1::CheckReport& report);

// Runs on the proxies among the paths, as `home` configures them. A whole run's result for each is
// recorded through `client`.
absl::Status RunPinnedLayer(const CheckOptions& options, const Home& home, Client& client,
                            v1::CheckReport& report);

// Whose daemon, agents and accounts the live layer uses.
struct LiveUser {
  Client& client;
  std::string tenant;
  v1::Environment environment;
  std::vector<std::string> agents;
};
inline constexpr double kLiveSpendLimitUsd = 1;

absl::Status RunLiveLayer(const CheckOptions& options, const LiveUser& user,
                          v1::CheckReport& report);

}  // namespace perch
