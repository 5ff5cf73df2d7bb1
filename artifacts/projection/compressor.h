#pragma once

#include <string>

#include "artifacts/store/artifact_reader.h"
#include "perch/v1/artifact.pb.h"
#include "policy/fidelity.h"

namespace perch {

// A projector outside perch, which rewrites text. Safe to call from any thread.
class Compressor {
 public:
  struct Answer {
    // Valid UTF-8. The caller masks it, adds the ref and checks the budget.
    std::string text;
    // If set, there is no text, and `detail` says why without quoting the content.
    v1::ProjectorFault fault = v1::PROJECTOR_FAULT_UNSPECIFIED;
    std::string detail;
  };

  virtual ~Compressor() = default;

  // It blocks, for a bounded time.
  virtual Answer Compress(const Compressible<ArtifactReader>& input) const = 0;
};

}  // namespace perch
