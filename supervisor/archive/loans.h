#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "artifacts/store/artifact_store.h"
#include "supervisor/archive/object_store.h"

namespace perch {

struct LoanLimits {
  // A loan lasts at least this long after it was last asked for, and at most `longest`.
  absl::Duration shortest = absl::Minutes(1);
  absl::Duration longest = absl::Minutes(5);
  // Of records, and of files. One artifact alone may be larger.
  uint64_t memory_bytes = 64 << 20;
  uint64_t disk_bytes = uint64_t{4} << 30;
  // What a download leaves of the disk.
  uint64_t spare_bytes = 64 << 20;
};

// The archived artifacts that this node can read for now. Safe to call from any thread.
class Loans {
 public:
  using Loan = ArtifactStore::Loan;

  // The files go in `directory`, which is for them alone.
  explicit Loans(std::string directory, LoanLimits limits = {})
      : directory_(std::move(directory)), limits_(limits) {}

  // Lends `record`, in place of any earlier one of its ref. With `frames`, its bytes too, which are
  // fetched from there unless they are here already. DATA_LOSS if they do not match their SHA-256,
  // NOT_FOUND if `frames` lacks them, and RESOURCE_EXHAUSTED if there is no room.
  absl::Status Lend(const ArtifactStore::Record& record, ObjectStore* frames);
  // Null if there is none.
  std::shared_ptr<const Loan> Find(const std::string& ref) const;
  void End(const std::string& ref);
  // Ends those that are past the longest time.
  void EndOld();

 private:
  // Removes the file when the last loan of it goes.
  struct File {
    ~File();
    std::string path;
  };
  struct Held : Loan {
    std::shared_ptr<File> owned;
    bool is_verified = false;
  };
  struct Entry {
    std::shared_ptr<const Held> loan;
    uint64_t memory_bytes = 0;
    uint64_t disk_bytes = 0;
    absl::Time asked;
  };

  absl::Status Fetch(ObjectStore& frames, Held& loan) const;
  // With the lock held.
  absl::Status Admit(const std::string& ref, const Entry& entry);
  void Erase(const std::string& ref);

  const std::string directory_;
  const LoanLimits limits_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::set<std::pair<absl::Time, std::string>> by_age_;
  uint64_t memory_bytes_ = 0;
  uint64_t disk_bytes_ = 0;
  // The refs whose bytes are on their way. Their entries hold the room for them.
  std::set<std::string> fetching_;
  std::condition_variable fetched_;
};

}  // namespace perch
