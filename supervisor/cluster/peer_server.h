#pragma once

#include <memory>
#include <vector>

#include "base/elastic_pool.h"
#include "supervisor/cluster/locator.h"
#include "supervisor/cluster/presence.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace perch {

// Serves this node's own handlers, and PeerService, to nodes: to the others on the cluster's port,
// and to this one in the process. Only the holder of a certificate from the cluster's authority
// connects.
class PeerServer {
 public:
  // All must outlive this.
  PeerServer(const NodeContext& node, Locator& locator, Presence& presence, ElasticPool& pool);
  ~PeerServer();

  // Returns the channel for this node.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Start(
      const std::vector<std::shared_ptr<grpc::Service>>& handlers);
  // Cancels the calls that are open, and waits for their handlers.
  void Stop();

 private:
  const NodeContext& node_;
  std::shared_ptr<grpc::Service> peer_service_;
  std::vector<std::shared_ptr<grpc::Service>> handlers_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace perch
