#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "supervisor/sessions/manager.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace perch {

// Makes a daemon one node of a cluster. Its clients then reach a front, which sends each call to
// the handlers of the node that can answer it. Call the members in their order.
class ClusterNode {
 public:
  using GrpcServices = std::vector<std::shared_ptr<grpc::Service>>;

  // Null if the config names no cluster. A home that has never joined waits a while for etcd,
  // unless `should_stop`. No other thread may use the database meanwhile, and the loop must be
  // free.
  static absl::StatusOr<std::unique_ptr<ClusterNode>> Open(
      Services& services, SessionManager& manager, const std::function<bool()>& should_stop);
  // The daemon's threads must have stopped.
  virtual ~ClusterNode() = default;

  // Serves `handlers` to the nodes, and returns the front.
  virtual absl::StatusOr<GrpcServices> Serve(const GrpcServices& handlers) = 0;
  // Once the sessions are recovered.
  virtual void Start() = 0;
  // Makes the calls that wait for etcd give up.
  virtual void BeginStop() = 0;
  // Once the front has no calls, and while the loop still runs.
  virtual void Stop() = 0;
};

}  // namespace perch
