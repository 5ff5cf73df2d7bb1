#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "executors/keeper/control.h"
#include "executors/keeper/family.h"
#include "executors/keeper/session_directory.h"
#include "policy/agent.h"

namespace perch {

// What the steps of one session share.
struct Keeper {
  const SessionDirectory& directory;
  Control& control;
  Family& family;
};

struct StepPlan {
  keeper::v1::Step step;
  keeper::v1::Limits limits;
  // The files for stdout and stderr, or one for both.
  std::vector<std::string> output_files;
  // Whose events stdout holds.
  std::optional<Agent> agent;
  // The daemon hears how much of the output is durable.
  bool report_output = false;
  bool cancellable = true;
};

struct StepResult {
  keeper::v1::StepExit exit;
  bool succeeded = false;
};

// Runs one step. On OK all of its processes have ended and its output is durable. After an error
// they have been killed, and the output cannot be trusted to be whole.
absl::StatusOr<StepResult> RunStep(const Keeper& keeper, StepPlan plan);

}  // namespace perch
