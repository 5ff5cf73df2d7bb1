#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "artifacts/projection/compressor.h"
#include "policy/config.h"

namespace perch {

struct CavemanHelper {
  // Asked before each call.
  std::function<Pin()> pin;
  absl::Duration timeout;
  // Each call gets a private directory under this one, which is removed afterwards.
  std::string scratch_directory;
};

// Runs Caveman's MCP helper, once for each call.
std::unique_ptr<Compressor> MakeCavemanCompressor(CavemanHelper helper);

}  // namespace perch
