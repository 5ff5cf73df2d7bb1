#include "supervisor/sessions/sealer.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace perch {

absl::StatusOr<v1::ArtifactRef> Sealer::SealText(absl::string_view role, absl::string_view text) {
  ArtifactWriter writer = Create(role);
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
  ArtifactWriter writer = Create(role);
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
  const auto record = std::ranges::find_if(sealed_, [&artifact](const auto& candidate) {
    return candidate.artifact().content().ref() == artifact.ref();
  });
  PERCH_CHECK(record != sealed_.end());
  return store_.Open(*record);
}

ArtifactWriter Sealer::Create(absl::string_view role) const {
  v1::Artifact description;
  description.set_owner(session_id_);
  return store_.Create(tenant_, std::move(description), absl::StrCat(session_id_, "/", role));
}

absl::StatusOr<v1::ArtifactRef> Sealer::Finish(ArtifactWriter& writer) {
  PERCH_ASSIGN_OR_RETURN(ArtifactStore::Record record, writer.Finish());
  return sealed_.emplace_back(std::move(record)).artifact().content();
}

}  // namespace perch
