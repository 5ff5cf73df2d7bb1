#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tests/fakes/agent/invocation.h"
#include "tests/fakes/agent/script.h"

namespace perch::fakes {

struct Launch {
  Invocation invocation;
  std::string directory;
  std::string prompt;
};

// Appends the launch, with this process's pid and environment, to `path`.
absl::Status RecordLaunch(const Launch& launch, const std::string& path);

// Performs `steps`, then prints the final event unless a step has. A step that
// ends the run, or a signal, ends the process from inside this call.
absl::Status Play(const Launch& launch, const std::vector<Step>& steps);

}  // namespace perch::fakes
