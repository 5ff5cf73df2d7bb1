#pragma once

#include <functional>
#include <string>
#include <vector>

#include "artifacts/store/artifact_store.h"
#include "perch/v1/session.pb.h"

namespace perch {

// Stores one session's artifacts, each under a role such as "stdout". Their content is durable when
// a call returns, and they exist once `sealed` is committed.
class Sealer {
 public:
  Sealer(const ArtifactStore& store, const v1::Session& session,
         std::vector<ArtifactStore::Record>& sealed)
      : store_(store), tenant_(session.tenant()), session_id_(session.id()), sealed_(sealed) {}

  absl::StatusOr<v1::ArtifactRef> SealText(absl::string_view role, absl::string_view text);
  // `observe` sees the bytes as they pass. A file that was never made counts as empty.
  absl::StatusOr<v1::ArtifactRef> SealFile(
      absl::string_view role, const std::string& path,
      const std::function<void(absl::string_view)>& observe = nullptr);

  // For an artifact that this has sealed.
  absl::StatusOr<ArtifactReader> Open(const v1::ArtifactRef& artifact) const;

 private:
  ArtifactWriter Create(absl::string_view role) const;
  absl::StatusOr<v1::ArtifactRef> Finish(ArtifactWriter& writer);

  const ArtifactStore& store_;
  std::string tenant_;
  std::string session_id_;
  std::vector<ArtifactStore::Record>& sealed_;
};

}  // namespace perch
