#pragma once

#include <memory>
#include <string>

#include "artifacts/store/artifact_store.h"
#include "tests/temporary_directory.h"

namespace perch {

class TemporaryStore {
 public:
  TemporaryStore() { PERCH_CHECK(MakeDirectory(directory_ / "files").ok()); }

  // Stores `content` in pieces of `piece_size`, and opens it again.
  ArtifactReader Put(absl::string_view content, v1::ContentKind kind = {},
                     size_t piece_size = 1 << 20) {
    v1::Artifact description;
    description.set_kind(kind);
    ArtifactWriter writer = store_.Create("local", description, std::to_string(++count_));
    for (size_t at = 0; at < content.size(); at += piece_size) {
      PERCH_CHECK(writer.Append(content.substr(at, piece_size)).ok());
    }
    PERCH_CHECK(store_.Commit({writer.Finish().value()}, {}).ok());
    return Open(writer.ref()).value();
  }

  const ArtifactStore& store() const { return store_; }

  absl::StatusOr<ArtifactReader> Open(const std::string& ref) { return store_.Open("local", ref); }

  std::string FileOf(const std::string& ref) const {
    return directory_ / ("files/" + ref.substr(4, 2) + "/" + ref);
  }

 private:
  TemporaryDirectory directory_;
  std::unique_ptr<Database> database_ = Database::Open(directory_ / "journal").value();
  ArtifactStore store_{*database_, directory_ / "files"};
  int count_ = 0;
};

}  // namespace perch
