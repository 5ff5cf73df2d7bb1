#pragma once

#include "artifacts/projection/compressor.h"
#include "perch/v1/session.pb.h"
#include "supervisor/sessions/sealer.h"

namespace perch {

// What a reader of the ended `session` needs first, within its budget: an agent's final message or
// a command's output, the changed files, the failed commands, stderr unless an agent succeeded, and
// a failed check's output. `compressor` may be null.
absl::StatusOr<v1::Projection> ProjectSession(const v1::Session& session, const Sealer& sealer,
                                              const Compressor* compressor);

}  // namespace perch
