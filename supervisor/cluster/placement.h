// Which node should get a new session. Pure decisions.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "perch/v1/cluster_service.pb.h"
#include "perch/v1/spec.pb.h"
#include "policy/config.h"

namespace perch {

struct NodeCandidate {
  // Without `lately_sent`: a node that is full after all declines, while one that is passed over
  // may leave its place empty.
  bool may_be_free() const { return node.queued() + node.running() < node.max_running(); }

  // With its id, name and `is_self`.
  v1::Node node;
  // Sessions that the load in `node` may or may not count yet.
  size_t lately_sent = 0;
  // It has lost its lease, or a recent call to it failed.
  bool is_doubtful = false;
};

// The nodes that may run `spec`, best first: those that are ready, then those with its agent and
// its proxy, then the least loaded, then this one. `config` is this node's. FAILED_PRECONDITION if
// no node has the labels.
absl::StatusOr<std::vector<NodeCandidate>> RankNodes(const v1::SessionSpec& spec,
                                                     const Config& config,
                                                     std::vector<NodeCandidate> nodes);

}  // namespace perch
