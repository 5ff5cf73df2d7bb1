#pragma once

#include "perch/v1/session.pb.h"
#include "supervisor/sessions/sealer.h"

namespace perch {

// What a reader of the ended `session` needs first, within its budget: an agent's final message or
// a command's output, then stderr where that may explain a failure, then a failed check's output.
absl::StatusOr<v1::Projection> ProjectSession(const v1::Session& session, const Sealer& sealer);

}  // namespace perch
