// Retention for what no node is left to expire. Any node may sweep, also several at once.
#pragma once

#include "policy/config.h"
#include "supervisor/archive/archived_records.h"

namespace perch {

absl::Duration SweepInterval(const StoreConfig& config);

// Removes what has outlived `config` at `now` by one interval more, which leaves a node that is
// alive the time to say otherwise. Ages count from an object's last write. It does nothing if some
// node has swept within the last half interval.
absl::Status SweepArchive(const ArchivedRecords& archive, const StoreConfig& config,
                          absl::Time now);

}  // namespace perch
