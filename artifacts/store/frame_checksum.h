// The values of `Frame.checksum`.
#pragma once

#include <string>

#include "absl/strings/escaping.h"
#include "base/sha256.h"

namespace perch {

// zstd ends a frame with the checksum of its content, and verifies that itself.
inline std::string ZstdChecksum(absl::string_view frame) {
  constexpr size_t kBytes = 4;
  return frame.size() < kBytes ? "" : std::string(frame.substr(frame.size() - kBytes));
}

inline std::string PlainChecksum(absl::string_view content) {
  return absl::HexStringToBytes(Sha256Hex(content).substr(0, 16));
}

}  // namespace perch
