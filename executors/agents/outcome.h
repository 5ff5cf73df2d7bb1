#pragma once

#include <string>

#include "executors/agents/transcript.h"
#include "perch/keeper/v1/keeper.pb.h"
#include "perch/v1/outcome.pb.h"

namespace perch {

struct Outcome {
  v1::ExitReason reason = v1::EXIT_REASON_UNSPECIFIED;
  // The cause in words, on one line. It may quote the agent. Empty for COMPLETED.
  std::string detail;
};

// Decides how an executor ended. `transcript` is null for a plain command. Exit 0 is not enough for
// an agent, whose stream must also end in a completed turn. The keeper's own reason for stopping it
// comes first, except that an agent which only lingered is judged by its stream alone.
Outcome JudgeExecutor(const keeper::v1::StepExit& exit, const Transcript* transcript);

// The terminal state that goes with `reason`.
v1::SessionState StateFor(v1::ExitReason reason);

// Advice for an agent that has no credentials.
absl::string_view HowToAuthenticate(Agent agent);

}  // namespace perch
