#include "supervisor/archive/loans.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/sha256.h"
#include "base/steady_time.h"
#include "supervisor/archive/archived_records.h"

namespace perch {
namespace {

// What an entry takes besides its record.
constexpr uint64_t kEntryBytes = 1024;

bool HaveSameFrames(ArtifactStore::Record one, ArtifactStore::Record other) {
  one.mutable_artifact()->clear_pinned();
  other.mutable_artifact()->clear_pinned();
  return one.SerializeAsString() == other.SerializeAsString();
}

absl::Status DamagedCopy(const std::string& ref) {
  return absl::DataLossError(
      absl::StrCat("the archive's copy of ", ref, " is damaged: it does not match its SHA-256"));
}

absl::Status VerifyLoan(const ArtifactStore::Loan& loan) {
  PERCH_ASSIGN_OR_RETURN(ArtifactReader reader, ArtifactReader::Open(loan.record, loan.file));
  Sha256 hash;
  for (uint64_t offset = 0; offset < reader.size();) {
    const absl::StatusOr<absl::string_view> piece = reader.PieceAt(offset);
    if (piece.ok() ? piece->empty() : absl::IsDataLoss(piece.status())) break;
    PERCH_RETURN_IF_ERROR(piece.status());
    hash.Update(*piece);
    offset += piece->size();
  }
  if (hash.Finish() == reader.artifact().sha256()) return absl::OkStatus();
  return DamagedCopy(reader.artifact().ref());
}

}  // namespace

Loans::File::~File() { unlink(path.c_str()); }

absl::Status Loans::Lend(const ArtifactStore::Record& record, ObjectStore* frames) {
  const std::string& ref = record.artifact().content().ref();
  const bool wants_bytes = frames != nullptr && !record.artifact().expired();
  Held loan;
  loan.record = record;

  std::unique_lock lock(mutex_);
  if (wants_bytes) fetched_.wait(lock, [&] { return !fetching_.contains(ref); });
  Entry entry{.memory_bytes = record.SpaceUsedLong() + kEntryBytes, .asked = SteadyNow()};
  if (const auto earlier = entries_.find(ref);
      earlier != entries_.end() && HaveSameFrames(earlier->second.loan->record, record)) {
    loan = *earlier->second.loan;
    loan.record = record;
    entry.disk_bytes = earlier->second.disk_bytes;
  }
  const bool must_fetch = wants_bytes && !loan.is_verified;
  if (must_fetch && !record.has_inline_frames())
    entry.disk_bytes = record.artifact().stored_bytes();
  entry.loan = std::make_shared<Held>(loan);
  PERCH_RETURN_IF_ERROR(Admit(ref, entry));
  if (!must_fetch) return absl::OkStatus();

  fetching_.insert(ref);
  lock.unlock();
  absl::Status status = Fetch(*frames, loan);
  lock.lock();
  fetching_.erase(ref);
  fetched_.notify_all();
  if (!status.ok()) {
    Erase(ref);
    return status;
  }
  entry.loan = std::make_shared<Held>(std::move(loan));
  entry.asked = SteadyNow();
  return Admit(ref, entry);
}

absl::Status Loans::Fetch(ObjectStore& frames, Held& loan) const {
  if (!loan.record.has_inline_frames()) {
    const std::string& ref = loan.record.artifact().content().ref();
    uint64_t left = loan.record.artifact().stored_bytes();
    PERCH_RETURN_IF_ERROR(MakeDirectory(directory_));
    PERCH_ASSIGN_OR_RETURN(const uint64_t free_bytes, FreeBytes(directory_));
    if (free_bytes < left + limits_.spare_bytes) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the disk that holds ", directory_, " is too full to fetch ", ref, " from the archive"));
    }
    loan.owned = std::make_shared<File>();
    loan.file = loan.owned->path = JoinPath(directory_, RandomId());
    PERCH_ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(loan.file, O_WRONLY | O_CREAT | O_EXCL));
    PERCH_RETURN_IF_ERROR(frames.Download(kArchivedFrames + ref, [&](absl::string_view piece) {
      if (piece.size() > left) return DamagedCopy(ref);
      left -= piece.size();
      return WithContext(loan.file, WriteAll(file.get(), piece));
    }));
  }
  PERCH_RETURN_IF_ERROR(VerifyLoan(loan));
  loan.is_verified = true;
  return absl::OkStatus();
}

absl::Status Loans::Admit(const std::string& ref, const Entry& entry) {
  const auto earlier = entries_.find(ref);
  const Entry replaced = earlier == entries_.end() ? Entry{} : earlier->second;
  const auto fits = [](uint64_t all, uint64_t replaced_bytes, uint64_t more, uint64_t limit) {
    const uint64_t others = all - replaced_bytes;
    return more <= replaced_bytes || others == 0 || others + more <= limit;
  };
  for (auto oldest = by_age_.begin();
       !fits(memory_bytes_, replaced.memory_bytes, entry.memory_bytes, limits_.memory_bytes) ||
       !fits(disk_bytes_, replaced.disk_bytes, entry.disk_bytes, limits_.disk_bytes);) {
    if (oldest == by_age_.end() || oldest->first + limits_.shortest > SteadyNow()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("this node holds all that it may of the archive's artifacts: try again in ",
                       absl::FormatDuration(limits_.shortest)));
    }
    const std::string other = (oldest++)->second;
    if (other != ref && !fetching_.contains(other)) Erase(other);
  }
  Erase(ref);
  entries_[ref] = entry;
  by_age_.emplace(entry.asked, ref);
  memory_bytes_ += entry.memory_bytes;
  disk_bytes_ += entry.disk_bytes;
  return absl::OkStatus();
}

void Loans::Erase(const std::string& ref) {
  const auto erased = entries_.extract(ref);
  if (!erased) return;
  by_age_.erase({erased.mapped().asked, erased.key()});
  memory_bytes_ -= erased.mapped().memory_bytes;
  disk_bytes_ -= erased.mapped().disk_bytes;
}

std::shared_ptr<const Loans::Loan> Loans::Find(const std::string& ref) const {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(ref);
  return entry == entries_.end() ? nullptr : entry->second.loan;
}

void Loans::End(const std::string& ref) {
  const std::lock_guard lock(mutex_);
  Erase(ref);
}

void Loans::EndOld() {
  const std::lock_guard lock(mutex_);
  const absl::Time cutoff = SteadyNow() - limits_.longest;
  for (auto oldest = by_age_.begin(); oldest != by_age_.end() && oldest->first <= cutoff;) {
    const std::string ref = (oldest++)->second;
    if (!fetching_.contains(ref)) Erase(ref);
  }
}

}  // namespace perch
