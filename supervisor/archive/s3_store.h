#pragma once

#include <memory>

#include "base/environment.h"
#include "policy/cluster_config.h"
#include "supervisor/archive/object_store.h"

namespace perch {

// The keys under `config.prefix` in a bucket, which is addressed by path. A request fails once it
// has moved no byte for `patience`, and then for a few seconds all fail at once. It asks the store
// nothing yet. FAILED_PRECONDITION if `environment` lacks the credentials.
absl::StatusOr<std::unique_ptr<ObjectStore>> OpenS3Store(const ArchiveConfig& config,
                                                         const Environment& environment,
                                                         absl::Duration patience);

}  // namespace perch
