#pragma once

#include <cstdint>
#include <string>

#include "artifacts/projection/compressor.h"
#include "artifacts/store/artifact_reader.h"
#include "base/status.h"
#include "perch/v1/artifact.pb.h"

namespace perch {

struct ProjectionRequest {
  // In bytes. If not even the ref fits, the text is empty.
  size_t budget = 0;
  // The command that printed the content failed.
  bool failed = false;
  std::string query;
  // Of longer content only the start and the end are looked at, this much in all.
  uint64_t max_scanned_bytes = UINT64_MAX;
  // Answers in place of the native projector, unless it fails. May be null.
  const Compressor* compressor = nullptr;
};

// Shows stored content as far as its fidelity allows. docs/projection.md has the rules.
absl::StatusOr<v1::Projection> Project(ArtifactReader& content, const ProjectionRequest& request);

}  // namespace perch
