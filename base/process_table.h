// Other processes, as /proc shows them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/unique_fd.h"

namespace perch {

// Within one boot, `pid` and `start_ticks` together name one process.
struct ProcessInfo {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t unix_session = 0;
  uint64_t start_ticks = 0;
  uint32_t threads = 0;
  uint64_t resident_bytes = 0;
  bool zombie = false;
  // False for a kernel's thread, and once it has begun to exit.
  bool has_memory = false;
  // The size of the variables that it started with. Nothing while exec is still laying them out.
  std::optional<uint64_t> environment_bytes;
};

// Nothing if the process is gone.
std::optional<ProcessInfo> ReadProcess(pid_t pid);
bool IsExitingOrGone(pid_t pid);
std::vector<ProcessInfo> AllProcesses();
// Children, their children and so on. One that forks meanwhile may be missed, so callers repeat.
std::vector<ProcessInfo> DescendantsOf(pid_t root);

// The clock of `ProcessInfo::start_ticks`.
uint64_t TicksSinceBoot();
// Differs after every restart of the machine.
std::string BootId();

// Processes, started at `since_ticks` or later, that began with a "NAME=value" which `matches`. It
// may leave some out, so callers repeat until it finds none. Then there is none, not even one that
// was forking or inside exec meanwhile, unless the table did not settle within a second.
std::vector<ProcessInfo> StartedWithVariable(absl::FunctionRef<bool(absl::string_view)> matches,
                                             uint64_t since_ticks = 0);
// Resident memory with shared pages divided among their users. Costlier than `resident_bytes`.
uint64_t ProportionalBytes(const ProcessInfo& process);

// Readable once the process has exited. Not valid if it is gone.
UniqueFd OpenPidFd(pid_t pid);
// Signals `process` through a pidfd, and never another that has taken its pid. False if it is gone
// or belongs to another user.
bool SignalProcess(const ProcessInfo& process, int signal);
// False if the process still runs after `timeout`. It is not reaped.
bool AwaitExit(pid_t pid, absl::Duration timeout);

}  // namespace perch
