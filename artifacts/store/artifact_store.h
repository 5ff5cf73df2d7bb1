#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "artifacts/store/artifact_reader.h"
#include "artifacts/store/artifact_writer.h"
#include "base/database.h"
#include "base/status.h"

namespace perch {

// Immutable content by ref: compressed frames in files, and their index in the database. Safe to
// call from any thread. Every call that returns OK has made its change durable.
class ArtifactStore {
 public:
  using Record = store::v1::ArtifactRecord;

  // `database` must outlive this.
  ArtifactStore(Database& database, std::string directory)
      : database_(database), directory_(std::move(directory)) {}

  // Starts an artifact, which must end in Commit or Discard. `description` has its owner, its kind
  // and its pin. The same `seed` gives the same ref, so sealing again after a crash leaves nothing
  // behind.
  ArtifactWriter Create(const std::string& tenant, v1::Artifact description,
                        absl::string_view seed) const;
  // Makes finished artifacts exist, in one write with `batch`. Safe to repeat.
  absl::Status Commit(const std::vector<Record>& records, Batch batch) const;
  // For an artifact that Commit was never called for.
  void Discard(const std::string& ref) const;

  // Also finds an artifact that has expired. NOT_FOUND if the tenant has no such ref.
  absl::StatusOr<Record> Find(const std::string& tenant, const std::string& ref) const;
  // NOT_FOUND also if it has expired, which the message then says.
  absl::StatusOr<ArtifactReader> Open(const std::string& tenant, const std::string& ref) const;
  // For an artifact that is finished, whether or not it is committed yet.
  absl::StatusOr<ArtifactReader> Open(Record record) const;

  absl::StatusOr<Record> SetPinned(const std::string& tenant, const std::string& ref,
                                   bool pinned) const;
  // What the tenant's artifacts take.
  absl::StatusOr<uint64_t> StoredBytes(const std::string& tenant) const;

  // The next few artifacts that have not expired, of `tenant` or, if that is empty, of all.
  // `position` starts empty, and is moved on. None means the end.
  absl::StatusOr<std::vector<Record>> List(const std::string& tenant, std::string& position) const;
  // The same for the unpinned artifacts that were made before `time`, oldest first.
  absl::StatusOr<std::vector<Record>> ListOlder(absl::Time time, std::string& position) const;

  // Removes the bytes of those of `records` that are not pinned, and returns them. Their refs then
  // say that they expired. Files go first, so that this frees a disk that is too full to write to.
  absl::StatusOr<std::vector<Record>> Expire(const std::vector<Record>& records) const;
  // Forgets the refs that expired before `time`.
  absl::Status ForgetExpired(absl::Time time) const;
  // Removes files that a crash left with no record.
  absl::Status RemoveOrphans() const;

 private:
  std::string FileOf(const std::string& ref) const;
  absl::Status Charge(const std::map<std::string, int64_t>& change_by_tenant, Batch& batch) const;
  absl::StatusOr<bool> IsInUse(const std::string& ref) const;

  Database& database_;
  std::string directory_;
  // Held while a record is read, changed and written back.
  mutable std::mutex mutex_;
  // The refs that have files, or may have, and no record yet. It has its own lock.
  mutable std::mutex writing_mutex_;
  mutable std::set<std::string> writing_;
};

}  // namespace perch
