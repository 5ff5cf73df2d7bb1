#pragma once

#include <memory>
#include <optional>

#include "base/status.h"
#include "perch/v1/artifact_service.pb.h"

namespace re2 {
class RE2;
}

namespace perch {

// Matches a line as its bytes are, and also as it is shown, since that is what a reader copies.
class LineMatcher {
 public:
  // A line without its ending, or a stretch of one.
  struct Text {
    absl::string_view bytes;
    bool starts_line = true;
    bool ends_line = true;
  };

  // INVALID_ARGUMENT says what is wrong with the pattern.
  static absl::StatusOr<LineMatcher> Create(const v1::GrepArtifactRequest& request);

  // One call can take a long time for each byte.
  bool is_costly() const;

  // About where in `text` the first match starts. Unless `locate`, which costs more, any position
  // stands for a match.
  std::optional<size_t> Find(const Text& text, bool locate) const;

 private:
  explicit LineMatcher(std::shared_ptr<const re2::RE2> pattern) : pattern_(std::move(pattern)) {}

  std::optional<size_t> FindExactly(const Text& text, bool locate) const;

  std::shared_ptr<const re2::RE2> pattern_;
};

}  // namespace perch
