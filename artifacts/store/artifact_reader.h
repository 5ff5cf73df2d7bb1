#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/unique_fd.h"
#include "perch/store/v1/records.pb.h"

namespace perch {

// Reads one artifact, holding one frame at a time. Damage is DATA_LOSS, never wrong bytes.
class ArtifactReader {
 public:
  // `path` has the frames, unless the record does.
  static absl::StatusOr<ArtifactReader> Open(store::v1::ArtifactRecord record,
                                             const std::string& path);

  const v1::ArtifactRef& artifact() const { return record_.artifact(); }
  uint64_t size() const { return artifact().size(); }

  // The bytes from `offset` to the end of their frame, valid until the next call. Empty only at or
  // past the artifact's end.
  absl::StatusOr<absl::string_view> PieceAt(uint64_t offset);
  // Returns fewer than `length` bytes only at the artifact's end.
  absl::StatusOr<std::string> Read(uint64_t offset, size_t length);

 private:
  ArtifactReader(store::v1::ArtifactRecord record, UniqueFd file);

  absl::Status Load(size_t frame);

  store::v1::ArtifactRecord record_;
  UniqueFd file_;
  // Where each frame starts among the stored bytes.
  std::vector<uint64_t> starts_;
  std::optional<size_t> loaded_;
  std::string content_;
};

}  // namespace perch
