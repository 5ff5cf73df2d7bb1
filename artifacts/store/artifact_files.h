#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/database.h"
#include "base/status.h"

namespace perch {

inline constexpr absl::string_view kRefPrefix = "art_";

// The right to write one ref. While it exists, nothing else writes or removes that ref's files.
struct ArtifactHold {
  std::string tenant;
  // Stored for it so far, and not yet charged to the tenant.
  std::atomic<uint64_t> bytes = 0;
};

// Decides which artifact files go. Only one that the database marks as loose ever does: from before
// it is made until it is committed, and from when it expires. So a journal that was replaced or
// restored costs no file. Safe to call from any thread.
class ArtifactFiles {
 public:
  // Whether a record needs the file of a ref.
  using InUse = std::function<absl::StatusOr<bool>(const std::string& ref)>;

  ArtifactFiles(Database& database, std::string directory)
      : database_(database), directory_(std::move(directory)) {}

  const std::string& directory() const { return directory_; }
  std::string PathOf(const std::string& ref) const;
  // Where the file is until it is whole.
  std::string DraftPathOf(const std::string& ref) const { return PathOf(ref) + ".new"; }

  // ABORTED if the ref is held already.
  absl::StatusOr<std::shared_ptr<ArtifactHold>> Hold(const std::string& tenant,
                                                     const std::string& ref);
  // The bytes of all of the tenant's holds.
  uint64_t HeldBytes(const std::string& tenant) const;

  // For the holder, before it makes a file: marks it as loose, and clears the draft's place.
  absl::Status Prepare(const std::string& ref);
  static void MarkLoose(const std::string& ref, Batch& batch);
  static void MarkKept(const std::string& ref, Batch& batch);
  absl::StatusOr<bool> IsLoose(const std::string& ref) const;

  // Removes the loose files that are neither held nor in use, for good.
  absl::Status RemoveLoose(const InUse& in_use);
  // The same for the files of `refs`, marked or not. It needs no room on the disk.
  absl::Status Remove(const std::vector<std::string>& refs, const InUse& in_use);
  // For as long as the result lives, RemoveLoose takes every whole file to be in use.
  std::shared_ptr<void> Preserve() const { return preservers_; }

 private:
  bool IsHeld(const std::string& ref) const;
  absl::Status Unmark(const std::vector<std::string>& refs);

  Database& database_;
  const std::string directory_;
  // Guards `holds_`, and keeps a ref from being taken while its files or its mark go.
  mutable std::mutex mutex_;
  std::map<std::string, std::weak_ptr<ArtifactHold>> holds_;
  const std::shared_ptr<int> preservers_ = std::make_shared<int>();
};

}  // namespace perch
