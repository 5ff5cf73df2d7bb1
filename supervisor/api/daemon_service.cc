#include <algorithm>
#include <csignal>

#include "perch/v1/daemon_service.grpc.pb.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/artifact_calls.h"
#include "supervisor/sessions/overview.h"

namespace perch {
namespace {

using Context = grpc::CallbackServerContext;

class DaemonService final : public v1::DaemonService::CallbackService {
 public:
  DaemonService(Services& services, SessionManager& manager, Dashboard& dashboard,
                const std::string& tcp_address)
      : services_(services), manager_(manager), dashboard_(dashboard), tcp_address_(tcp_address) {}

  grpc::ServerUnaryReactor* GetStatus(Context* context, const v1::GetStatusRequest* request,
                                      v1::GetStatusResponse* response) override {
    return Answer(
        services_.gate, context, request, services_.loop,
        [=, this](const Caller& caller) -> absl::Status {
          PERCH_ASSIGN_OR_RETURN(*response->mutable_budget(), manager_.BudgetStatus(caller.tenant));
          PERCH_ASSIGN_OR_RETURN(const uint64_t stored,
                                 services_.artifacts.StoredBytes(caller.tenant));
          response->mutable_store()->set_stored_bytes(stored);
          if (const uint64_t quota = services_.config().store.QuotaOf(caller.tenant); quota != 0) {
            response->mutable_store()->set_quota_bytes(quota);
          }
          response->mutable_store()->set_free_bytes(
              FreeBytes(services_.home.sessions()).value_or(0));
          *response->mutable_http() = dashboard_.Listen();
          response->set_version(PERCH_VERSION);
          if (!tcp_address_.empty()) {
            *response->mutable_api() = services_.identity.status();
            response->mutable_api()->set_address(tcp_address_);
          }
          *response->mutable_queue() = manager_.QueueStatus(caller.only_tenant());
          response->set_containment(services_.containment);
          response->set_store_error(ToValidUtf8(services_.CheckStore().message()));
          if (!caller.is_operator()) return absl::OkStatus();
          response->set_pid(getpid());
          // They can quote the config.
          for (const std::string& warning : services_.Warnings()) response->add_warnings(warning);
          return absl::OkStatus();
        });
  }

  grpc::ServerUnaryReactor* GetActivity(Context* context, const v1::GetActivityRequest* request,
                                        v1::GetActivityResponse* response) override {
    return Answer(services_.gate, context, request, services_.searches,
                  [=, this](const Caller& caller) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(*response,
                                           ReadActivity(services_, caller.tenant, *request));
                    if (caller.only_tenant().empty()) return absl::OkStatus();
                    auto& busy = *response->mutable_busy_tenants();
                    const auto is_other = [&](const v1::TenantLoad& load) {
                      return load.tenant() != caller.tenant;
                    };
                    busy.erase(std::remove_if(busy.begin(), busy.end(), is_other), busy.end());
                    return absl::OkStatus();
                  });
  }

  grpc::ServerUnaryReactor* ListPins(Context* context, const v1::ListPinsRequest* request,
                                     v1::ListPinsResponse* response) override {
    return Answer(services_.gate, context, request, services_.searches,
                  [=, this](const Caller&) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(*response, ReadPins(services_));
                    return absl::OkStatus();
                  });
  }

  grpc::ServerUnaryReactor* CreateDashboardLink(
      Context* context, const v1::CreateDashboardLinkRequest* request,
      v1::CreateDashboardLinkResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads,
                  [=, this](const Caller& caller) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(*response, dashboard_.NewLink(*request, caller));
                    return absl::OkStatus();
                  });
  }

  grpc::ServerUnaryReactor* SetQueueMode(Context* context, const v1::SetQueueModeRequest* request,
                                         v1::SetQueueModeResponse* response) override {
    return Answer(services_.gate, context, request, services_.loop, [=, this](const Caller&) {
      PERCH_RETURN_IF_ERROR(manager_.SetQueueMode(request->mode()));
      *response->mutable_queue() = manager_.QueueStatus();
      return absl::OkStatus();
    });
  }

  grpc::ServerWriteReactor<v1::ScrubStoreResponse>* ScrubStore(
      Context* context, const v1::ScrubStoreRequest*) override {
    return StartScrub(*context, services_);
  }

  grpc::ServerUnaryReactor* ReloadConfig(Context* context, const v1::ReloadConfigRequest* request,
                                         v1::ReloadConfigResponse* response) override {
    return Answer(
        services_.gate, context, request, services_.loop, [=, this](const Caller&) -> absl::Status {
          PERCH_ASSIGN_OR_RETURN(const std::vector<std::string> waiting, manager_.ReloadConfig());
          response->mutable_needs_restart()->Assign(waiting.begin(), waiting.end());
          return absl::OkStatus();
        });
  }

  grpc::ServerUnaryReactor* Shutdown(Context* context, const v1::ShutdownRequest* request,
                                     v1::ShutdownResponse* response) override {
    return Answer(services_.gate, context, request, services_.loop, [=, this](const Caller&) {
      const v1::QueueStatus queue = manager_.QueueStatus();
      response->set_pid(getpid());
      response->set_active_sessions(queue.queued() + queue.running());
      // After this answer is on its way.
      services_.loop.Post([] { kill(getpid(), SIGTERM); });
      return absl::OkStatus();
    });
  }

 private:
  Services& services_;
  SessionManager& manager_;
  Dashboard& dashboard_;
  const std::string& tcp_address_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeDaemonService(Services& services, SessionManager& manager,
                                                 Dashboard& dashboard,
                                                 const std::string& tcp_address) {
  return std::make_shared<DaemonService>(services, manager, dashboard, tcp_address);
}

}  // namespace perch
