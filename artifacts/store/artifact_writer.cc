#include "artifacts/store/artifact_writer.h"

#include <fcntl.h>
#include <zstd.h>

#include <memory>

#include "artifacts/store/frame_checksum.h"
#include "base/files.h"

namespace perch {
namespace {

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

ArtifactWriter::ArtifactWriter(store::v1::ArtifactRecord record, std::shared_ptr<ArtifactHold> hold,
                               const ArtifactLayout& layout, ArtifactFiles& files,
                               WorkerPool& packers)
    : record_(std::move(record)),
      hold_(std::move(hold)),
      max_inline_bytes_(layout.max_inline_bytes),
      files_(files),
      packers_(packers) {
  record_.set_frame_size(layout.frame_size);
}

ArtifactWriter::~ArtifactWriter() {
  if (file_.valid()) unlink(files_.DraftPathOf(ref()).c_str());
}

absl::Status ArtifactWriter::Adopt(const std::string& source) {
  PERCH_RETURN_IF_ERROR(files_.Prepare(ref()));
  const std::string draft = files_.DraftPathOf(ref());
  if (link(source.c_str(), draft.c_str()) != 0) return ErrnoError(draft);
  PERCH_ASSIGN_OR_RETURN(file_, OpenFile(draft, O_RDONLY));
  record_.set_plain(true);
  return absl::OkStatus();
}

absl::Status ArtifactWriter::Append(absl::string_view bytes) {
  size_ += bytes.size();
  if (!bytes.empty()) ends_a_line_ = bytes.back() == '\n';
  while (!bytes.empty()) {
    const absl::string_view piece = bytes.substr(0, record_.frame_size() - partial_.size());
    bytes.remove_prefix(piece.size());
    partial_.append(piece.data(), piece.size());
    if (partial_.size() == record_.frame_size()) PERCH_RETURN_IF_ERROR(StartFrame(true));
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
  packed.frame.set_checksum(ZstdChecksum(packed.bytes));
  return packed;
}

absl::Status ArtifactWriter::StartFrame(bool in_background) {
  hash_.Update(partial_);
  sniffer_.Update(partial_);
  const auto pack = std::make_shared<std::packaged_task<Packed()>>(
      [content = std::exchange(partial_, {}), plain = record_.plain()]() mutable {
        // The task lives as long as its result, and the content need not.
        return Pack(std::exchange(content, {}), plain);
      });
  packing_.push_back(pack->get_future());
  if (in_background) {
    packers_.Post([pack] { (*pack)(); });
  } else {
    (*pack)();
  }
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
  hold_->bytes = artifact.stored_bytes();
  if (record_.plain()) return absl::OkStatus();

  frames_ += packed.bytes;
  const std::string draft = files_.DraftPathOf(ref());
  if (!file_.valid()) {
    if (frames_.size() <= max_inline_bytes_) return absl::OkStatus();
    PERCH_RETURN_IF_ERROR(files_.Prepare(ref()));
    PERCH_ASSIGN_OR_RETURN(file_, OpenFile(draft, O_WRONLY | O_CREAT | O_EXCL));
  }
  PERCH_RETURN_IF_ERROR(WithContext(draft, WriteAll(file_.get(), frames_)));
  // So that the disk works while we compress, and the last sync has little left to do.
  sync_file_range(file_.get(), offset, frames_.size(), SYNC_FILE_RANGE_WRITE);
  frames_.clear();
  return absl::OkStatus();
}

absl::StatusOr<FinishedArtifact> ArtifactWriter::Finish() {
  if (!partial_.empty()) PERCH_RETURN_IF_ERROR(StartFrame(false));
  while (!packing_.empty()) PERCH_RETURN_IF_ERROR(WriteOldestFrame());
  v1::Artifact& artifact = *record_.mutable_artifact();
  artifact.mutable_content()->set_size(size_);
  artifact.mutable_content()->set_sha256(hash_.Finish());
  artifact.set_lines(artifact.lines() + (ends_a_line_ ? 0 : 1));
  artifact.set_media_type(sniffer_.media_type());
  record_.set_invalid_bytes(sniffer_.invalid_bytes());
  record_.set_is_text(sniffer_.is_text());
  PERCH_RETURN_IF_ERROR(PublishFrames());
  return FinishedArtifact{record_, std::move(hold_)};
}

absl::Status ArtifactWriter::PublishFrames() {
  if (!file_.valid()) {
    record_.set_inline_frames(frames_);
    return absl::OkStatus();
  }
  const std::string path = files_.PathOf(ref());
  // After a crash the link may be there, and renaming a file onto itself would do nothing.
  if (record_.plain()) unlink(path.c_str());
  PERCH_RETURN_IF_ERROR(WithContext(path, SyncFile(file_.get())));
  PERCH_RETURN_IF_ERROR(RenameDurably(files_.DraftPathOf(ref()), path));
  // Another thread may have made the subdirectory and not synced its name yet.
  PERCH_RETURN_IF_ERROR(SyncDirectory(files_.directory()));
  file_.Reset();
  return absl::OkStatus();
}

}  // namespace perch
