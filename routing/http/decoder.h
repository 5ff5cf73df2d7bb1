#pragma once

#include <memory>
#include <string>

#include "base/status.h"

namespace perch {

// Undoes a body's Content-Encoding, as its bytes arrive.
class BodyDecoder {
 public:
  // For none, "identity", "gzip", "deflate" and "zstd". Null for any other.
  static std::unique_ptr<BodyDecoder> For(absl::string_view encoding);
  virtual ~BodyDecoder() = default;

  // Appends to `decoded`. Fails on damaged input, and once `decoded` has more than `max_bytes`.
  virtual absl::Status Decode(absl::string_view bytes, size_t max_bytes, std::string& decoded) = 0;
};

}  // namespace perch
