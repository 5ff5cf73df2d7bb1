#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace perch {

// Finds out what content is, as it passes.
class ContentSniffer {
 public:
  // The first piece has at least 512 bytes, or all that there is.
  void Update(absl::string_view piece);

  // Text is what has no known file signature and few bytes that text would not have.
  bool is_text() const;
  std::string media_type() const;
  // Not zero unless the content is valid UTF-8.
  uint64_t invalid_bytes() const { return invalid_ + unfinished_.size(); }

 private:
  uint64_t odd_bytes() const { return controls_ + invalid_ + (unfinished_.empty() ? 0 : 1); }
  bool HasSignature() const;
  void CountInvalid(absl::string_view piece);

  absl::string_view signature_type_;
  uint64_t size_ = 0;
  uint64_t controls_ = 0;
  uint64_t invalid_ = 0;
  // The start of a character that the next piece may complete.
  std::string unfinished_;
};

}  // namespace perch
