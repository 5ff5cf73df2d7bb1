#include "artifacts/store/artifact_store.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/text.h"

namespace perch {
namespace {

using Record = ArtifactStore::Record;

constexpr absl::string_view kRefPrefix = "art_";
constexpr char kRecordPrefix[] = "artifact/";
// Unpinned artifacts by creation, and expired ones by expiry. The value is the ref.
constexpr char kAgePrefix[] = "artifact-age/";
constexpr char kGonePrefix[] = "artifact-gone/";
constexpr size_t kPageSize = 200;

const std::string& RefOf(const Record& record) { return record.artifact().content().ref(); }

std::string QuotaKey(const std::string& tenant) { return "quota/" + tenant; }

std::string AgeKey(const Record& record) {
  return absl::StrCat(kAgePrefix, SortableTime(FromProto(record.artifact().create_time())),
                      RefOf(record));
}

std::string GoneKey(const Record& record) {
  return absl::StrCat(kGonePrefix, SortableTime(FromProto(record.artifact().expire_time())),
                      RefOf(record));
}

absl::Status NoSuchRef(const std::string& ref) {
  return absl::NotFoundError(absl::StrCat("no artifact has the ref \"", OneLine(ref, 64), "\""));
}

absl::Status CheckNotExpired(const Record& record) {
  if (!record.artifact().expired()) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat(
      RefOf(record), " expired or was purged at ",
      absl::FormatTime("%Y-%m-%d %H:%M UTC", FromProto(record.artifact().expire_time()),
                       absl::UTCTimeZone())));
}

absl::StatusOr<Record> Parse(absl::string_view ref, absl::string_view value) {
  Record record;
  if (record.ParseFromArray(value.data(), static_cast<int>(value.size()))) return record;
  return absl::DataLossError(absl::StrCat("the record of ", ref, " is damaged"));
}

absl::StatusOr<Record> Load(const Database& database, const std::string& ref) {
  const absl::StatusOr<std::string> value = database.Get(kRecordPrefix + ref);
  if (absl::IsNotFound(value.status())) return NoSuchRef(ref);
  PERCH_RETURN_IF_ERROR(value.status());
  return Parse(ref, *value);
}

// Writes `record` and its index entry, in place of `previous` if there is one.
void Save(const Record& record, const Record* previous, Batch& batch) {
  if (previous != nullptr) {
    batch.Delete(previous->artifact().expired() ? GoneKey(*previous) : AgeKey(*previous));
  }
  batch.Put(kRecordPrefix + RefOf(record), record.SerializeAsString());
  if (record.artifact().expired()) {
    batch.Put(GoneKey(record), RefOf(record));
  } else if (!record.artifact().pinned()) {
    batch.Put(AgeKey(record), RefOf(record));
  }
}

Record Tombstone(const Record& record) {
  Record tombstone;
  tombstone.set_tenant(record.tenant());
  v1::Artifact& artifact = *tombstone.mutable_artifact();
  artifact = record.artifact();
  artifact.set_expired(true);
  artifact.set_stored_bytes(0);
  *artifact.mutable_expire_time() = ToProto(absl::Now());
  return tombstone;
}

}  // namespace

ArtifactWriter ArtifactStore::Create(const std::string& tenant, v1::Artifact description,
                                     absl::string_view seed) const {
  const std::string ref = absl::StrCat(kRefPrefix, DerivedId(seed));
  description.mutable_content()->set_ref(ref);
  *description.mutable_create_time() = ToProto(absl::Now());
  Record record;
  record.set_tenant(tenant);
  *record.mutable_artifact() = std::move(description);
  const std::lock_guard lock(writing_mutex_);
  writing_.insert(ref);
  return {std::move(record), FileOf(ref)};
}

