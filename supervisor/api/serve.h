#pragma once

#include "base/status.h"
#include "policy/home.h"

namespace perch {

// Runs the daemon for `home`, logging to stderr, until SIGINT, SIGTERM or the Shutdown call. Call
// it before any other thread exists. ALREADY_EXISTS if another daemon has this home.
absl::Status Serve(const Home& home);

}  // namespace perch
