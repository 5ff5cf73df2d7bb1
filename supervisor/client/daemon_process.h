// Finding, starting and outwaiting the daemon's process.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/status.h"
#include "policy/home.h"

namespace perch {

// What `perch serve` exits with if another daemon has its home.
inline constexpr int kAlreadyServingCode = 5;

// The pid of the daemon that listens in `home`, if one does. 0 if it is in another PID namespace.
absl::StatusOr<std::optional<pid_t>> FindDaemon(const Home& home);

// The id of the session of `home` that this process runs in. Empty if there is none.
std::string EnclosingSession(const Home& home);

// Returns once a daemon listens in `home`. Starts one if none has appeared after `patience`. Any
// number of processes may race here. If the daemon cannot start, the error has its words. Inside
// a session of `home` it starts none, and only waits a while.
absl::Status EnsureDaemon(const Home& home, absl::Duration patience);

// Returns once the daemon that FindDaemon called `pid` is gone.
absl::Status AwaitDaemonExit(const Home& home, pid_t pid);

}  // namespace perch
