#pragma once

#include <optional>
#include <string>
#include <vector>

#include "artifacts/store/artifact_store.h"
#include "base/sha256.h"
#include "perch/v1/daemon_service.pb.h"

namespace perch {

// Reads every artifact and compares it with its SHA-256, then looks for files that have no record.
// It changes nothing.
class Scrub {
 public:
  // `store` must outlive this. A step reads about `step_bytes`.
  explicit Scrub(const ArtifactStore& store, uint64_t step_bytes = 64 << 20)
      : store_(store), step_bytes_(step_bytes) {}

  bool done() const { return folders_ && folders_->empty(); }
  // Goes a little further.
  absl::StatusOr<v1::ScrubStoreResponse> Next();

 private:
  void ReadArtifacts();
  // Returns whether it has reached the end.
  absl::StatusOr<bool> ReadPiece(const ArtifactStore::Record& record);
  absl::Status FindStrays(const std::string& folder);

  const ArtifactStore& store_;
  const uint64_t step_bytes_;
  v1::ScrubStoreResponse progress_;

  // Listed and not yet read. The last is being read.
  std::vector<ArtifactStore::Record> waiting_;
  std::string position_;
  struct Reading {
    ArtifactReader reader;
    Sha256 hash;
    uint64_t offset = 0;
  };
  std::optional<Reading> reading_;
  // Still to be searched. Set once all artifacts are read.
  std::optional<std::vector<std::string>> folders_;
};

}  // namespace perch
