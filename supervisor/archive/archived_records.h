#pragma once

#include <optional>
#include <set>
#include <string>

#include "artifacts/store/artifact_store.h"
#include "perch/store/v1/archive_records.pb.h"
#include "supervisor/archive/object_store.h"

namespace perch {

// Raised when an earlier release would misread an object.
inline constexpr uint32_t kArchiveVersion = 1;

// Each is followed by a ref or an id. docs/formats.md describes them.
inline constexpr char kArchivedArtifacts[] = "artifacts/";
inline constexpr char kArchivedFrames[] = "frames/";
inline constexpr char kArchivedTombstones[] = "gone/";
inline constexpr char kArchivedSessions[] = "sessions/";

// The objects of artifacts and sessions, and the order in which they change. Safe to call from any
// thread. A change that fails may be half made, and is safe to repeat. A record that is damaged is
// DATA_LOSS, and one of a later release FAILED_PRECONDITION.
class ArchivedRecords {
 public:
  using Record = store::v1::ArchivedRecord;
  using Found = absl::StatusOr<std::optional<Record>>;

  // `objects` must outlive this.
  explicit ArchivedRecords(ObjectStore& objects) : objects_(objects) {}

  ObjectStore& objects() const { return objects_; }

  // Of any tenant. They take any text for a name.
  Found FindSession(const std::string& id) const;
  Found FindLiveArtifact(const std::string& ref) const;
  Found FindTombstone(const std::string& ref) const;
  // The live one, or else its tombstone.
  Found FindArtifact(const std::string& ref) const;
  // Visits the refs of the tenant's artifacts, expired ones too, that nodes other than `node_ids`
  // copied. With an `owner`, only those that it may own.
  absl::Status ListRefs(const std::string& tenant, const std::string& owner,
                        const std::set<std::string>& node_ids,
                        const std::function<absl::Status(const std::string&)>& visit) const;

  absl::Status SaveSession(const Record& record) const;
  absl::Status ForgetSession(const std::string& id) const;

  // `frames` reads an artifact whose frames are neither in its record nor archived yet. DATA_LOSS
  // if it finds damage.
  absl::Status SaveArtifact(const Record& record, ArtifactReader* frames) const;
  // Puts `tombstone` in the place of its artifact's bytes.
  absl::Status Bury(const Record& tombstone) const;
  absl::Status ForgetTombstone(const Record& tombstone) const;
  // Forgets the refs that ListRefs has known since before `time`, and that have no record.
  absl::Status ForgetStrayRefs(absl::Time time) const;

 private:
  Found Load(const std::string& key) const;
  absl::Status Save(const std::string& key, Record record) const;

  ObjectStore& objects_;
};

inline const std::string& RefIn(const ArchivedRecords::Record& record) {
  return record.artifact().artifact().content().ref();
}

}  // namespace perch
