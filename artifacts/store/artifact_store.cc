#include "artifacts/store/artifact_store.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/crash_point.h"
#include "base/error_reason.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/stored_message.h"
#include "base/text.h"

namespace perch {
namespace {

using Record = ArtifactStore::Record;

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

absl::StatusOr<Record> Parse(absl::string_view ref, absl::string_view value) {
  Record record;
  if (record.ParseFromArray(value.data(), static_cast<int>(value.size()))) return record;
  return absl::DataLossError(absl::StrCat("the record of ", ref, " is damaged"));
}

absl::StatusOr<std::vector<Record>> ParsePage(const std::vector<Database::Entry>& entries,
                                              std::string& position) {
  std::vector<Record> records;
  for (const auto& [ref, value] : entries) {
    position = ref;
    PERCH_ASSIGN_OR_RETURN(records.emplace_back(), Parse(ref, value));
  }
  return records;
}

absl::StatusOr<Record> Load(const Database& database, const std::string& ref) {
  const absl::StatusOr<std::string> value = database.Get(kArtifactKeyPrefix + ref);
  if (absl::IsNotFound(value.status())) return ArtifactStore::NoSuchRef(ref);
  PERCH_RETURN_IF_ERROR(value.status());
  return Parse(ref, *value);
}

// Writes `record` and its index entry, in place of `previous` if there is one.
void Save(const Record& record, const Record* previous, Batch& batch) {
  if (previous != nullptr) {
    batch.Delete(previous->artifact().expired() ? GoneKey(*previous) : AgeKey(*previous));
  }
  batch.Put(kArtifactKeyPrefix + RefOf(record), record.SerializeAsString());
  if (record.artifact().expired()) {
    batch.Put(GoneKey(record), RefOf(record));
  } else if (!record.artifact().pinned()) {
    batch.Put(AgeKey(record), RefOf(record));
  }
}

}  // namespace

absl::Status ArtifactStore::NoSuchRef(const std::string& ref) {
  return absl::NotFoundError(absl::StrCat("no artifact has the ref \"", OneLine(ref, 64), "\""));
}

absl::Status ArtifactStore::CheckNotExpired(const Record& record) {
  if (!record.artifact().expired()) return absl::OkStatus();
  const bool purged = record.artifact().purged();
  const std::string time = absl::FormatTime(
      "%Y-%m-%d %H:%M UTC", FromProto(record.artifact().expire_time()), absl::UTCTimeZone());
  return WithReason(
      absl::NotFoundError(absl::StrCat(
          RefOf(record), purged ? " expired: it was purged at " : " expired at ", time)),
      purged ? "purged" : "expired");
}

Record ArtifactStore::Tombstone(const Record& record, Removal removal) {
  Record tombstone;
  tombstone.set_tenant(record.tenant());
  v1::Artifact& artifact = *tombstone.mutable_artifact();
  artifact = record.artifact();
  artifact.set_expired(true);
  artifact.set_purged(removal == Removal::kOnRequest);
  artifact.set_stored_bytes(0);
  *artifact.mutable_expire_time() = ToProto(absl::Now());
  return tombstone;
}

absl::StatusOr<ArtifactWriter> ArtifactStore::Create(const std::string& tenant,
                                                     v1::Artifact description,
                                                     absl::string_view seed) {
  const std::string ref = absl::StrCat(kRefPrefix, DerivedId(seed));
  PERCH_ASSIGN_OR_RETURN(std::shared_ptr<ArtifactHold> hold, files_.Hold(tenant, ref));
  description.mutable_content()->set_ref(ref);
  *description.mutable_create_time() = ToProto(absl::Now());
  Record record;
  record.set_tenant(tenant);
  *record.mutable_artifact() = std::move(description);
  return ArtifactWriter(std::move(record), std::move(hold), layout_, files_, packers_);
}

absl::Status ArtifactStore::Commit(const std::vector<FinishedArtifact>& artifacts, Batch batch) {
  const std::lock_guard lock(mutex_);
  std::map<std::string, int64_t> change;
  for (const FinishedArtifact& finished : artifacts) {
    Record record = finished.record;
    const absl::StatusOr<Record> previous = Load(database_, RefOf(record));
    if (previous.ok()) {
      change[record.tenant()] -= previous->artifact().stored_bytes();
      if (previous->artifact().pinned()) record.mutable_artifact()->set_pinned(true);
    } else if (!absl::IsNotFound(previous.status())) {
      return previous.status();
    }
    change[record.tenant()] += record.artifact().stored_bytes();
    Save(record, previous.ok() ? &*previous : nullptr, batch);
    if (!record.has_inline_frames()) ArtifactFiles::MarkKept(RefOf(record), batch);
  }
  PERCH_RETURN_IF_ERROR(Charge(change, batch));
  PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
  for (const FinishedArtifact& finished : artifacts) finished.hold->bytes = 0;
  return absl::OkStatus();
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

absl::StatusOr<std::map<std::string, uint64_t>> ArtifactStore::StoredBytesByTenant() const {
  PERCH_ASSIGN_OR_RETURN(const auto entries, database_.Range(QuotaKey(""), "", "\xff", SIZE_MAX));
  std::map<std::string, uint64_t> by_tenant;
  for (const auto& [tenant, value] : entries) {
    store::v1::QuotaRecord quota;
    PERCH_RETURN_IF_ERROR(ParseStored(value, quota));
    by_tenant[tenant] = quota.stored_bytes();
  }
  return by_tenant;
}

absl::StatusOr<uint64_t> ArtifactStore::UsedBytes(const std::string& tenant) const {
  const std::lock_guard lock(mutex_);
  PERCH_ASSIGN_OR_RETURN(const uint64_t stored, StoredBytes(tenant));
  return stored + files_.HeldBytes(tenant);
}

absl::StatusOr<Record> ArtifactStore::Find(const std::string& tenant,
                                           const std::string& ref) const {
  absl::StatusOr<Record> record = Load(database_, ref);
  if (record.ok() && record->tenant() != tenant) return NoSuchRef(ref);
  return record;
}

std::shared_ptr<const ArtifactStore::Loan> ArtifactStore::FindLoan(const std::string& tenant,
                                                                   const std::string& ref) const {
  std::shared_ptr<const Loan> loan = lender_ ? lender_(ref) : nullptr;
  return loan && loan->record.tenant() == tenant ? loan : nullptr;
}

absl::StatusOr<Record> ArtifactStore::FindReadable(const std::string& tenant,
                                                   const std::string& ref) const {
  absl::StatusOr<Record> own = Find(tenant, ref);
  const auto loan = absl::IsNotFound(own.status()) ? FindLoan(tenant, ref) : nullptr;
  if (loan) return loan->record;
  return own;
}

absl::StatusOr<ArtifactReader> ArtifactStore::Open(const std::string& tenant,
                                                   const std::string& ref) const {
  const auto open = [&]() -> absl::StatusOr<ArtifactReader> {
    absl::StatusOr<Record> own = Find(tenant, ref);
    if (const auto loan = absl::IsNotFound(own.status()) ? FindLoan(tenant, ref) : nullptr) {
      PERCH_RETURN_IF_ERROR(CheckNotExpired(loan->record));
      if (loan->file.empty() && !loan->record.has_inline_frames()) return own.status();
      return ArtifactReader::Open(loan->record, loan->file);
    }
    PERCH_RETURN_IF_ERROR(own.status());
    PERCH_RETURN_IF_ERROR(CheckNotExpired(*own));
    return Open(*std::move(own));
  };
  absl::StatusOr<ArtifactReader> reader = open();
  if (!absl::IsDataLoss(reader.status())) return reader;
  // It may have expired between the two steps, or be expiring on a full disk.
  const std::lock_guard lock(mutex_);
  return open();
}

absl::StatusOr<ArtifactReader> ArtifactStore::Open(Record record) const {
  const std::string file = files_.PathOf(RefOf(record));
  return ArtifactReader::Open(std::move(record), file);
}

absl::StatusOr<Record> ArtifactStore::SetPinned(const std::string& tenant, const std::string& ref,
                                                bool pinned) {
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

absl::StatusOr<std::vector<Record>> ArtifactStore::List(std::string& position) const {
  PERCH_ASSIGN_OR_RETURN(const std::vector<Database::Entry> entries,
                         database_.Range(kArtifactKeyPrefix, position, "\xff", kPageSize));
  return ParsePage(entries, position);
}

absl::StatusOr<std::vector<Record>> ArtifactStore::List(const Database::Snapshot& snapshot,
                                                        std::string& position) {
  std::vector<Database::Entry> entries;
  PERCH_RETURN_IF_ERROR(snapshot.Scan(kArtifactKeyPrefix, position + '\0',
                                      [&entries](absl::string_view ref, absl::string_view value) {
                                        entries.push_back({std::string(ref), std::string(value)});
                                        return entries.size() < kPageSize;
                                      }));
  return ParsePage(entries, position);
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

absl::StatusOr<std::vector<Record>> ArtifactStore::Expire(const std::vector<Record>& records,
                                                          Removal removal) {
  PERCH_ASSIGN_OR_RETURN(std::vector<Record> expired, RecordExpiry(records, removal));
  if (expired.empty()) return expired;
  CrashPoint("store.after_expiry", RefOf(expired.front()));
  PERCH_RETURN_IF_ERROR(RemoveOrphans());
  return expired;
}

absl::StatusOr<std::vector<Record>> ArtifactStore::RecordExpiry(const std::vector<Record>& records,
                                                                Removal removal) {
  const std::lock_guard lock(mutex_);
  std::vector<Record> expired;
  std::vector<std::string> with_files;
  std::map<std::string, int64_t> change;
  Batch batch;
  for (const Record& listed : records) {
    // It may have been pinned, or purged, since it was listed.
    PERCH_ASSIGN_OR_RETURN(Record record, Load(database_, RefOf(listed)));
    if (record.artifact().pinned() || record.artifact().expired()) continue;
    if (!record.has_inline_frames()) {
      ArtifactFiles::MarkLoose(with_files.emplace_back(RefOf(record)), batch);
    }
    change[record.tenant()] -= record.artifact().stored_bytes();
    Save(Tombstone(record, removal), &record, batch);
    expired.push_back(std::move(record));
  }
  if (expired.empty()) return expired;
  PERCH_RETURN_IF_ERROR(Charge(change, batch));
  absl::Status written = database_.Write(batch, Durability::kSynced);
  if (absl::IsResourceExhausted(written) && !with_files.empty()) {
    // Only the files can make room. The database then takes a moment to accept writes again.
    PERCH_RETURN_IF_ERROR(files_.Remove(with_files, [](const std::string&) { return false; }));
    for (int attempt = 0; attempt < 10 && !written.ok(); ++attempt) {
      absl::SleepFor(absl::Milliseconds(60));
      written = database_.Write(batch, Durability::kSynced);
    }
  }
  PERCH_RETURN_IF_ERROR(written);
  return expired;
}

absl::Status ArtifactStore::ForgetExpired(absl::Time time) {
  while (true) {
    const std::lock_guard lock(mutex_);
    PERCH_ASSIGN_OR_RETURN(const std::vector<Database::Entry> entries,
                           database_.Range(kGonePrefix, "", SortableTime(time), kPageSize));
    if (entries.empty()) return absl::OkStatus();
    Batch batch;
    for (const auto& [rest, ref] : entries) {
      batch.Delete(kGonePrefix + rest);
      batch.Delete(kArtifactKeyPrefix + ref);
    }
    PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
  }
}

absl::Status ArtifactStore::RemoveOrphans() {
  return files_.RemoveLoose([this](const std::string& ref) { return NeedsFile(ref); });
}

absl::StatusOr<bool> ArtifactStore::NeedsFile(const std::string& ref) const {
  // A failed write may yet turn out to have given the file its record.
  PERCH_RETURN_IF_ERROR(database_.CheckWritable());
  const absl::StatusOr<Record> record = Load(database_, ref);
  if (absl::IsNotFound(record.status())) return false;
  PERCH_RETURN_IF_ERROR(record.status());
  return !record->artifact().expired() && !record->has_inline_frames();
}

absl::StatusOr<bool> ArtifactStore::IsStray(const std::string& ref) const {
  // In this order, since a commit takes the mark away as it adds the record.
  PERCH_ASSIGN_OR_RETURN(const bool loose, files_.IsLoose(ref));
  absl::Status record = Load(database_, ref).status();
  if (record.ok() || absl::IsNotFound(record)) return !loose && !record.ok();
  return record;
}

}  // namespace perch
