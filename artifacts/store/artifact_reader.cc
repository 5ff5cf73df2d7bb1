#include "artifacts/store/artifact_reader.h"

#include <fcntl.h>
#include <zstd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "artifacts/store/frame_checksum.h"
#include "base/files.h"

namespace perch {

absl::StatusOr<ArtifactReader> ArtifactReader::Open(store::v1::ArtifactRecord record,
                                                    const std::string& path) {
  if (record.has_inline_frames()) return ArtifactReader(std::move(record), UniqueFd());
  absl::StatusOr<UniqueFd> file = OpenFile(path, O_RDONLY);
  if (absl::IsNotFound(file.status())) {
    return absl::DataLossError(
        absl::StrCat("the file of ", record.artifact().content().ref(), " is missing"));
  }
  PERCH_RETURN_IF_ERROR(file.status());
  return ArtifactReader(std::move(record), *std::move(file));
}

ArtifactReader::ArtifactReader(store::v1::ArtifactRecord record, UniqueFd file)
    : record_(std::move(record)), file_(std::move(file)) {
  uint64_t start = 0;
  for (const store::v1::Frame& frame : record_.frames()) {
    starts_.push_back(start);
    start += frame.stored_size();
  }
}

absl::StatusOr<absl::string_view> ArtifactReader::PieceAt(uint64_t offset) {
  if (offset >= size()) return absl::string_view();
  const size_t frame = offset / record_.frame_size();
  if (loaded_ != frame) PERCH_RETURN_IF_ERROR(Load(frame));
  return absl::string_view(content_).substr(offset % record_.frame_size());
}

absl::StatusOr<std::string> ArtifactReader::Read(uint64_t offset, size_t length) {
  std::string bytes;
  bytes.reserve(std::min<uint64_t>(length, size() - std::min(offset, size())));
  while (bytes.size() < length) {
    PERCH_ASSIGN_OR_RETURN(const absl::string_view piece, PieceAt(offset + bytes.size()));
    if (piece.empty()) break;
    absl::StrAppend(&bytes, piece.substr(0, length - bytes.size()));
  }
  return bytes;
}

ContentFacts ArtifactReader::facts() const {
  return {.kind = record_.artifact().kind(),
          .size = size(),
          .is_utf8 = record_.invalid_bytes() == 0,
          .is_text = record_.is_text()};
}

absl::StatusOr<uint64_t> ArtifactReader::LineFeedsBefore(uint64_t offset) {
  const uint64_t within = offset % record_.frame_size();
  PERCH_ASSIGN_OR_RETURN(const absl::string_view frame, PieceAt(offset - within));
  uint64_t count = std::ranges::count(frame.substr(0, within), '\n');
  for (uint64_t index = 0; index < offset / record_.frame_size(); ++index) {
    count += record_.frames(static_cast<int>(index)).line_feeds();
  }
  return count;
}

absl::StatusOr<uint64_t> ArtifactReader::OffsetAfterLines(uint64_t count) {
  uint64_t start = 0;
  for (const store::v1::Frame& frame : record_.frames()) {
    if (count <= frame.line_feeds()) {
      PERCH_ASSIGN_OR_RETURN(const absl::string_view content, PieceAt(start));
      size_t at = 0;
      for (; count > 0; --count) at = content.find('\n', at) + 1;
      return start + at;
    }
    count -= frame.line_feeds();
    start += record_.frame_size();
  }
  return size();
}

absl::StatusOr<std::string> ArtifactReader::StoredFrame(size_t frame) const {
  const size_t stored_size = record_.frames(static_cast<int>(frame)).stored_size();
  if (file_.valid()) return ReadAt(file_.get(), starts_[frame], stored_size);
  return record_.inline_frames().substr(starts_[frame], stored_size);
}

absl::Status ArtifactReader::Load(size_t frame) {
  if (cancelled_ && cancelled_()) return absl::CancelledError("the call was cancelled");
  loaded_.reset();
  const store::v1::Frame& entry = record_.frames(static_cast<int>(frame));
  PERCH_ASSIGN_OR_RETURN(std::string stored, StoredFrame(frame));
  const uint64_t start = uint64_t{frame} * record_.frame_size();
  const size_t length = std::min<uint64_t>(record_.frame_size(), size() - start);
  bool intact = false;
  if (record_.plain()) {
    content_ = std::move(stored);
    intact = PlainChecksum(content_) == entry.checksum();
  } else {
    content_.resize(length);
    intact = ZstdChecksum(stored) == entry.checksum() &&
             ZSTD_decompress(content_.data(), length, stored.data(), stored.size()) == length;
  }
  if (!intact) {
    return absl::DataLossError(
        absl::StrCat(artifact().ref(), " is damaged in bytes ", start, "-", start + length - 1));
  }
  loaded_ = frame;
  return absl::OkStatus();
}

}  // namespace perch
