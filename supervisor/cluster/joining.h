// How a home becomes a node. These block, and run before the daemon serves.
#pragma once

#include <optional>
#include <string>

#include "supervisor/cluster/etcd_client.h"
#include "supervisor/sessions/services.h"

namespace perch {

// The id is in both the journal and a file that no backup holds. A home that lacks either is a new
// node, so neither a restore nor an emptied journal answers for claims that it does not know.
absl::StatusOr<std::string> LoadOrMakeNodeId(Services& services);

// The id of the cluster that this node has joined under the config's prefix.
absl::StatusOr<std::optional<std::string>> JoinedCluster(const Services& services);

// Founds the cluster if there is none, enters this node, and claims what the journal already has.
// Safe to repeat. Returns the cluster's id.
absl::StatusOr<std::string> Join(Services& services, EtcdClient& etcd, const std::string& self);

// Writes this node's name and address, unless etcd has them or the node is removed.
// FAILED_PRECONDITION: another node has that name.
absl::Status Enrol(const ClusterConfig& config, EtcdClient& etcd, const std::string& self);

}  // namespace perch
