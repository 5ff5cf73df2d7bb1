// Node writes to a pipe asynchronously, and process.exit() drops what the pipe had no room for. A
// file would avoid that, but `> /dev/stdout` would then truncate it. So sessions write to pipes,
// and Node programs preload a script that makes their writes to those two pipes block.
#pragma once

#include "base/environment.h"
#include "base/status.h"
#include "policy/home.h"

namespace perch {

absl::Status InstallNodePreload(const Home& home);
// For a session whose user cannot enter the home.
absl::Status CopyNodePreload(const std::string& directory);

// Adds the script in `directory` to NODE_OPTIONS.
void AddNodePreload(const std::string& directory, Environment& environment);

}  // namespace perch
