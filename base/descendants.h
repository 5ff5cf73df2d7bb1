#pragma once

#include <sys/wait.h>

#include <csignal>

#include "absl/time/clock.h"
#include "base/process_table.h"
#include "base/steady_time.h"

namespace perch {

// Kills and reaps all under this process, which is their subreaper. It gives up after `patience`.
inline void KillDescendants(absl::Duration patience = absl::Seconds(2)) {
  for (const absl::Time deadline = SteadyNow() + patience; SteadyNow() < deadline;) {
    for (const ProcessInfo& process : DescendantsOf(getpid())) SignalProcess(process, SIGKILL);
    const pid_t reaped = waitpid(-1, nullptr, WNOHANG);
    if (reaped < 0) return;
    if (reaped == 0) absl::SleepFor(absl::Milliseconds(1));
  }
}

}  // namespace perch
