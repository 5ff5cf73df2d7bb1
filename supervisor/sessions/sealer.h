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
  using Observer = std::function<void(absl::string_view)>;

  // A session and a role give one ref, unless `version` differs.
  Sealer(ArtifactStore& store, const v1::Session& session, std::vector<FinishedArtifact>& sealed,
         std::string version = "")
      : store_(store),
        tenant_(session.tenant()),
        session_id_(session.id()),
        version_(std::move(version)),
        purposes_(session.purposes().begin(), session.purposes().end()),
        sealed_(sealed) {}

  absl::StatusOr<v1::ArtifactRef> SealText(absl::string_view role, absl::string_view text);
  // What `source` answered, which is exact and has that source's purpose alone.
  absl::StatusOr<v1::ArtifactRef> SealResult(absl::string_view role,
                                             const v1::KnowledgeSource& source,
                                             absl::string_view json);
  // `observe` sees the bytes once, as they pass. A file that was never made counts as empty.
  absl::StatusOr<v1::ArtifactRef> SealFile(absl::string_view role, const std::string& path,
                                           const Observer& observe = nullptr);

  // For an artifact that this has sealed.
  absl::StatusOr<ArtifactReader> Open(const v1::ArtifactRef& artifact) const;

 private:
  absl::StatusOr<ArtifactWriter> Create(absl::string_view role,
                                        const v1::KnowledgeSource* source = nullptr);
  absl::StatusOr<v1::ArtifactRef> Finish(ArtifactWriter& writer);

  ArtifactStore& store_;
  std::string tenant_;
  std::string session_id_;
  std::string version_;
  std::vector<std::string> purposes_;
  std::vector<FinishedArtifact>& sealed_;
};

}  // namespace perch
