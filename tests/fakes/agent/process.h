// What the fake agent does with signals, descriptors and children.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace perch::fakes {

// Writes without buffering. Exits with status 1 if the reader is gone.
void WriteOrExit(int fd, std::string_view bytes);

// Holds back SIGINT and SIGTERM from now on. They take effect only in the calls
// below that report one, so they never split an event.
void DeferStopSignals();

// Waits for a deferred signal and returns it, or 0 once `seconds` have passed.
int WaitForStopSignal(double seconds);
int WaitForStopSignal();

// Only SIGKILL ends this.
[[noreturn]] void HangIgnoringSignals();

// Leaves no core file.
[[noreturn]] void DieBySignal(int signal);

struct ShellResult {
  // Also the id of the command's Unix session and process group.
  pid_t pid = 0;
  // Stdout and stderr together.
  std::string output;
  int exit_code = 0;
  // If not 0, this signal ended the wait and the command is still running.
  int stop_signal = 0;
};

// Runs `command` with /bin/sh in a Unix session of its own. Does not wait for
// what the command leaves in the background.
absl::StatusOr<ShellResult> RunShell(const std::string& command);

// Starts a program and returns a socket that is joined to its stdin and stdout.
absl::StatusOr<int> StartOnSocket(std::vector<std::string> command);

enum class Escape : uint8_t { kNone, kSetsid, kDoubleFork };

// A process that only sleeps, for a supervisor to find and kill.
struct Straggler {
  Escape escape;
  bool ignore_signals;
  bool hold_stdout;
  double seconds;
};

// Returns the straggler's pid once all of its properties are in effect.
absl::StatusOr<pid_t> StartStraggler(const Straggler& straggler);

}  // namespace perch::fakes
