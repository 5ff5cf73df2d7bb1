#pragma once

#include <string>

#include "perch/keeper/v1/keeper.pb.h"

namespace perch {

// Kills what still runs of a session whose keeper is gone, and waits a few seconds at most for it
// to end. With a cgroup, that is everything. Without one, it is the latest step's Unix session, the
// processes that carry the session's id in their environment, and the descendants of both.
void KillLeftovers(const std::string& session_id, const keeper::v1::StartMarker& marker);

}  // namespace perch
