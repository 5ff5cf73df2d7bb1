#pragma once

#include <memory>
#include <string>

#include "artifacts/store/artifact_reader.h"
#include "artifacts/store/artifact_writer.h"
#include "base/database.h"
#include "base/status.h"

namespace perch {

// Immutable content by ref: compressed frames in files, and their index in the database. Safe to
// call from any thread.
class ArtifactStore {
 public:
  // `database` must outlive this.
  ArtifactStore(Database& database, std::string directory)
      : database_(database), directory_(std::move(directory)) {}

  // Starts a session's artifact. The same `session_id` and `role` give the same ref, so sealing
  // again after a crash leaves nothing behind.
  ArtifactWriter Create(const std::string& session_id, absl::string_view role) const;

  // The artifact exists once `batch` is written.
  static void Index(const std::string& tenant, const store::v1::ArtifactRecord& record,
                    Batch& batch);

  // NOT_FOUND if the tenant has no such ref.
  absl::StatusOr<ArtifactReader> Open(const std::string& tenant, const std::string& ref) const;
  // For an artifact that is finished, whether or not it is indexed yet.
  absl::StatusOr<ArtifactReader> Open(store::v1::ArtifactRecord record) const;

 private:
  std::string FileOf(const std::string& ref) const;

  Database& database_;
  std::string directory_;
};

}  // namespace perch
