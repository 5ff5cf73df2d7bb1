#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "perch/store/v1/records.pb.h"
#include "perch/v1/artifact_service.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Copies this node's sealed artifacts and final session records to an S3-compatible store, and
// reads those of nodes that are gone. Safe to call from any thread. Reads block, and are
// UNAVAILABLE if the store does not answer.
class Archive {
 public:
  // Call it before any other thread uses the database. It does not wait for the store.
  static absl::StatusOr<std::unique_ptr<Archive>> Open(Services& services);
  // For a daemon without an archive, whose results the next one that has must still copy.
  static absl::Status NoteAbsence(Services& services);
  virtual ~Archive() = default;

  virtual void StartCopying() = 0;
  // For good. Reads go on working.
  virtual void StopCopying() = 0;
  // For good, and it ends the reads under way. Call it before waiting for the threads that read.
  virtual void StopReading() = 0;
  // How many changes are still to be copied, and why the last attempt failed.
  virtual uint64_t Backlog() const = 0;
  virtual absl::Status Health() const = 0;

  // By its whole id.
  virtual absl::StatusOr<std::optional<store::v1::SessionRecord>> FindSession(
      const std::string& tenant, const std::string& id) = 0;
  // Makes `services.artifacts.FindReadable` find an archived artifact for the next minute at least,
  // and with `with_bytes` makes `Open` open it. `Find` goes on seeing only the node's own. Returns
  // false if the archive has no such ref of the tenant's.
  virtual absl::StatusOr<bool> Borrow(const std::string& tenant, const std::string& ref,
                                      bool with_bytes) = 0;
  // These two are for artifacts that no node has any more. NOT_FOUND as in the store.
  virtual absl::StatusOr<v1::Artifact> SetPinned(const std::string& tenant, const std::string& ref,
                                                 bool pinned) = 0;
  // Applies the request's other conditions to each of its `refs`. If it has none, then to all that
  // was copied by nodes other than `node_ids`, which purge their own. It adds the selected
  // artifacts' owners to `owners`.
  virtual absl::StatusOr<v1::PurgeArtifactsResponse> Purge(const std::string& tenant,
                                                           const v1::PurgeArtifactsRequest& request,
                                                           const std::set<std::string>& node_ids,
                                                           std::set<std::string>& owners) = 0;
};

}  // namespace perch
