#pragma once

#include <deque>
#include <future>
#include <string>

#include "artifacts/store/content_sniffer.h"
#include "base/sha256.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "perch/store/v1/records.pb.h"

namespace perch {

// Hashes and compresses one artifact as it arrives, in constant memory. If it is destroyed before
// Finish has succeeded, it leaves no file.
class ArtifactWriter {
 public:
  // `record` has the ref and the owner. `path` is where the frames go, unless they are few.
  ArtifactWriter(store::v1::ArtifactRecord record, std::string path);
  ArtifactWriter(ArtifactWriter&&) noexcept = default;
  ~ArtifactWriter();

  // Makes `source` itself the artifact's file, by a link, for a disk that has no room for a copy.
  // The caller then appends exactly its content.
  void Adopt(std::string source);

  absl::Status Append(absl::string_view bytes);

  const std::string& ref() const { return record_.artifact().content().ref(); }
  // Of what has been appended, and of what that takes so far.
  uint64_t size() const { return size_; }
  uint64_t stored_bytes() const { return record_.artifact().stored_bytes(); }

  // On OK the content survives power loss, as soon as the record does.
  absl::StatusOr<store::v1::ArtifactRecord> Finish();

 private:
  struct Packed {
    store::v1::Frame frame;
    std::string bytes;
  };
  static Packed Pack(const std::string& content, bool plain);

  absl::Status StartFrame(std::launch policy);
  absl::Status WriteOldestFrame();
  absl::Status PublishFrames();
  std::string temporary_path() const { return path_ + ".new"; }

  store::v1::ArtifactRecord record_;
  std::string path_;
  std::string adopted_;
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

// For `Frame.checksum`.
inline std::string PlainChecksum(absl::string_view content) {
  return Sha256Hex(content).substr(0, 16);
}

}  // namespace perch
