#include "supervisor/sessions/sealer.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace perch {
namespace {

constexpr uint64_t kPieceBytes = 1 << 20;
// A copy stops short of this, which is for the frames under way, the journal and other spools.
constexpr uint64_t kSpareBytes = 8 << 20;

// A file that may be read more than once, and is observed once.
class Source {
 public:
  Source(int fd, uint64_t size, const Sealer::Observer& observe)
      : fd_(fd), size_(size), observe_(observe) {}

  // Returns false as soon as `has_room` does.
  absl::StatusOr<bool> AppendTo(ArtifactWriter& writer, const std::function<bool()>& has_room) {
    for (uint64_t offset = 0; offset < size_; offset += kPieceBytes) {
      if (!has_room()) return false;
      PERCH_ASSIGN_OR_RETURN(const std::string piece,
                             ReadAt(fd_, offset, std::min(kPieceBytes, size_ - offset)));
      ReleaseCacheBehind(fd_, offset, offset + piece.size());
      PERCH_RETURN_IF_ERROR(writer.Append(piece));
      if (observe_ && offset >= observed_) observe_(piece);
      observed_ = std::max(observed_, offset + kPieceBytes);
    }
    return true;
  }

 private:
  const int fd_;
  const uint64_t size_;
  const Sealer::Observer& observe_;
  uint64_t observed_ = 0;
};

}  // namespace

absl::StatusOr<v1::ArtifactRef> Sealer::SealText(absl::string_view role, absl::string_view text) {
  PERCH_ASSIGN_OR_RETURN(ArtifactWriter writer, Create(role));
  PERCH_RETURN_IF_ERROR(writer.Append(text));
  return Finish(writer);
}

absl::StatusOr<v1::ArtifactRef> Sealer::SealFile(absl::string_view role, const std::string& path,
                                                 const Observer& observe) {
  const absl::StatusOr<UniqueFd> file = OpenFile(path, O_RDONLY);
  if (absl::IsNotFound(file.status())) return SealText(role, "");
  PERCH_RETURN_IF_ERROR(file.status());
  PERCH_ASSIGN_OR_RETURN(const uint64_t size, FileSize(file->get()));
  Source source(file->get(), size, observe);
  {
    PERCH_ASSIGN_OR_RETURN(ArtifactWriter copy, Create(role));
    const auto has_room = [this, size] {
      return size <= kPieceBytes || FreeBytes(store_.directory()).value_or(0) >= kSpareBytes;
    };
    PERCH_ASSIGN_OR_RETURN(const bool fitted, source.AppendTo(copy, has_room));
    if (fitted) return Finish(copy);
  }
  // The space that a copy would wait for may be its own source's.
  PERCH_ASSIGN_OR_RETURN(ArtifactWriter adopter, Create(role));
  PERCH_RETURN_IF_ERROR(WithContext(
      "the disk is too full for a copy of the output, and a link failed", adopter.Adopt(path)));
  PERCH_RETURN_IF_ERROR(source.AppendTo(adopter, [] { return true; }).status());
  return Finish(adopter);
}

absl::StatusOr<ArtifactReader> Sealer::Open(const v1::ArtifactRef& artifact) const {
  const auto finished = std::ranges::find_if(sealed_, [&artifact](const auto& candidate) {
    return candidate.record.artifact().content().ref() == artifact.ref();
  });
  PERCH_CHECK(finished != sealed_.end());
  return store_.Open(finished->record);
}

absl::StatusOr<v1::ArtifactRef> Sealer::SealResult(absl::string_view role,
                                                   const v1::KnowledgeSource& source,
                                                   absl::string_view json) {
  PERCH_ASSIGN_OR_RETURN(ArtifactWriter writer, Create(role, &source));
  PERCH_RETURN_IF_ERROR(writer.Append(json));
  return Finish(writer);
}

absl::StatusOr<ArtifactWriter> Sealer::Create(absl::string_view role,
                                              const v1::KnowledgeSource* source) {
  v1::Artifact description;
  description.set_owner(session_id_);
  if (source != nullptr) {
    description.set_kind(source->kind());
    description.add_purposes(source->purpose());
  } else {
    description.mutable_purposes()->Assign(purposes_.begin(), purposes_.end());
  }
  return store_.Create(tenant_, std::move(description),
                       absl::StrCat(session_id_, version_, "/", role));
}

absl::StatusOr<v1::ArtifactRef> Sealer::Finish(ArtifactWriter& writer) {
  PERCH_ASSIGN_OR_RETURN(FinishedArtifact finished, writer.Finish());
  return sealed_.emplace_back(std::move(finished)).record.artifact().content();
}

}  // namespace perch
