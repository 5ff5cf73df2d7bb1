#pragma once

#include "base/outbox.h"
#include "base/repeater.h"
#include "supervisor/cluster/context.h"

namespace perch {

// Copies this node's canary runs to etcd, and with each result the halt that it calls for. It also
// passes on the deletion of idle canaries.
class RunPublisher {
 public:
  // No other thread may use the database meanwhile.
  explicit RunPublisher(const NodeContext& node);

  void Start();
  void Stop() { thread_.Stop(); }

 private:
  // Returns whether there may be more.
  absl::StatusOr<bool> PublishSome();
  absl::Status Publish(const std::string& key, const CanaryStore::Run& run);

  const NodeContext& node_;
  Outbox outbox_;
  Repeater thread_;
};

}  // namespace perch
