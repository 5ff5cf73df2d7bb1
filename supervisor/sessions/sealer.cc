#include "supervisor/sessions/sealer.h"

#include <fcntl.h>

#include <algorithm>

#include "base/files.h"

namespace perch {

absl::StatusOr<v1::ArtifactRef> Sealer::SealText(absl::string_view role, absl::string_view text) {
  ArtifactWriter writer = store_.Create(session_id_, role);
  PERCH_RETURN_IF_ERROR(writer.Append(text));
  return Finish(writer);
}

absl::StatusOr<v1::ArtifactRef> Sealer::SealFile(
    absl::string_view role, const std::string& path,
    const std::function<void(absl::string_view)>& observe) {
  const absl::StatusOr<UniqueFd> file = OpenFile(path, O_RDONLY);
  if (absl::IsNotFound(file.status())) return SealText(role, "");
  PERCH_RETURN_IF_ERROR(file.status());
  PERCH_ASSIGN_OR_RETURN(const uint64_t size, FileSize(file->get()));
  ArtifactWriter writer = store_.Create(session_id_, role);
  constexpr uint64_t kPieceBytes = 1 << 20;
  // A copy might not fit, and the space that it waited for would be its own source's.
  if (size > kPieceBytes && FreeBytes(path).value_or(0) < size + size / 8) writer.Adopt(path);
  for (uint64_t offset = 0; offset < size; offset += kPieceBytes) {
    PERCH_ASSIGN_OR_RETURN(const std::string piece,
                           ReadAt(file->get(), offset, std::min(kPieceBytes, size - offset)));
    PERCH_RETURN_IF_ERROR(writer.Append(piece));
    if (observe) observe(piece);
  }
  return Finish(writer);
}

absl::StatusOr<ArtifactReader> Sealer::Open(const v1::ArtifactRef& artifact) const {
  return store_.Open(sealed_.at(artifact.ref()));
}

absl::StatusOr<v1::ArtifactRef> Sealer::Finish(ArtifactWriter& writer) {
  PERCH_ASSIGN_OR_RETURN(const store::v1::ArtifactRecord record, writer.Finish());
  ArtifactStore::Index(tenant_, record, batch_);
  sealed_[record.artifact().ref()] = record;
  return record.artifact();
}

}  // namespace perch
