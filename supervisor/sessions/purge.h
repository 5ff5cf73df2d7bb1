#pragma once

#include <set>
#include <string>

#include "perch/v1/artifact_service.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Removes what a session's record quotes of its artifacts. Returns whether there was anything.
bool ClearQuotes(v1::Session& session);

// Does so for those of `ids` that are the tenant's and have ended, and returns those that had any.
// It waits for the loop, so give it few.
absl::StatusOr<std::set<std::string>> ClearStoredQuotes(Services& services,
                                                        const std::string& tenant,
                                                        const std::set<std::string>& ids,
                                                        bool dry_run);

// INVALID_ARGUMENT if it has no condition, or a wrong one.
absl::Status CheckPurgeRequest(const v1::PurgeArtifactsRequest& request);

// Expires the artifacts that `request` selects, and removes what ended sessions quote of them, also
// of those that expired earlier. So repeating it completes one that a crash cut short. It blocks,
// and waits for the loop.
absl::StatusOr<v1::PurgeArtifactsResponse> Purge(Services& services, const std::string& tenant,
                                                 const v1::PurgeArtifactsRequest& request);

}  // namespace perch
