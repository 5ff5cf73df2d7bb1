#pragma once

#include <vector>

#include "perch/v1/check.pb.h"
#include "supervisor/cli/command.h"

namespace perch {

Command CanaryCheckCommand();

// Runs the pinned layer on the proxies among `paths`, with progress on stderr, and records each
// result that is not blocked. Without a proxy among them it passes. SIGINT, SIGTERM or SIGHUP ends
// it and then takes its earlier course; if the process survives that, it returns CANCELLED.
absl::StatusOr<v1::CheckReport> RunPinnedCheck(Context& context,
                                               const std::vector<v1::Path>& paths);

}  // namespace perch
