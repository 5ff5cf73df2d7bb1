// Changes to archived artifacts whose node cannot make them. Any node may. They block.
#pragma once

#include <set>
#include <string>

#include "perch/v1/artifact_service.pb.h"
#include "supervisor/archive/archived_records.h"

namespace perch {

// Also finds one that has expired. NOT_FOUND if the tenant has no such ref.
absl::StatusOr<ArchivedRecords::Record> FindOrphan(const ArchivedRecords& archive,
                                                   const std::string& tenant,
                                                   const std::string& ref);

// As ArtifactStore::SetPinned.
absl::StatusOr<ArtifactStore::Record> PinOrphan(const ArchivedRecords& archive,
                                                const std::string& tenant, const std::string& ref,
                                                bool pinned);

// As Purge, quotes included. A request without refs leaves out what the nodes `node_ids` copied.
// `on_purged` gets each ref whose bytes are gone, and `owners` their owners.
absl::StatusOr<v1::PurgeArtifactsResponse> PurgeOrphans(
    const ArchivedRecords& archive, const std::string& tenant,
    const v1::PurgeArtifactsRequest& request, const std::set<std::string>& node_ids,
    const std::function<void(const std::string&)>& on_purged,
    std::set<std::string>* owners = nullptr);

}  // namespace perch
