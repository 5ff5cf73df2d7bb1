#include <csignal>

#include "perch/v1/daemon_service.grpc.pb.h"
#include "policy/tenant.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/artifact_calls.h"
#include "supervisor/sessions/overview.h"

namespace perch {
namespace {

using Context = grpc::CallbackServerContext;

class DaemonService final : public v1::DaemonService::CallbackService {
 public:
  DaemonService(Services& services, SessionManager& manager, Dashboard& dashboard)
      : services_(services), manager_(manager), dashboard_(dashboard) {}

  grpc::ServerUnaryReactor* GetStatus(Context* context, const v1::GetStatusRequest* request,
                                      v1::GetStatusResponse* response) override {
    return Answer(context, services_.loop, [=, this]() -> absl::Status {
      PERCH_ASSIGN_OR_RETURN(const std::string tenant, ResolveTenant(request->tenant()));
      PERCH_ASSIGN_OR_RETURN(*response->mutable_budget(), manager_.BudgetStatus(tenant));
      PERCH_ASSIGN_OR_RETURN(const uint64_t stored, services_.artifacts.StoredBytes(tenant));
      response->mutable_store()->set_stored_bytes(stored);
      if (const uint64_t quota = services_.config.store.QuotaOf(tenant); quota != 0) {
        response->mutable_store()->set_quota_bytes(quota);
      }
      response->mutable_store()->set_free_bytes(FreeBytes(services_.home.sessions()).value_or(0));
      *response->mutable_http() = dashboard_.Listen();
      response->set_version(PERCH_VERSION);
      response->set_pid(getpid());
      *response->mutable_queue() = manager_.QueueStatus();
      response->set_containment(services_.containment);
      for (const std::string& warning : services_.Warnings()) response->add_warnings(warning);
      response->set_store_error(ToValidUtf8(services_.CheckStore().message()));
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* GetActivity(Context* context, const v1::GetActivityRequest* request,
                                        v1::GetActivityResponse* response) override {
    return Answer(context, services_.searches, [=, this]() -> absl::Status {
      PERCH_ASSIGN_OR_RETURN(const std::string tenant, ResolveTenant(request->tenant()));
      PERCH_ASSIGN_OR_RETURN(*response, ReadActivity(services_, tenant, *request));
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* ListPins(Context* context, const v1::ListPinsRequest*,
                                     v1::ListPinsResponse* response) override {
    return Answer(context, services_.searches, [=, this]() -> absl::Status {
      PERCH_ASSIGN_OR_RETURN(*response, ReadPins(services_));
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* CreateDashboardLink(
      Context* context, const v1::CreateDashboardLinkRequest* request,
      v1::CreateDashboardLinkResponse* response) override {
    return Answer(context, services_.reads, [=, this]() -> absl::Status {
      PERCH_ASSIGN_OR_RETURN(const std::string tenant, ResolveTenant(request->tenant()));
      PERCH_ASSIGN_OR_RETURN(*response, dashboard_.NewLink(*request, tenant));
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* SetQueueMode(Context* context, const v1::SetQueueModeRequest* request,
                                         v1::SetQueueModeResponse* response) override {
    return Answer(context, services_.loop, [=, this] {
      PERCH_RETURN_IF_ERROR(manager_.SetQueueMode(request->mode()));
      *response->mutable_queue() = manager_.QueueStatus();
      return absl::OkStatus();
    });
  }

  grpc::ServerWriteReactor<v1::ScrubStoreResponse>* ScrubStore(
      Context* context, const v1::ScrubStoreRequest*) override {
    return StartScrub(*context, services_);
  }

  grpc::ServerUnaryReactor* Shutdown(Context* context, const v1::ShutdownRequest*,
                                     v1::ShutdownResponse* response) override {
    return Answer(context, services_.loop, [=, this] {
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
};

}  // namespace

std::shared_ptr<grpc::Service> MakeDaemonService(Services& services, SessionManager& manager,
                                                 Dashboard& dashboard) {
  return std::make_shared<DaemonService>(services, manager, dashboard);
}

}  // namespace perch
