#pragma once

#include <deque>
#include <memory>
#include <string>

#include "artifacts/store/artifact_reader.h"
#include "artifacts/store/line_matcher.h"
#include "perch/v1/artifact_service.pb.h"

namespace perch {

// INVALID_ARGUMENT if it starts at 0 or runs backwards.
absl::Status CheckLineRange(const v1::LineRange& range);

// Searches an artifact line by line, in bounded memory and linear time. A very long line
// is searched in overlapping pieces, so a match of over 64 KiB in such a line can be missed.
class Grep {
 public:
  // INVALID_ARGUMENT says what is wrong with the pattern, the context or the range.
  static absl::StatusOr<std::unique_ptr<Grep>> Create(ArtifactReader reader,
                                                      const v1::GrepArtifactRequest& request);

  bool done() const { return done_; }
  // Searches a little further: for some milliseconds, or one long line's next piece. The response
  // may have no line.
  absl::StatusOr<v1::GrepArtifactResponse> Next();

 private:
  Grep(ArtifactReader reader, LineMatcher matcher, const v1::GrepArtifactRequest& request);

  bool WantsMore() const;
  void AddPiece(absl::string_view piece, bool ends_line, v1::GrepArtifactResponse& response);
  void Search(absl::string_view text, bool ends_line);
  void Clip(absl::string_view text, size_t from);
  void EndLine(v1::GrepArtifactResponse& response);

  ArtifactReader reader_;
  const v1::GrepArtifactRequest request_;
  const LineMatcher matcher_;
  const size_t max_held_bytes_;
  uint64_t offset_ = 0;
  uint64_t end_ = 0;
  uint64_t matches_ = 0;
  bool done_ = false;

  // The line being read: where it starts, the part of it that is still needed and where that
  // starts, and what would be shown of it.
  uint64_t number_ = 1;
  uint64_t line_start_ = 0;
  std::string held_;
  uint64_t held_start_ = 0;
  v1::GrepLine line_;
  bool found_ = false;

  std::deque<v1::GrepLine> before_;
  uint32_t after_left_ = 0;
  size_t response_bytes_ = 0;
};

}  // namespace perch
