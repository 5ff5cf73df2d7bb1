#pragma once

#include <deque>
#include <future>
#include <memory>
#include <string>

#include "artifacts/store/artifact_files.h"
#include "artifacts/store/content_sniffer.h"
#include "base/event_loop.h"
#include "base/sha256.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "perch/store/v1/records.pb.h"

namespace perch {

// How new artifacts are laid out. A reader needs neither number.
struct ArtifactLayout {
  uint32_t frame_size = 1 << 20;
  // Up to here the frames go into the record, which saves a file and its syncs.
  size_t max_inline_bytes = 16 << 10;
};

// Durable content that waits for ArtifactStore::Commit. If it is dropped instead, its file is an
// orphan.
struct FinishedArtifact {
  store::v1::ArtifactRecord record;
  std::shared_ptr<ArtifactHold> hold;
};

// Hashes and compresses one artifact as it arrives, in constant memory. If it is destroyed before
// Finish has succeeded, it leaves no file.
class ArtifactWriter {
 public:
  // `record` has the ref and the owner. `files` and `packers` must outlive this.
  ArtifactWriter(store::v1::ArtifactRecord record, std::shared_ptr<ArtifactHold> hold,
                 const ArtifactLayout& layout, ArtifactFiles& files, WorkerPool& packers);
  ArtifactWriter(ArtifactWriter&&) noexcept = default;
  ~ArtifactWriter();

  // Makes `source` itself the artifact's file, by a link, for a disk that has no room for a copy.
  // The caller then appends exactly its content.
  absl::Status Adopt(const std::string& source);

  absl::Status Append(absl::string_view bytes);

  const std::string& ref() const { return record_.artifact().content().ref(); }
  // It has outgrown its record.
  bool has_file() const { return file_.valid(); }

  // On OK the content survives power loss, as soon as the record does.
  absl::StatusOr<FinishedArtifact> Finish();

 private:
  struct Packed {
    store::v1::Frame frame;
    std::string bytes;
  };
  static Packed Pack(const std::string& content, bool plain);

  absl::Status StartFrame(bool in_background);
  absl::Status WriteOldestFrame();
  absl::Status PublishFrames();

  store::v1::ArtifactRecord record_;
  std::shared_ptr<ArtifactHold> hold_;
  size_t max_inline_bytes_;
  ArtifactFiles& files_;
  WorkerPool& packers_;
  Sha256 hash_;
  ContentSniffer sniffer_;
  uint64_t size_ = 0;
  bool ends_a_line_ = true;
  // Content short of a whole frame.
  std::string partial_;
  // Frames that other threads are compressing, oldest first.
  std::deque<std::future<Packed>> packing_;
  // Frames that are not in `file_`.
  std::string frames_;
  UniqueFd file_;
};

}  // namespace perch
