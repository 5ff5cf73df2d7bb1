#include "supervisor/archive/sweep.h"

#include <algorithm>

#include "base/proto_time.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

constexpr char kSweptKey[] = "swept";
constexpr absl::Duration kLongestUpload = absl::Hours(24);

// Calls `sweep` with the name of each object in `folder` that was written before `time`. One that
// this release cannot read stays.
absl::Status SweepFolder(ObjectStore& objects, const std::string& folder, absl::Time time,
                         const std::function<absl::Status(const std::string&)>& sweep) {
  return objects.List(folder, [&](const ObjectStore::Entry& entry) -> absl::StatusOr<bool> {
    const std::string name = entry.key.substr(folder.size());
    if (entry.written >= time || name.empty() || name.find('/') != std::string::npos) return true;
    absl::Status status = sweep(name);
    if (absl::IsUnavailable(status)) return status;
    if (!status.ok()) LogWarning("not swept", {{"name", name}, {"cause", status.message()}});
    return true;
  });
}

absl::Status SweepArtifacts(const ArchivedRecords& archive, absl::Time cutoff) {
  ObjectStore& objects = archive.objects();
  PERCH_RETURN_IF_ERROR(
      SweepFolder(objects, kArchivedArtifacts, cutoff, [&](const std::string& ref) -> absl::Status {
        PERCH_ASSIGN_OR_RETURN(auto record, archive.FindLiveArtifact(ref));
        if (!record) return absl::OkStatus();
        const v1::Artifact& artifact = record->artifact().artifact();
        // By two clocks, so that the store's alone cannot cost data.
        if (artifact.pinned() || FromProto(artifact.create_time()) >= cutoff) {
          return absl::OkStatus();
        }
        *record->mutable_artifact() =
            ArtifactStore::Tombstone(record->artifact(), ArtifactStore::Removal::kByAge);
        return archive.Bury(*record);
      }));
  return SweepFolder(objects, kArchivedFrames, cutoff, [&](const std::string& ref) -> absl::Status {
    PERCH_ASSIGN_OR_RETURN(const auto record, archive.FindLiveArtifact(ref));
    return record ? absl::OkStatus() : objects.Delete(kArchivedFrames + ref);
  });
}

absl::Status SweepRecords(const ArchivedRecords& archive, absl::Time cutoff) {
  ObjectStore& objects = archive.objects();
  PERCH_RETURN_IF_ERROR(SweepFolder(
      objects, kArchivedTombstones, cutoff, [&](const std::string& ref) -> absl::Status {
        PERCH_ASSIGN_OR_RETURN(const auto tombstone, archive.FindTombstone(ref));
        return tombstone ? archive.ForgetTombstone(*tombstone) : absl::OkStatus();
      }));
  PERCH_RETURN_IF_ERROR(archive.ForgetStrayRefs(cutoff));
  return SweepFolder(objects, kArchivedSessions, cutoff,
                     [&](const std::string& id) -> absl::Status {
                       PERCH_ASSIGN_OR_RETURN(const auto record, archive.FindSession(id));
                       if (!record || FromProto(record->session().session().end_time()) >= cutoff) {
                         return absl::OkStatus();
                       }
                       return archive.ForgetSession(id);
                     });
}

}  // namespace

absl::Duration SweepInterval(const StoreConfig& config) {
  constexpr absl::Duration kLongest = absl::Hours(6);
  if (config.retention == absl::ZeroDuration()) return kLongest;
  return std::clamp(config.retention / 10, absl::Seconds(1), kLongest);
}

absl::Status SweepArchive(const ArchivedRecords& archive, const StoreConfig& config,
                          absl::Time now) {
  ObjectStore& objects = archive.objects();
  const absl::Duration interval = SweepInterval(config);
  bool is_due = true;
  PERCH_RETURN_IF_ERROR(objects.List(kSweptKey, [&](const ObjectStore::Entry& swept) {
    is_due = absl::AbsDuration(now - swept.written) >= interval / 2;
    return false;
  }));
  if (!is_due) return absl::OkStatus();

  PERCH_RETURN_IF_ERROR(objects.AbandonUploads(kArchivedFrames, now - kLongestUpload));
  if (config.retention != absl::ZeroDuration()) {
    const absl::Time cutoff = now - config.retention - interval;
    PERCH_RETURN_IF_ERROR(SweepArtifacts(archive, cutoff));
    PERCH_RETURN_IF_ERROR(SweepRecords(archive, cutoff - config.keys_outlive));
  }
  return objects.Put(kSweptKey, "");
}

}  // namespace perch
