// An ordered key-value store on RocksDB, whose headers stay behind this one.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"

namespace perch {

// Changes that are applied together or not at all.
struct Batch {
  struct Change {
    std::string key;
    // Nothing deletes the key.
    std::optional<std::string> value;
    bool cancels_put = false;
  };

  void Put(std::string key, std::string value) {
    changes.push_back({std::move(key), std::move(value)});
  }
  void Delete(std::string key) { changes.push_back({std::move(key), std::nullopt}); }
  // Deletes a key that is only ever put once and cancelled once, in turn. The two then vanish
  // together, where a deletion would leave a trace that every scan has to step over. If the key was
  // put twice, it may come back.
  void CancelPut(std::string key) { changes.push_back({std::move(key), std::nullopt, true}); }

  std::vector<Change> changes;
  // It repeats changes that were made elsewhere, so no follower hears of it.
  bool is_copy = false;
};

// Makes a batch durable.
using BatchWriter = std::function<absl::Status(const Batch&)>;

// For a key: of fixed length, and in the order of time from 1970 on.
std::string SortableTime(absl::Time time);

enum class Durability {
  // Survives the end of this process, and power loss once a later write is synced.
  kBuffered,
  // Survives power loss.
  kSynced,
};

// Safe to call from any thread. While its disk is full or failing it serves reads and refuses
// writes, and it recovers by itself.
class Database {
 public:
  // Creates the database if there is none. The caller makes sure that no other process has it open.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::string& directory);
  ~Database();

  // After an error the batch may or may not have been applied. RESOURCE_EXHAUSTED means that the
  // disk is full.
  absl::Status Write(const Batch& batch, Durability durability);

  // Sees every batch, on its writer's thread.
  class Follower {
   public:
    virtual ~Follower() = default;
    // What it adds to `more` is written atomically with `batch`.
    virtual void Extend(const Batch& batch, Batch& more) = 0;
    // Called once what it added is written.
    virtual void Written() = 0;
  };
  // No other thread may use the database meanwhile.
  void AddFollower(Follower& follower) { followers_.push_back(&follower); }

  // OK if writes are accepted, and otherwise why not.
  absl::Status CheckWritable();

  // NOT_FOUND if there is no such key.
  absl::StatusOr<std::string> Get(const std::string& key) const;

  // Visits, in order, the keys that start with `prefix` and whose rest is at least `from`, until
  // `visit` returns false. It gets the rest of the key, and must not call the database.
  using Visitor = std::function<bool(absl::string_view rest, absl::string_view value)>;
  absl::Status Scan(const std::string& prefix, const std::string& from, const Visitor& visit) const;

  // The first `count` entries under `prefix` whose rest is above `after` and below `before`.
  struct Entry {
    std::string rest;
    std::string value;
  };
  absl::StatusOr<std::vector<Entry>> Range(const std::string& prefix, const std::string& after,
                                           const std::string& before, size_t count) const;

  // The database as it was at one moment, whatever is written later. It holds up no writer.
  class Snapshot {
   public:
    virtual ~Snapshot() = default;
    // As Database::Scan, and `prefix` may be empty. ABORTED if the database has had to recover from
    // a failed write, and the moment did not survive that.
    virtual absl::Status Scan(const std::string& prefix, const std::string& from,
                              const Visitor& visit) const = 0;
  };
  // The result must not outlive this.
  absl::StatusOr<std::unique_ptr<Snapshot>> TakeSnapshot();

 private:
  class HeldSnapshot;
  struct State;
  explicit Database(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
  std::vector<Follower*> followers_;
};

}  // namespace perch
