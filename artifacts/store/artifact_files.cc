#include "artifacts/store/artifact_files.h"

#include <fcntl.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace perch {
namespace {

constexpr char kLoosePrefix[] = "artifact-loose/";
constexpr size_t kPageSize = 200;

}  // namespace

std::string ArtifactFiles::PathOf(const std::string& ref) const {
  return absl::StrCat(directory_, "/", ref.substr(kRefPrefix.size(), 2), "/", ref);
}

absl::StatusOr<std::shared_ptr<ArtifactHold>> ArtifactFiles::Hold(const std::string& tenant,
                                                                  const std::string& ref) {
  const std::lock_guard lock(mutex_);
  std::erase_if(holds_, [](const auto& entry) { return entry.second.expired(); });
  if (IsHeld(ref)) return absl::AbortedError(absl::StrCat(ref, " is being stored by another call"));
  auto hold = std::make_shared<ArtifactHold>();
  hold->tenant = tenant;
  holds_[ref] = hold;
  return hold;
}

bool ArtifactFiles::IsHeld(const std::string& ref) const {
  const auto entry = holds_.find(ref);
  return entry != holds_.end() && !entry->second.expired();
}

uint64_t ArtifactFiles::HeldBytes(const std::string& tenant) const {
  const std::lock_guard lock(mutex_);
  uint64_t bytes = 0;
  for (const auto& [ref, weak] : holds_) {
    if (const auto hold = weak.lock(); hold && hold->tenant == tenant) bytes += hold->bytes;
  }
  return bytes;
}

absl::Status ArtifactFiles::Prepare(const std::string& ref) {
  Batch batch;
  MarkLoose(ref, batch);
  PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
  PERCH_RETURN_IF_ERROR(MakeDirectory(ParentOf(PathOf(ref))));
  // What a crash left here may be a link to a spool, which must not be truncated.
  return RemoveTree(DraftPathOf(ref));
}

void ArtifactFiles::MarkLoose(const std::string& ref, Batch& batch) {
  batch.Put(kLoosePrefix + ref, "");
}

void ArtifactFiles::MarkKept(const std::string& ref, Batch& batch) {
  batch.Delete(kLoosePrefix + ref);
}

absl::StatusOr<bool> ArtifactFiles::IsLoose(const std::string& ref) const {
  absl::Status found = database_.Get(kLoosePrefix + ref).status();
  if (found.ok() || absl::IsNotFound(found)) return found.ok();
  return found;
}

absl::Status ArtifactFiles::RemoveLoose(const InUse& in_use) {
  // In this order: if nobody preserves a file once it is known to have expired, whoever comes later
  // finds it expired too.
  const InUse must_stay = [&](const std::string& ref) -> absl::StatusOr<bool> {
    PERCH_ASSIGN_OR_RETURN(const bool needed, in_use(ref));
    return needed || preservers_.use_count() > 1;
  };
  for (std::string position;;) {
    PERCH_ASSIGN_OR_RETURN(const std::vector<Database::Entry> entries,
                           database_.Range(kLoosePrefix, position, "\xff", kPageSize));
    if (entries.empty()) return absl::OkStatus();
    position = entries.back().rest;
    std::vector<std::string> refs;
    refs.reserve(entries.size());
    for (const Database::Entry& entry : entries) refs.push_back(entry.rest);
    PERCH_RETURN_IF_ERROR(Remove(refs, must_stay));
    PERCH_RETURN_IF_ERROR(Unmark(refs));
  }
}

absl::Status ArtifactFiles::Remove(const std::vector<std::string>& refs, const InUse& in_use) {
  std::set<std::string> changed;
  for (const std::string& ref : refs) {
    // Freeing a large file is slow. It happens when these close, which is outside the lock.
    std::vector<UniqueFd> unlinked;
    const std::lock_guard lock(mutex_);
    if (IsHeld(ref)) continue;
    PERCH_ASSIGN_OR_RETURN(const bool needed, in_use(ref));
    for (const std::string& path : {DraftPathOf(ref), PathOf(ref)}) {
      if (needed && path == PathOf(ref)) continue;
      absl::StatusOr<UniqueFd> file = OpenFile(path, O_PATH | O_NOFOLLOW);
      if (absl::IsNotFound(file.status())) continue;
      if (file.ok()) unlinked.push_back(*std::move(file));
      PERCH_RETURN_IF_ERROR(RemoveTree(path));
      changed.insert(ParentOf(path));
    }
  }
  for (const std::string& folder : changed) PERCH_RETURN_IF_ERROR(SyncDirectory(folder));
  return absl::OkStatus();
}

absl::Status ArtifactFiles::Unmark(const std::vector<std::string>& refs) {
  const std::lock_guard lock(mutex_);
  Batch batch;
  for (const std::string& ref : refs) {
    // A writer may have come, and gone, since the removal. The mark of a file that is in use stays
    // too, since the file may be expiring at this moment.
    if (IsHeld(ref) || PathExists(DraftPathOf(ref)) || PathExists(PathOf(ref))) continue;
    MarkKept(ref, batch);
  }
  return batch.changes.empty() ? absl::OkStatus() : database_.Write(batch, Durability::kBuffered);
}

}  // namespace perch
