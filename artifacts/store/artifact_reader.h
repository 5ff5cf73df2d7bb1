#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/content.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "perch/store/v1/records.pb.h"
#include "policy/fidelity.h"

namespace perch {

// Reads one artifact, holding one frame at a time. Damage is DATA_LOSS, never wrong bytes.
class ArtifactReader final : public Content {
 public:
  // `path` has the frames, unless the record does.
  static absl::StatusOr<ArtifactReader> Open(store::v1::ArtifactRecord record,
                                             const std::string& path);

  const store::v1::ArtifactRecord& record() const { return record_; }
  const v1::ArtifactRef& artifact() const { return record_.artifact().content(); }
  uint64_t size() const override { return artifact().size(); }
  ContentFacts facts() const;

  // The bytes from `offset` to the end of their frame, valid until the next call. Empty only at or
  // past the artifact's end.
  absl::StatusOr<absl::string_view> PieceAt(uint64_t offset);
  absl::StatusOr<std::string> Read(uint64_t offset, size_t length) override;

  // Each reads one frame at most.
  absl::StatusOr<uint64_t> LineFeedsBefore(uint64_t offset) override;
  // The position just past the first `count` lines, or the size if there are no more than that.
  absl::StatusOr<uint64_t> OffsetAfterLines(uint64_t count);

  // A frame as it is at rest, unchecked. It is short if the file is.
  absl::StatusOr<std::string> StoredFrame(size_t frame) const;

  // Once `cancelled` returns true, a read that needs another frame is CANCELLED.
  void StopWhen(std::function<bool()> cancelled) { cancelled_ = std::move(cancelled); }

 private:
  ArtifactReader(store::v1::ArtifactRecord record, UniqueFd file);

  absl::Status Load(size_t frame);

  store::v1::ArtifactRecord record_;
  UniqueFd file_;
  // Where each frame starts among the stored bytes.
  std::vector<uint64_t> starts_;
  std::optional<size_t> loaded_;
  std::string content_;
  std::function<bool()> cancelled_;
};

}  // namespace perch
