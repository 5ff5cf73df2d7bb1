#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <set>
#include <string>

#include "base/outbox.h"
#include "supervisor/archive/archived_records.h"
#include "supervisor/sessions/journal.h"

namespace perch {

// Makes the archive follow this node's journal: what is sealed, pinned, purged, expired or
// forgotten here is so there too. Step is for one thread, and the rest for any.
class Copier {
 public:
  // `target` names the archive: for a new one, all that is stored is copied. `wake` is called when
  // there is work. The terms of Outbox's constructor hold, and the references must outlive this.
  Copier(Database& database, const ArtifactStore& artifacts, ArchivedRecords archive,
         std::string target, std::function<void()> wake);
  // Makes the next Copier on `database` copy all that is stored.
  static absl::Status ForgetTarget(Database& database);

  // Copies some of the oldest changes in the name of `node_id`, and returns whether there were any.
  // Those that fail are kept for the next step.
  absl::StatusOr<bool> Step(const std::string& node_id);
  // Zero only if all is copied.
  uint64_t Backlog() const;

 private:
  using Names = std::set<std::string>;

  bool Wants(const Batch::Change& change) const;
  absl::Status NoteAllStored();
  absl::Status CopyArtifact(const std::string& ref, const std::string& node_id) const;
  absl::Status CopyLiveArtifact(const ArchivedRecords::Record& record) const;
  absl::Status RemoveArtifact(const std::string& ref, const std::string& node_id,
                              const std::optional<ArtifactStore::Record>& tombstone) const;
  // `copied` has the refs that need no other copy.
  absl::Status CopySession(const std::string& id, const std::string& node_id,
                           const Names& copied) const;

  Database& database_;
  const ArtifactStore& artifacts_;
  const ArchivedRecords archive_;
  const std::string target_;
  Outbox outbox_;
  std::atomic<bool> has_noted_all_;

  // A long backlog is counted seldom.
  mutable std::mutex count_mutex_;
  mutable uint64_t count_ = 0;
  mutable absl::Time count_is_stale_at_ = absl::InfinitePast();
};

}  // namespace perch