absl::Status ArtifactStore::Commit(const std::vector<Record>& records, Batch batch) const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, int64_t> change;
  for (const Record& record : records) {
    const absl::StatusOr<Record> previous = Load(database_, RefOf(record));
    if (previous.ok()) {
      change[record.tenant()] -= previous->artifact().stored_bytes();
    } else if (!absl::IsNotFound(previous.status())) {
      return previous.status();
    }
    change[record.tenant()] += record.artifact().stored_bytes();
    Save(record, previous.ok() ? &*previous : nullptr, batch);
  }
  PERCH_RETURN_IF_ERROR(Charge(change, batch));
  PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
  const std::lock_guard writing_lock(writing_mutex_);
  for (const Record& record : records) writing_.erase(RefOf(record));
  return absl::OkStatus();
}

void ArtifactStore::Discard(const std::string& ref) const {
  RemoveTree(FileOf(ref)).IgnoreError();
  const std::lock_guard lock(writing_mutex_);
  writing_.erase(ref);
}

absl::Status ArtifactStore::Charge(const std::map<std::string, int64_t>& change_by_tenant,
                                   Batch& batch) const {
  for (const auto& [tenant, change] : change_by_tenant) {
    if (change == 0) continue;
    PERCH_ASSIGN_OR_RETURN(const uint64_t before, StoredBytes(tenant));
    store::v1::QuotaRecord quota;
    quota.set_stored_bytes(before + change);
    batch.Put(QuotaKey(tenant), quota.SerializeAsString());
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> ArtifactStore::StoredBytes(const std::string& tenant) const {
  const absl::StatusOr<std::string> value = database_.Get(QuotaKey(tenant));
  if (absl::IsNotFound(value.status())) return 0;
  PERCH_RETURN_IF_ERROR(value.status());
  store::v1::QuotaRecord quota;
  if (!quota.ParseFromString(*value)) return absl::DataLossError("a quota record is damaged");
  return quota.stored_bytes();
}

absl::StatusOr<Record> ArtifactStore::Find(const std::string& tenant,
                                           const std::string& ref) const {
  absl::StatusOr<Record> record = Load(database_, ref);
  if (record.ok() && record->tenant() != tenant) return NoSuchRef(ref);
  return record;
}

absl::StatusOr<ArtifactReader> ArtifactStore::Open(const std::string& tenant,
                                                   const std::string& ref) const {
  const auto open = [&]() -> absl::StatusOr<ArtifactReader> {
    PERCH_ASSIGN_OR_RETURN(Record record, Find(tenant, ref));
    PERCH_RETURN_IF_ERROR(CheckNotExpired(record));
    return Open(std::move(record));
  };
  absl::StatusOr<ArtifactReader> reader = open();
  if (!absl::IsDataLoss(reader.status())) return reader;
  // A file goes a moment before its record says so.
  const std::lock_guard lock(mutex_);
  return open();
}

absl::StatusOr<ArtifactReader> ArtifactStore::Open(Record record) const {
  const std::string file = FileOf(RefOf(record));
  return ArtifactReader::Open(std::move(record), file);
}

absl::StatusOr<Record> ArtifactStore::SetPinned(const std::string& tenant, const std::string& ref,
                                                bool pinned) const {
  const std::lock_guard lock(mutex_);
  PERCH_ASSIGN_OR_RETURN(const Record previous, Find(tenant, ref));
  PERCH_RETURN_IF_ERROR(CheckNotExpired(previous));
  Record record = previous;
  record.mutable_artifact()->set_pinned(pinned);
  Batch batch;
  Save(record, &previous, batch);
  PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
  return record;
}

absl::StatusOr<std::vector<Record>> ArtifactStore::List(const std::string& tenant,
                                                        std::string& position) const {
  std::vector<Record> records;
  absl::Status parsed;
  PERCH_RETURN_IF_ERROR(database_.Scan(
      kRecordPrefix, position + '\0', [&](absl::string_view ref, absl::string_view value) {
        position = std::string(ref);
        absl::StatusOr<Record> record = Parse(ref, value);
        parsed = record.status();
        if (!record.ok()) return false;
        if (!record->artifact().expired() && (tenant.empty() || record->tenant() == tenant)) {
          records.push_back(*std::move(record));
        }
        return records.size() < kPageSize;
      }));
  PERCH_RETURN_IF_ERROR(parsed);
  return records;
}

absl::StatusOr<std::vector<Record>> ArtifactStore::ListOlder(absl::Time time,
                                                             std::string& position) const {
  PERCH_ASSIGN_OR_RETURN(const std::vector<Database::Entry> entries,
                         database_.Range(kAgePrefix, position, SortableTime(time), kPageSize));
  std::vector<Record> records;
  for (const auto& [rest, ref] : entries) {
    position = rest;
    PERCH_ASSIGN_OR_RETURN(records.emplace_back(), Load(database_, ref));
  }
  return records;
}

absl::StatusOr<std::vector<Record>> ArtifactStore::Expire(
    const std::vector<Record>& records) const {
  const std::lock_guard lock(mutex_);
  std::vector<Record> expired;
  std::map<std::string, int64_t> change;
  Batch batch;
  for (const Record& listed : records) {
    // It may have been pinned, or purged, since it was listed.
    PERCH_ASSIGN_OR_RETURN(Record record, Load(database_, RefOf(listed)));
    if (record.artifact().pinned() || record.artifact().expired()) continue;
    if (!record.has_inline_frames()) PERCH_RETURN_IF_ERROR(RemoveTree(FileOf(RefOf(record))));
    change[record.tenant()] -= record.artifact().stored_bytes();
    Save(Tombstone(record), &record, batch);
    expired.push_back(std::move(record));
  }
  if (expired.empty()) return expired;
  PERCH_RETURN_IF_ERROR(Charge(change, batch));
  PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
  return expired;
}

absl::Status ArtifactStore::ForgetExpired(absl::Time time) const {
  while (true) {
    const std::lock_guard lock(mutex_);
    PERCH_ASSIGN_OR_RETURN(const std::vector<Database::Entry> entries,
                           database_.Range(kGonePrefix, "", SortableTime(time), kPageSize));
    if (entries.empty()) return absl::OkStatus();
    Batch batch;
    for (const auto& [rest, ref] : entries) {
      batch.Delete(kGonePrefix + rest);
      batch.Delete(kRecordPrefix + ref);
    }
    PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
  }
}

absl::Status ArtifactStore::RemoveOrphans() const {
  // A failed write may yet turn out to have given a file its record.
  PERCH_RETURN_IF_ERROR(database_.CheckWritable());
  PERCH_ASSIGN_OR_RETURN(const std::vector<std::string> shards, ListDirectory(directory_));
  for (const std::string& shard : shards) {
    const std::string folder = JoinPath(directory_, shard);
    for (const std::string& name : ListDirectory(folder).value_or(std::vector<std::string>())) {
      if (!name.starts_with(std::string(kRefPrefix))) continue;
      const std::string ref = name.substr(0, name.find('.'));
      // A ref leaves this set only after it has its record.
      const std::lock_guard lock(writing_mutex_);
      if (writing_.contains(ref)) continue;
      PERCH_ASSIGN_OR_RETURN(const bool in_use, name == ref ? IsInUse(ref) : false);
      if (!in_use) PERCH_RETURN_IF_ERROR(RemoveTree(JoinPath(folder, name)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> ArtifactStore::IsInUse(const std::string& ref) const {
  const absl::StatusOr<Record> record = Load(database_, ref);
  if (absl::IsNotFound(record.status())) return false;
  PERCH_RETURN_IF_ERROR(record.status());
  return !record->artifact().expired();
}

std::string ArtifactStore::FileOf(const std::string& ref) const {
  return absl::StrCat(directory_, "/", ref.substr(kRefPrefix.size(), 2), "/", ref);
}

}  // namespace perch
