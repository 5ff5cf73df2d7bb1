#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "artifacts/store/artifact_files.h"
#include "artifacts/store/artifact_reader.h"
#include "artifacts/store/artifact_writer.h"
#include "base/database.h"
#include "base/event_loop.h"
#include "base/status.h"

namespace perch {

// Before the ref, in the key of an artifact's record.
inline constexpr char kArtifactKeyPrefix[] = "artifact/";

// Immutable content by ref: compressed frames in files, and their index in the database. Safe to
// call from any thread. Every call that returns OK has made its change durable.
class ArtifactStore {
 public:
  using Record = store::v1::ArtifactRecord;

  // `database` must outlive this.
  ArtifactStore(Database& database, std::string directory, ArtifactLayout layout = {})
      : database_(database), files_(database, std::move(directory)), layout_(layout) {}

  const std::string& directory() const { return files_.directory(); }

  // Starts an artifact. `description` has its owner, its kind and its pin. The same `seed` gives
  // the same ref, so sealing again after a crash leaves nothing behind. ABORTED while an earlier
  // writer of that ref, or what it finished, still exists.
  absl::StatusOr<ArtifactWriter> Create(const std::string& tenant, v1::Artifact description,
                                        absl::string_view seed);
  // Makes finished artifacts exist, in one write with `batch`. Safe to repeat. One that exists
  // already keeps its pin.
  absl::Status Commit(const std::vector<FinishedArtifact>& artifacts, Batch batch);

  // Also finds an artifact that has expired. NOT_FOUND if the tenant has no such ref.
  absl::StatusOr<Record> Find(const std::string& tenant, const std::string& ref) const;
  // As Find, and also finds a borrowed artifact.
  absl::StatusOr<Record> FindReadable(const std::string& tenant, const std::string& ref) const;
  // Also opens a borrowed one. NOT_FOUND also if its bytes are gone, with the reason "expired" or
  // "purged".
  absl::StatusOr<ArtifactReader> Open(const std::string& tenant, const std::string& ref) const;
  // For an artifact that is finished, whether or not it is committed yet.
  absl::StatusOr<ArtifactReader> Open(Record record) const;

  // An artifact that is kept elsewhere, and can be read here for a while. It is not in the
  // database, so nothing lists it, charges for it or copies it.
  struct Loan {
    Record record;
    // Has the frames for as long as this lives, unless the record has them or they were not
    // fetched.
    std::string file;
  };
  // Returns null if there is none.
  using Lender = std::function<std::shared_ptr<const Loan>(const std::string& ref)>;
  // It is asked for the refs that this store does not know. Call it before any other thread reads.
  void BorrowFrom(Lender lender) { lender_ = std::move(lender); }
  // The errors that this store gives, for those who keep artifacts elsewhere.
  static absl::Status NoSuchRef(const std::string& ref);
  static absl::Status CheckNotExpired(const Record& record);

  absl::StatusOr<Record> SetPinned(const std::string& tenant, const std::string& ref, bool pinned);
  // What the tenant's artifacts take.
  absl::StatusOr<uint64_t> StoredBytes(const std::string& tenant) const;
  absl::StatusOr<std::map<std::string, uint64_t>> StoredBytesByTenant() const;
  // A tenant's, with those that are being written.
  absl::StatusOr<uint64_t> UsedBytes(const std::string& tenant) const;

  // The next few records of every tenant, expired ones too, in the order of their refs. `position`
  // is empty or the last ref seen, and is moved on. None means the end.
  absl::StatusOr<std::vector<Record>> List(std::string& position) const;
  // The same for the unpinned artifacts that were made before `time`, oldest first.
  absl::StatusOr<std::vector<Record>> ListOlder(absl::Time time, std::string& position) const;

  enum class Removal { kByAge, kOnRequest };
  // What is left of `record` if it goes now.
  static Record Tombstone(const Record& record, Removal removal);
  // Removes the bytes of those of `records` that are not pinned, and returns them. Their refs say
  // so before any file goes, unless the disk is too full to record it.
  absl::StatusOr<std::vector<Record>> Expire(const std::vector<Record>& records, Removal removal);
  // Forgets the refs that expired before `time`.
  absl::Status ForgetExpired(absl::Time time);
  // Removes the files that were never committed, and those whose expiry a crash cut short. The work
  // does not depend on how much is stored.
  absl::Status RemoveOrphans();
  // Until the result is destroyed, the files of artifacts that expire stay, for a later
  // RemoveOrphans. Only a disk that is too full to record an expiry overrides that.
  std::shared_ptr<void> PreserveFiles() const { return files_.Preserve(); }
  std::string FileOf(const std::string& ref) const { return files_.PathOf(ref); }
  // As List, at the moment of `snapshot`.
  static absl::StatusOr<std::vector<Record>> List(const Database::Snapshot& snapshot,
                                                  std::string& position);
  // Whether the database has never heard of the file of `ref`. Nothing removes such a file.
  absl::StatusOr<bool> IsStray(const std::string& ref) const;

 private:
  absl::Status Charge(const std::map<std::string, int64_t>& change_by_tenant, Batch& batch) const;
  absl::StatusOr<std::vector<Record>> RecordExpiry(const std::vector<Record>& records,
                                                   Removal removal);
  absl::StatusOr<bool> NeedsFile(const std::string& ref) const;
  std::shared_ptr<const Loan> FindLoan(const std::string& tenant, const std::string& ref) const;

  Database& database_;
  ArtifactFiles files_;
  const ArtifactLayout layout_;
  Lender lender_;
  // Held while a record is read, changed and written back.
  mutable std::mutex mutex_;
  // Compress the frames of all writers.
  WorkerPool packers_{3};
};

}  // namespace perch
