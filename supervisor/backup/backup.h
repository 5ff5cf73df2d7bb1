#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "artifacts/store/artifact_store.h"
#include "policy/home.h"
#include "supervisor/backup/backup_file.h"

namespace perch {

// One backup of a store that is in use: a snapshot of its journal, and every file that the snapshot
// names. It writes nothing to the disk, and holds a few megabytes. For one thread at a time.
class Backup {
 public:
  // The backup is of this moment. `database` and `store` must outlive the result. Once that is
  // gone, the store's RemoveOrphans removes the files that expired meanwhile.
  static absl::StatusOr<std::unique_ptr<Backup>> Begin(const Home& home, Database& database,
                                                       const ArtifactStore& store);

  // About a megabyte. The last piece has the summary.
  absl::StatusOr<v1::CreateBackupResponse> Next();

 private:
  enum class Stage { kFiles, kJournal, kArtifacts, kDone };
  // Open, so that it may be removed meanwhile. It only ever grows.
  struct HeldFile {
    std::string name;
    UniqueFd fd;
    uint64_t size = 0;
    uint64_t copied = 0;
  };

  explicit Backup(const ArtifactStore& store);

  // Each takes one small step, and returns whether its stage has more.
  absl::StatusOr<bool> CopyFilePiece();
  absl::StatusOr<bool> CopyJournalPage();
  absl::StatusOr<bool> CopyArtifactPiece();

  absl::Status BeginArtifact(const ArtifactStore::Record& record);
  absl::Status CopyFrame();
  absl::Status NoteDamage(const ArtifactStore::Record& record);

  const ArtifactStore& store_;
  const std::shared_ptr<void> preserved_files_;
  std::unique_ptr<Database::Snapshot> snapshot_;
  v1::BackupSummary summary_;
  BackupFileWriter file_;
  uint64_t offset_ = 0;
  Stage stage_ = Stage::kFiles;

  std::deque<HeldFile> files_;
  std::string next_key_;
  uint64_t pages_ = 0;
  std::string last_ref_;
  std::vector<ArtifactStore::Record> waiting_;
  struct Copying {
    ArtifactReader reader;
    int frame = 0;
    bool is_intact = true;
  };
  std::optional<Copying> copying_;
};

}  // namespace perch
