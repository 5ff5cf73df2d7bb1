#include "perch/v1/cluster_service.grpc.pb.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/calls.h"
#include "supervisor/sessions/cluster_link.h"
#include "supervisor/sessions/request.h"

namespace perch {
namespace {

using Context = grpc::CallbackServerContext;

void HideFrom(const Caller& caller, v1::Node& node) {
  if (!caller.is_operator()) {
    node.clear_address();
    // It can quote addresses and paths.
    if (!node.problem().empty()) node.set_problem("an operator can see the cause");
  }
  if (caller.only_tenant().empty()) return;
  node.clear_queued();
  node.clear_running();
  node.clear_open_chats();
  node.clear_unarchived();
}

class ClusterService final : public v1::ClusterService::CallbackService {
 public:
  explicit ClusterService(Services& services) : services_(services) {}

  grpc::ServerUnaryReactor* ListNodes(Context* context, const v1::ListNodesRequest* request,
                                      v1::ListNodesResponse* response) override {
    return AnswerInCluster(context, request, absl::OkStatus(), [=, this](const Caller& caller) {
      *response = services_.cluster->ListNodes();
      for (v1::Node& node : *response->mutable_nodes()) HideFrom(caller, node);
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* DrainNode(Context* context, const v1::DrainNodeRequest* request,
                                      v1::DrainNodeResponse* response) override {
    return AnswerInCluster(context, request, NoCluster(), [=, this](const Caller&) -> absl::Status {
      PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(*request));
      PERCH_ASSIGN_OR_RETURN(*response->mutable_node(), services_.cluster->Drain(*request));
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* RemoveNode(Context* context, const v1::RemoveNodeRequest* request,
                                       v1::RemoveNodeResponse* response) override {
    return AnswerInCluster(context, request, NoCluster(), [=, this](const Caller&) -> absl::Status {
      PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(*request));
      PERCH_ASSIGN_OR_RETURN(*response->mutable_node(), services_.cluster->Remove(*request));
      return absl::OkStatus();
    });
  }

 private:
  static absl::Status NoCluster() {
    return absl::FailedPreconditionError(
        "this daemon is in no cluster; `perch queue drain` empties a single one");
  }

  // A single daemon answers with `alone`.
  template <typename Request, typename Work>
  grpc::ServerUnaryReactor* AnswerInCluster(Context* context, const Request* request,
                                            const absl::Status& alone, Work work) {
    if (services_.cluster != nullptr)
      return Answer(services_.gate, context, request, services_.cluster->waits(), work);
    return Answer(services_.gate, context, request, services_.reads,
                  [alone](const Caller&) { return alone; });
  }

  Services& services_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeClusterService(Services& services) {
  return std::make_shared<ClusterService>(services);
}

}  // namespace perch
