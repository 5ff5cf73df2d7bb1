#pragma once

#include <deque>
#include <memory>
#include <string>

#include "artifacts/store/artifact_reader.h"
#include "perch/v1/artifact_service.pb.h"

namespace re2 {
class RE2;
}

namespace perch {

// Searches an artifact line by line, in bounded memory and linear time. A line longer than a frame
// is searched in overlapping pieces, so a match of over 64 KiB in such a line can be missed.
class Grep {
 public:
  // INVALID_ARGUMENT says what is wrong with the pattern or the context.
  static absl::StatusOr<std::unique_ptr<Grep>> Create(ArtifactReader reader,
                                                      const v1::GrepArtifactRequest& request);
  ~Grep();

  bool done() const { return done_; }
  // Searches a little further. The response may have no line.
  absl::StatusOr<v1::GrepArtifactResponse> Next();

 private:
  Grep(ArtifactReader reader, const v1::GrepArtifactRequest& request);

  void AddPiece(absl::string_view piece, bool ends_line, v1::GrepArtifactResponse& response);
  void Search(absl::string_view text, bool ends_line);
  void Clip(absl::string_view text, size_t from);
  void EndLine(v1::GrepArtifactResponse& response);

  ArtifactReader reader_;
  const v1::GrepArtifactRequest request_;
  std::unique_ptr<re2::RE2> pattern_;
  uint64_t offset_ = 0;
  uint64_t matches_ = 0;
  bool done_ = false;

  // The line being read: where it starts, the part of it that is still needed and where that
  // starts, and what would be shown of it.
  uint64_t number_ = 1;
  uint64_t line_start_ = 0;
  std::string held_;
  uint64_t held_start_ = 0;
  v1::GrepLine line_;

  std::deque<v1::GrepLine> before_;
  uint32_t after_left_ = 0;
  size_t response_bytes_ = 0;
};

}  // namespace perch
