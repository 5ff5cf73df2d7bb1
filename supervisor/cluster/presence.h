#pragma once

#include <atomic>
#include <mutex>

#include "base/repeater.h"
#include "supervisor/cluster/context.h"

namespace perch {

// What this node can do now, and the leased key by which it tells the others. The lease only guides
// placement: no claim and no session depends on it. Safe to call from any thread.
class Presence {
 public:
  explicit Presence(const NodeContext& node) : node_(node) {}

  // Before the rest.
  absl::Status Load();
  void Start();
  // Withdraws the key.
  void Stop();

  void NoteQueue(const v1::QueueStatus& queue);
  // Without what takes reading the disk.
  v1::Node Glance() const { return Snapshot(/*counts_arriving=*/true); }
  // These two block.
  v1::Node Describe();
  absl::Status Drain(const v1::DrainNodeRequest& request);

  // Holds a place for a session that is being claimed. Declined if the node takes none, or with
  // `only_if_free` could not start it at once.
  absl::StatusOr<std::shared_ptr<void>> TakePlace(bool only_if_free);

 private:
  v1::Node Snapshot(bool counts_arriving) const;
  // Looks for the agents, checks the pins and the store.
  void Survey();
  absl::Duration Beat();
  absl::Status Publish();

  const NodeContext& node_;

  // The thread's own.
  int64_t lease_ = 0;
  absl::Time renewed_ = absl::InfinitePast();
  absl::Time published_ = absl::InfinitePast();
  v1::Node last_;

  mutable std::mutex mutex_;
  v1::DrainMode drain_ = v1::DRAIN_MODE_OFF;
  v1::QueueStatus queue_;
  uint32_t arriving_ = 0;
  v1::Node surveyed_;
  absl::Status store_;
  absl::Status enrolment_;
  Repeater surveyor_;
  Repeater thread_;
};

}  // namespace perch
