// What the commands about one session share.
#pragma once

#include <string>

#include "supervisor/cli/context.h"

namespace perch {

// The session in its terminal state.
absl::StatusOr<v1::Session> AwaitEnd(Context& context, const std::string& id);

// Prints the session's result, and returns the exit code that its state calls for.
absl::StatusOr<ExitCode> PrintOutcome(Context& context, const v1::Session& session);

}  // namespace perch
