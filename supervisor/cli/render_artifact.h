// Artifacts and the store as text.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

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
// A row for each, under a header if `first`.
std::string RenderArtifacts(const v1::ListArtifactsResponse& page, bool first, Style style);
// What a projection's text does not say: a projector's fault, or bytes that it did not look at.
std::vector<std::string> RemarksOn(const v1::Projection& projection);
// The same, and that the query had no effect.
std::vector<std::string> RemarksOn(const v1::Projection& projection,
                                   const v1::ProjectArtifactRequest& request);
// Why a search may have found nothing in it. Empty for UTF-8 text.
std::string RenderSearchCaveat(const v1::Artifact& artifact);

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
