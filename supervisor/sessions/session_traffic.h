#pragma once

#include "perch/gateway/v1/gateway.pb.h"
#include "perch/v1/session.pb.h"
#include "supervisor/sessions/sealer.h"

namespace perch {

// Seals what the gateway of an ended session left in `session_directory`, and sets the session's
// `traffic` from it. Safe to repeat.
absl::StatusOr<gateway::v1::Account> StoreTraffic(const std::string& session_directory,
                                                  Sealer& sealer, v1::Session& session);

}  // namespace perch
