#include "artifacts/store/artifact_writer.h"

#include <fcntl.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "base/files.h"

namespace perch {
namespace {

constexpr size_t kFrameSize = 1 << 20;
// Up to here the frames go into the record, which saves a file and its syncs.
constexpr size_t kMaxInlineBytes = 16 << 10;

ZSTD_CCtx* Compressor() {
  thread_local const auto kContext = [] {
    std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
    return context;
  }();
  return kContext.get();
}

}  // namespace

ArtifactWriter::ArtifactWriter(store::v1::ArtifactRecord record, std::string path)
    : record_(std::move(record)), path_(std::move(path)) {
  record_.set_frame_size(kFrameSize);
}

ArtifactWriter::~ArtifactWriter() {
  if (file_.valid()) unlink(temporary_path().c_str());
}

void ArtifactWriter::Adopt(std::string source) {
  adopted_ = std::move(source);
  record_.set_plain(true);
}

absl::Status ArtifactWriter::Append(absl::string_view bytes) {
  while (!bytes.empty()) {
    const absl::string_view piece = bytes.substr(0, kFrameSize - partial_.size());
    bytes.remove_prefix(piece.size());
    if (piece.size() == kFrameSize) {
      PERCH_RETURN_IF_ERROR(AddFrame(piece));
      continue;
    }
    partial_.append(piece.data(), piece.size());
    if (partial_.size() == kFrameSize) {
      PERCH_RETURN_IF_ERROR(AddFrame(partial_));
      partial_.clear();
    }
  }
  return absl::OkStatus();
}

absl::Status ArtifactWriter::AddFrame(absl::string_view content) {
  hash_.Update(content);
  record_.mutable_artifact()->set_size(record_.artifact().size() + content.size());

  store::v1::Frame& frame = *record_.add_frames();
  frame.set_line_feeds(std::count(content.begin(), content.end(), '\n'));
  if (record_.plain()) {
    frame.set_stored_size(content.size());
    frame.set_checksum(PlainChecksum(content));
    return absl::OkStatus();
  }

  const size_t start = frames_.size();
  frames_.resize(start + ZSTD_compressBound(content.size()));
  const size_t stored = ZSTD_compress2(Compressor(), frames_.data() + start, frames_.size() - start,
                                       content.data(), content.size());
  PERCH_CHECK(ZSTD_isError(stored) == 0);
  frames_.resize(start + stored);
  frame.set_stored_size(stored);

  if (!file_.valid()) {
    if (frames_.size() <= kMaxInlineBytes) return absl::OkStatus();
    PERCH_RETURN_IF_ERROR(MakeDirectory(ParentOf(path_)));
    // Not O_TRUNC: what a crash left here may be a link to the spool.
    unlink(temporary_path().c_str());
    PERCH_ASSIGN_OR_RETURN(file_, OpenFile(temporary_path(), O_WRONLY | O_CREAT | O_EXCL));
  }
  PERCH_RETURN_IF_ERROR(WithContext(path_, WriteAll(file_.get(), frames_)));
  frames_.clear();
  return absl::OkStatus();
}

absl::StatusOr<store::v1::ArtifactRecord> ArtifactWriter::Finish() {
  if (!partial_.empty()) PERCH_RETURN_IF_ERROR(AddFrame(partial_));
  record_.mutable_artifact()->set_sha256(hash_.Finish());
  if (record_.plain()) {
    PERCH_RETURN_IF_ERROR(MakeDirectory(ParentOf(path_)));
    // After a crash the link may be there, and renaming a file onto itself would do nothing.
    for (const std::string& name : {temporary_path(), path_}) unlink(name.c_str());
    if (link(adopted_.c_str(), temporary_path().c_str()) != 0) return ErrnoError(path_);
    PERCH_ASSIGN_OR_RETURN(file_, OpenFile(temporary_path(), O_RDONLY));
  }
  if (!file_.valid()) {
    record_.set_inline_frames(frames_);
    return std::move(record_);
  }
  PERCH_RETURN_IF_ERROR(WithContext(path_, SyncFile(file_.get())));
  PERCH_RETURN_IF_ERROR(RenameDurably(temporary_path(), path_));
  // Another thread may have made the subdirectory and not synced its name yet.
  PERCH_RETURN_IF_ERROR(SyncDirectory(ParentOf(ParentOf(path_))));
  file_.Reset();
  return std::move(record_);
}

}  // namespace perch
