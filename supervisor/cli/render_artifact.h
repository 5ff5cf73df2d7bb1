// Artifacts and the store as text.
#pragma once

#include <cstdint>
#include <string>

#include "perch/v1/artifact_service.pb.h"
#include "perch/v1/daemon_service.pb.h"
#include "supervisor/cli/format.h"

namespace perch {

std::string RenderTime(const google::protobuf::Timestamp& time);
// The ref and its size. Empty if there is no ref.
std::string RenderRef(const v1::ArtifactRef& artifact);
// Safe to show on a terminal.
std::string RenderArtifact(const v1::Artifact& artifact, Style style);
// "1.5 MiB of 10 GiB".
std::string RenderStoreUse(const v1::StoreStatus& store);
// What a projection's text may have no room for: the ref, a failure and a projector's fault.
std::string RenderProjectionNote(const v1::ProjectArtifactResponse& response);

// Writes the lines of one search as `grep -n` does.
class GrepFormatter {
 public:
  // With context, "--" stands between lines that are not neighbours.
  explicit GrepFormatter(const v1::GrepArtifactRequest& request)
      : separates_(request.before() > 0 || request.after() > 0) {}

  // Takes each line in turn, with the `text` to show for it. Ends with a line feed.
  std::string Format(const v1::GrepLine& line, absl::string_view text);

 private:
  const bool separates_;
  uint64_t last_number_ = 0;
};

}  // namespace perch
