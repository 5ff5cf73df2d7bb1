// Removing what is stored: by age, and on request.
#pragma once

#include <string>

#include "perch/v1/artifact_service.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Expires old artifacts, and later forgets their refs, sessions and keys. For the loop's thread
// only.
class Collector {
 public:
  explicit Collector(Services& services) : services_(services) {}

  // Collects from now on, the first time after a delay that keeps it out of start-up.
  void Start();

 private:
  void Collect();
  void ForgetSessions();

  Services& services_;
  Pending next_;
};

// Expires the artifacts that `request` selects, and removes what ended sessions quote of them. It
// blocks, and waits for the loop.
absl::StatusOr<v1::PurgeArtifactsResponse> Purge(Services& services, const std::string& tenant,
                                                 const v1::PurgeArtifactsRequest& request);

// With the time at which it will expire.
v1::Artifact Describe(const ArtifactStore::Record& record, const StoreConfig& config);

}  // namespace perch
