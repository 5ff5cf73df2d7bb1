// How long artifacts and sessions stay.
#pragma once

#include "supervisor/sessions/services.h"

namespace perch {

// Expires old artifacts and repositories, and later forgets refs, sessions and keys. For the loop's
// thread only.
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

// Whether it is pinned, or its session has not ended and may still need it. If in doubt, it is.
bool IsProtected(const Services& services, const ArtifactStore::Record& record);

// With the time at which it will expire.
v1::Artifact Describe(const ArtifactStore::Record& record, const StoreConfig& config);

}  // namespace perch
