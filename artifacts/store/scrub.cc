#include "artifacts/store/scrub.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/text.h"

namespace perch {

absl::StatusOr<v1::ScrubStoreResponse> Scrub::Next() {
  progress_.clear_damage();
  progress_.clear_stray_files();
  if (folders_) {
    PERCH_RETURN_IF_ERROR(FindStrays(JoinPath(store_.directory(), folders_->back())));
    folders_->pop_back();
    return progress_;
  }
  if (waiting_.empty()) {
    PERCH_ASSIGN_OR_RETURN(waiting_, store_.List(position_));
  }
  if (waiting_.empty()) {
    PERCH_ASSIGN_OR_RETURN(folders_, ListDirectory(store_.directory()));
  }
  ReadArtifacts();
  return progress_;
}

void Scrub::ReadArtifacts() {
  const uint64_t limit = progress_.bytes() + step_bytes_;
  while (!waiting_.empty() && progress_.bytes() < limit) {
    const ArtifactStore::Record& record = waiting_.back();
    const absl::StatusOr<bool> ended = ReadPiece(record);
    if (ended.ok() && !*ended) continue;
    // Otherwise it has expired.
    if (!absl::IsNotFound(ended.status())) {
      progress_.set_artifacts(progress_.artifacts() + 1);
      if (!ended.ok()) {
        v1::Damage& damage = *progress_.add_damage();
        damage.set_tenant(record.tenant());
        damage.set_ref(record.artifact().content().ref());
        damage.set_detail(ToValidUtf8(ended.status().message()));
      }
    }
    reading_.reset();
    waiting_.pop_back();
  }
}

absl::StatusOr<bool> Scrub::ReadPiece(const ArtifactStore::Record& record) {
  if (!reading_) {
    PERCH_ASSIGN_OR_RETURN(ArtifactReader reader,
                           store_.Open(record.tenant(), record.artifact().content().ref()));
    reading_.emplace(Reading{std::move(reader), Sha256()});
  }
  auto& [reader, hash, offset] = *reading_;
  PERCH_ASSIGN_OR_RETURN(const absl::string_view piece, reader.PieceAt(offset));
  hash.Update(piece);
  offset += piece.size();
  progress_.set_bytes(progress_.bytes() + piece.size());
  if (offset < reader.size()) return false;
  if (hash.Finish() == reader.artifact().sha256()) return true;
  return absl::DataLossError(absl::StrCat(reader.artifact().ref(), " does not match its SHA-256"));
}

absl::Status Scrub::FindStrays(const std::string& folder) {
  for (const std::string& name : ListDirectory(folder).value_or(std::vector<std::string>())) {
    if (!absl::StartsWith(name, kRefPrefix)) continue;
    PERCH_ASSIGN_OR_RETURN(const bool stray, store_.IsStray(name.substr(0, name.find('.'))));
    const std::string path = JoinPath(folder, name);
    // An orphan may have gone, with its mark, since it was listed.
    if (stray && PathExists(path)) progress_.add_stray_files(ToValidUtf8(path));
  }
  return absl::OkStatus();
}

}  // namespace perch
