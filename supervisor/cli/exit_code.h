#pragma once

#include "supervisor/client/daemon_process.h"

namespace perch {

// What `perch` exits with. Scripts rely on these, and docs/cli.md repeats them.
enum class ExitCode {
  kOk = 0,
  // Also no match for `grep`, a fault that `doctor` found, and a purge that missed a node.
  kNotSucceeded = 1,
  // INVALID_ARGUMENT, whether the CLI or the daemon found it.
  kUsage = 2,
  // Any other error, such as a valid request that names no session.
  kError = 3,
  // `wait --timeout` gave up on a session that has not ended, or `drain --timeout` on a node.
  kStillRunning = 4,
  // `serve` found another daemon on its home.
  kAlreadyServing = kAlreadyServingCode,
  // `canary check`: nothing failed, and something could not run.
  kBlocked = 6,
};

}  // namespace perch
