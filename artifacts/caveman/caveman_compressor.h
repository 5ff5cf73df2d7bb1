#pragma once

#include <memory>
#include <string>

#include "absl/time/time.h"
#include "artifacts/projection/compressor.h"

namespace perch {

struct CavemanHelper {
  // An absolute path, and the SHA-256 that its bytes must have, in lower-case hex.
  std::string binary;
  std::string sha256;
  absl::Duration timeout;
  // Each call gets a private directory under this one, which is removed afterwards.
  std::string scratch_directory;
};

// Runs Caveman's MCP helper, once for each call.
std::unique_ptr<Compressor> MakeCavemanCompressor(CavemanHelper helper);

}  // namespace perch
