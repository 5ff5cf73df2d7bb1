#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "base/database.h"

namespace perch {

// The keys of a database that have changed and are still to be copied somewhere. A note of each is
// written atomically with the change, so a crash loses none. Safe to call from any thread.
class Outbox final : private Database::Follower {
 public:
  using Filter = std::function<bool(const Batch::Change&)>;

  // Notes each later change that `wants` takes, under the keys "`prefix`…", and calls `wake` once
  // it is written. Both run on the writer's thread. No other thread may use `database` meanwhile,
  // nor write to it once this is gone.
  Outbox(Database& database, std::string prefix, Filter wants, std::function<void()> wake);

  struct Note {
    std::string name;
    // The key that changed. Its value may have changed again since.
    std::string key;
  };
  // The oldest.
  absl::StatusOr<std::vector<Note>> Peek(size_t count) const;
  // A power loss may bring them back.
  absl::Status Remove(const std::vector<Note>& notes);
  // Notes every key under `prefix` that the filter takes, as if it had just been written.
  absl::Status NoteAll(const std::string& prefix);
  // It reads every note.
  absl::StatusOr<uint64_t> Count() const;

 private:
  void Extend(const Batch& batch, Batch& more) override;
  void Written() override { wake_(); }

  Database& database_;
  const std::string prefix_;
  const Filter wants_;
  const std::function<void()> wake_;
  std::atomic<uint32_t> serial_ = 0;
};

}  // namespace perch
