#pragma once

#include "supervisor/cluster/context.h"

namespace perch {

// Runs `change` on this node's copy of the tokens and canaries, and writes what it gives to etcd,
// unless another change came first: then it runs again. It blocks, and is for one thread at a
// time.
absl::StatusOr<Unaware> ChangeInCluster(const NodeContext& node, const SharedChange& change);

// Returns once this node has the change of `revision`, and each other that answers soon.
absl::StatusOr<Unaware> Spread(const NodeContext& node, int64_t revision);

}  // namespace perch
