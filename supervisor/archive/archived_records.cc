#include "supervisor/archive/archived_records.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/crash_point.h"
#include "base/format_version.h"
#include "base/sha256.h"

namespace perch {
namespace {

constexpr char kOwners[] = "owners/";
constexpr size_t kMaxRecordBytes = 64 << 20;
constexpr uint32_t kMaxFrameBytes = 64 << 20;
// Smaller content was never uploaded in parts.
constexpr uint64_t kMayHavePartsBytes = 4 << 20;

// Whether it is safe in a key, as every ref and id is.
bool IsArchivedName(absl::string_view name) {
  return !name.empty() && name.size() <= 64 && std::ranges::all_of(name, [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '_';
  });
}

std::string OwnersFolder(const std::string& tenant) { return absl::StrCat(kOwners, tenant, "/"); }

std::string OwnerDigest(const std::string& owner) { return Sha256Hex(owner).substr(0, 16); }

std::string OwnerKey(const ArchivedRecords::Record& record) {
  return absl::StrCat(OwnersFolder(record.artifact().tenant()), record.node_id(), "/",
                      OwnerDigest(record.artifact().artifact().owner()), "-", RefIn(record));
}

std::string RefInOwnerKey(const std::string& key) { return key.substr(key.rfind('-') + 1); }

// Whether a reader can trust its sizes.
bool IsConsistent(const store::v1::ArtifactRecord& record) {
  if (record.artifact().expired()) return true;
  const uint64_t frame_size = record.frame_size();
  const uint64_t size = record.artifact().content().size();
  if (frame_size == 0 || frame_size > kMaxFrameBytes) return false;
  uint64_t stored = 0;
  for (const store::v1::Frame& frame : record.frames()) {
    if (frame.stored_size() > 2 * kMaxFrameBytes) return false;
    stored += frame.stored_size();
  }
  const uint64_t count = size / frame_size + (size % frame_size == 0 ? 0 : 1);
  return count == static_cast<uint64_t>(record.frames_size()) &&
         stored == record.artifact().stored_bytes() &&
         (!record.has_inline_frames() || record.inline_frames().size() == stored);
}

}  // namespace

ArchivedRecords::Found ArchivedRecords::Load(const std::string& key) const {
  const std::string name = key.substr(key.find('/') + 1);
  if (!IsArchivedName(name)) return std::nullopt;
  const std::string what = "the archive's object " + key;
  absl::Status damage = absl::DataLossError(what + " is damaged");
  std::string bytes;
  const absl::Status status = objects_.Download(key, [&](absl::string_view piece) {
    absl::StrAppend(&bytes, piece);
    return bytes.size() <= kMaxRecordBytes ? absl::OkStatus() : damage;
  });
  if (absl::IsNotFound(status)) return std::nullopt;
  PERCH_RETURN_IF_ERROR(status);
  Record record;
  if (!record.ParseFromString(bytes)) return damage;
  PERCH_RETURN_IF_ERROR(CheckVersion(what, record.version(), kArchiveVersion));
  const bool is_sound = key.starts_with(kArchivedSessions)
                            ? record.session().session().id() == name
                            : RefIn(record) == name && IsConsistent(record.artifact());
  if (!is_sound) return damage;
  return record;
}

absl::Status ArchivedRecords::Save(const std::string& key, Record record) const {
  record.set_version(kArchiveVersion);
  return objects_.Put(key, record.SerializeAsString());
}

ArchivedRecords::Found ArchivedRecords::FindSession(const std::string& id) const {
  return Load(kArchivedSessions + id);
}

ArchivedRecords::Found ArchivedRecords::FindLiveArtifact(const std::string& ref) const {
  return Load(kArchivedArtifacts + ref);
}

ArchivedRecords::Found ArchivedRecords::FindTombstone(const std::string& ref) const {
  return Load(kArchivedTombstones + ref);
}

ArchivedRecords::Found ArchivedRecords::FindArtifact(const std::string& ref) const {
  PERCH_ASSIGN_OR_RETURN(std::optional<Record> live, FindLiveArtifact(ref));
  if (live) return live;
  return FindTombstone(ref);
}

absl::Status ArchivedRecords::ListRefs(
    const std::string& tenant, const std::string& owner, const std::set<std::string>& node_ids,
    const std::function<absl::Status(const std::string&)>& visit) const {
  using Entry = ObjectStore::Entry;
  const std::string nodes = OwnersFolder(tenant);
  const auto visit_entry = [&](const Entry& entry) -> absl::StatusOr<bool> {
    PERCH_RETURN_IF_ERROR(visit(RefInOwnerKey(entry.key)));
    return true;
  };
  return objects_.ListFolders(nodes, [&](const Entry& node) -> absl::StatusOr<bool> {
    const std::string id = node.key.substr(nodes.size(), node.key.size() - nodes.size() - 1);
    if (node_ids.contains(id)) return true;
    PERCH_RETURN_IF_ERROR(
        objects_.List(owner.empty() ? node.key : node.key + OwnerDigest(owner), visit_entry));
    return true;
  });
}

absl::Status ArchivedRecords::SaveSession(const Record& record) const {
  return Save(kArchivedSessions + record.session().session().id(), record);
}

absl::Status ArchivedRecords::ForgetSession(const std::string& id) const {
  return objects_.Delete(kArchivedSessions + id);
}

absl::Status ArchivedRecords::SaveArtifact(const Record& record, ArtifactReader* frames) const {
  const std::string& ref = RefIn(record);
  // First, so that a purge finds whatever is there.
  PERCH_RETURN_IF_ERROR(objects_.Put(OwnerKey(record), ""));
  if (frames != nullptr) {
    int next = 0;
    const auto source = [&]() -> absl::StatusOr<std::string> {
      if (next == frames->record().frames_size()) return "";
      const uint64_t offset = uint64_t{frames->record().frame_size()} * next;
      PERCH_RETURN_IF_ERROR(frames->PieceAt(offset).status());
      return frames->StoredFrame(next++);
    };
    PERCH_RETURN_IF_ERROR(objects_.Upload(kArchivedFrames + ref,
                                          record.artifact().artifact().stored_bytes(), source));
  }
  CrashPoint("archive.before_record", ref);
  return Save(kArchivedArtifacts + ref, record);
}

absl::Status ArchivedRecords::Bury(const Record& tombstone) const {
  const std::string& ref = RefIn(tombstone);
  PERCH_RETURN_IF_ERROR(Save(kArchivedTombstones + ref, tombstone));
  PERCH_RETURN_IF_ERROR(objects_.Delete(kArchivedArtifacts + ref));
  PERCH_RETURN_IF_ERROR(objects_.Delete(kArchivedFrames + ref));
  if (tombstone.artifact().artifact().content().size() < kMayHavePartsBytes) {
    return absl::OkStatus();
  }
  return objects_.AbandonUploads(kArchivedFrames + ref, absl::InfiniteFuture());
}

absl::Status ArchivedRecords::ForgetTombstone(const Record& tombstone) const {
  // The ref may have been stored again, and then its entry is still needed.
  PERCH_ASSIGN_OR_RETURN(const std::optional<Record> live, FindLiveArtifact(RefIn(tombstone)));
  if (!live || OwnerKey(*live) != OwnerKey(tombstone)) {
    PERCH_RETURN_IF_ERROR(objects_.Delete(OwnerKey(tombstone)));
  }
  return objects_.Delete(kArchivedTombstones + RefIn(tombstone));
}

absl::Status ArchivedRecords::ForgetStrayRefs(absl::Time time) const {
  return objects_.List(kOwners, [&](const ObjectStore::Entry& entry) -> absl::StatusOr<bool> {
    if (entry.written >= time) return true;
    const Found record = FindArtifact(RefInOwnerKey(entry.key));
    if (absl::IsUnavailable(record.status())) return record.status();
    if (record.ok() && !record->has_value()) PERCH_RETURN_IF_ERROR(objects_.Delete(entry.key));
    return true;
  });
}

}  // namespace perch
