#include "artifacts/store/artifact_writer.h"

#include <fcntl.h>
#include <zstd.h>

#include <memory>

#include "base/files.h"

namespace perch {
namespace {

constexpr size_t kFrameSize = 1 << 20;
// Up to here the frames go into the record, which saves a file and its syncs.
constexpr size_t kMaxInlineBytes = 16 << 10;
constexpr size_t kMaxPacking = 3;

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
  size_ += bytes.size();
  if (!bytes.empty()) ends_a_line_ = bytes.back() == '\n';
  while (!bytes.empty()) {
    const absl::string_view piece = bytes.substr(0, kFrameSize - partial_.size());
    bytes.remove_prefix(piece.size());
    partial_.append(piece.data(), piece.size());
    if (partial_.size() == kFrameSize) PERCH_RETURN_IF_ERROR(StartFrame(std::launch::async));
  }
  return absl::OkStatus();
}

ArtifactWriter::Packed ArtifactWriter::Pack(const std::string& content, bool plain) {
  Packed packed;
  uint32_t line_feeds = 0;
  for (const char byte : content) line_feeds += byte == '\n' ? 1 : 0;
  packed.frame.set_line_feeds(line_feeds);
  if (plain) {
    packed.frame.set_stored_size(content.size());
    packed.frame.set_checksum(PlainChecksum(content));
    return packed;
  }
  const size_t bound = ZSTD_compressBound(content.size());
  const auto buffer = std::make_unique_for_overwrite<char[]>(bound);
  const size_t stored =
      ZSTD_compress2(Compressor(), buffer.get(), bound, content.data(), content.size());
  PERCH_CHECK(ZSTD_isError(stored) == 0);
  packed.bytes.assign(buffer.get(), stored);
  packed.frame.set_stored_size(stored);
  return packed;
}

absl::Status ArtifactWriter::StartFrame(std::launch policy) {
  hash_.Update(partial_);
  sniffer_.Update(partial_);
  // With both policies, a machine that has no thread to spare packs the frame when it is needed.
  packing_.push_back(std::async(policy | std::launch::deferred, Pack, std::exchange(partial_, {}),
                                record_.plain()));
  return packing_.size() > kMaxPacking ? WriteOldestFrame() : absl::OkStatus();
}

absl::Status ArtifactWriter::WriteOldestFrame() {
  Packed packed = packing_.front().get();
  packing_.pop_front();
  v1::Artifact& artifact = *record_.mutable_artifact();
  const uint64_t offset = artifact.stored_bytes();
  artifact.set_stored_bytes(offset + packed.frame.stored_size());
  artifact.set_lines(artifact.lines() + packed.frame.line_feeds());
  *record_.add_frames() = std::move(packed.frame);

  frames_ += packed.bytes;
  if (!file_.valid()) {
    if (frames_.size() <= kMaxInlineBytes) return absl::OkStatus();
    PERCH_RETURN_IF_ERROR(MakeDirectory(ParentOf(path_)));
    // Not O_TRUNC: what a crash left here may be a link to the spool.
    unlink(temporary_path().c_str());
    PERCH_ASSIGN_OR_RETURN(file_, OpenFile(temporary_path(), O_WRONLY | O_CREAT | O_EXCL));
  }
  PERCH_RETURN_IF_ERROR(WithContext(path_, WriteAll(file_.get(), frames_)));
  // So that the disk works while we compress, and the last sync has little left to do.
  sync_file_range(file_.get(), offset, frames_.size(), SYNC_FILE_RANGE_WRITE);
  frames_.clear();
  return absl::OkStatus();
}

absl::StatusOr<store::v1::ArtifactRecord> ArtifactWriter::Finish() {
  if (!partial_.empty()) PERCH_RETURN_IF_ERROR(StartFrame(std::launch::deferred));
  while (!packing_.empty()) PERCH_RETURN_IF_ERROR(WriteOldestFrame());
  v1::Artifact& artifact = *record_.mutable_artifact();
  artifact.mutable_content()->set_size(size_);
  artifact.mutable_content()->set_sha256(hash_.Finish());
  artifact.set_lines(artifact.lines() + (ends_a_line_ ? 0 : 1));
  artifact.set_media_type(sniffer_.media_type());
  record_.set_invalid_bytes(sniffer_.invalid_bytes());
  PERCH_RETURN_IF_ERROR(PublishFrames());
  return record_;
}

absl::Status ArtifactWriter::PublishFrames() {
  if (record_.plain()) {
    PERCH_RETURN_IF_ERROR(MakeDirectory(ParentOf(path_)));
    // After a crash the link may be there, and renaming a file onto itself would do nothing.
    for (const std::string& name : {temporary_path(), path_}) unlink(name.c_str());
    if (link(adopted_.c_str(), temporary_path().c_str()) != 0) return ErrnoError(path_);
    PERCH_ASSIGN_OR_RETURN(file_, OpenFile(temporary_path(), O_RDONLY));
  }
  if (!file_.valid()) {
    record_.set_inline_frames(frames_);
    return absl::OkStatus();
  }
  PERCH_RETURN_IF_ERROR(WithContext(path_, SyncFile(file_.get())));
  PERCH_RETURN_IF_ERROR(RenameDurably(temporary_path(), path_));
  // Another thread may have made the subdirectory and not synced its name yet.
  PERCH_RETURN_IF_ERROR(SyncDirectory(ParentOf(ParentOf(path_))));
  file_.Reset();
  return absl::OkStatus();
}

}  // namespace perch
