#pragma once

#include <memory>
#include <string>

#include "artifacts/store/artifact_store.h"
#include "tests/temporary_directory.h"

namespace perch {

class TemporaryStore {
 public:
  explicit TemporaryStore(ArtifactLayout layout = {})
      : store_(*database_, directory_ / "files", layout) {
    PERCH_CHECK(MakeDirectory(store_.directory()).ok());
  }

  // Writes `content` in pieces of `piece_size`, and does not commit it.
  FinishedArtifact Write(absl::string_view content, const std::string& seed,
                         v1::ContentKind kind = {}, size_t piece_size = 1 << 20) {
    v1::Artifact description;
    description.set_kind(kind);
    ArtifactWriter writer = store_.Create("local", description, seed).value();
    for (size_t at = 0; at < content.size(); at += piece_size) {
      PERCH_CHECK(writer.Append(content.substr(at, piece_size)).ok());
    }
    return writer.Finish().value();
  }

  // Stores `content`, and opens it again.
  ArtifactReader Put(absl::string_view content, v1::ContentKind kind = {},
                     size_t piece_size = 1 << 20) {
    const FinishedArtifact finished = Write(content, std::to_string(++count_), kind, piece_size);
    PERCH_CHECK(store_.Commit({finished}, {}).ok());
    return Open(finished.record.artifact().content().ref()).value();
  }

  ArtifactStore& store() { return store_; }
  Database& database() { return *database_; }

  absl::StatusOr<ArtifactReader> Open(const std::string& ref) { return store_.Open("local", ref); }

  std::string FileOf(const std::string& ref) const {
    return directory_ / ("files/" + ref.substr(4, 2) + "/" + ref);
  }

 private:
  TemporaryDirectory directory_;
  std::unique_ptr<Database> database_ = Database::Open(directory_ / "journal").value();
  ArtifactStore store_;
  int count_ = 0;
};

// Frames of a few bytes, so that short content meets every boundary, in a record or in a file.
inline constexpr ArtifactLayout kTinyFrames{.frame_size = 7, .max_inline_bytes = 100};

}  // namespace perch
