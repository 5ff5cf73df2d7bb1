#pragma once

#include <memory>
#include <string>

#include "artifacts/store/artifact_store.h"
#include "tests/temporary_directory.h"

namespace perch {

class TemporaryStore {
 public:
  // Stores `content` in pieces of `piece_size`, and opens it again.
  ArtifactReader Put(absl::string_view content, size_t piece_size = 1 << 20) {
    ArtifactWriter writer = store_.Create("session", std::to_string(++count_));
    for (size_t at = 0; at < content.size(); at += piece_size) {
      PERCH_CHECK(writer.Append(content.substr(at, piece_size)).ok());
    }
    const store::v1::ArtifactRecord record = writer.Finish().value();
    Batch batch;
    ArtifactStore::Index("local", record, batch);
    PERCH_CHECK(database_->Write(batch, Durability::kBuffered).ok());
    return Open(record.artifact().ref()).value();
  }

  absl::StatusOr<ArtifactReader> Open(const std::string& ref) { return store_.Open("local", ref); }

  std::string FileOf(const std::string& ref) const {
    return directory_ / (ref.substr(4, 2) + "/" + ref);
  }

 private:
  TemporaryDirectory directory_;
  std::unique_ptr<Database> database_ = Database::Open(directory_ / "journal").value();
  ArtifactStore store_{*database_, directory_.path()};
  int count_ = 0;
};

}  // namespace perch
