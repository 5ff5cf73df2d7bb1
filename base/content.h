#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "base/status.h"

namespace perch {

// Bytes that do not change, and may be too many for memory.
class Content {
 public:
  virtual ~Content() = default;

  virtual uint64_t size() const = 0;
  // Returns fewer than `length` bytes only at the end.
  virtual absl::StatusOr<std::string> Read(uint64_t offset, size_t length) = 0;

  // This default reads all that comes before `offset`.
  virtual absl::StatusOr<uint64_t> LineFeedsBefore(uint64_t offset) {
    constexpr uint64_t kPieceBytes = 1 << 20;
    uint64_t count = 0;
    for (uint64_t at = 0; at < offset; at += kPieceBytes) {
      PERCH_ASSIGN_OR_RETURN(const std::string piece, Read(at, std::min(kPieceBytes, offset - at)));
      count += std::ranges::count(piece, '\n');
    }
    return count;
  }
};

// Content in memory, which must outlive this.
class StringContent final : public Content {
 public:
  explicit StringContent(absl::string_view bytes) : bytes_(bytes) {}

  uint64_t size() const override { return bytes_.size(); }
  absl::StatusOr<std::string> Read(uint64_t offset, size_t length) override {
    return std::string(absl::ClippedSubstr(bytes_, offset, length));
  }

 private:
  absl::string_view bytes_;
};

}  // namespace perch
