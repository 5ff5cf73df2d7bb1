#include "perch/v1/canary_service.grpc.pb.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/calls.h"
#include "supervisor/sessions/canary_reading.h"
#include "supervisor/sessions/request.h"

namespace perch {
namespace {

using Context = grpc::CallbackServerContext;

class CanaryService final : public v1::CanaryService::CallbackService {
 public:
  explicit CanaryService(Services& services) : services_(services) {}

  grpc::ServerUnaryReactor* StartCanary(Context* context, const v1::StartCanaryRequest* request,
                                        v1::StartCanaryResponse* response) override {
    return AnswerWithChange(
        services_, context, request, response,
        [=, this](const Caller& caller,
                  const BatchWriter& write) -> absl::StatusOr<v1::StartCanaryResponse> {
          PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(*request));
          for (const v1::Arm& arm : request->spec().arms())
            PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(arm));
          for (const v1::Arm& arm : request->spec().arms()) {
            if (arm.style() == v1::STYLE_LEVEL_UNSPECIFIED || !v1::StyleLevel_IsValid(arm.style()))
              continue;
            PERCH_RETURN_IF_ERROR(
                services_.style_texts().Compose(arm.style(), {}, v1::PROFILE_UNSPECIFIED).status());
          }
          Config config = services_.config();
          config.paths = services_.CurrentPaths();
          return Through(write).Start(caller.tenant, *request, config);
        });
  }

  grpc::ServerUnaryReactor* GetCanary(Context* context, const v1::GetCanaryRequest* request,
                                      v1::GetCanaryResponse* response) override {
    return AnswerForTenant(
        services_.gate, context, request, services_.searches, response->mutable_report(),
        [=, this](const std::string& tenant) { return ReadCanary(services_, tenant, *request); });
  }

  grpc::ServerUnaryReactor* ListCanaries(Context* context, const v1::ListCanariesRequest* request,
                                         v1::ListCanariesResponse* response) override {
    return AnswerForTenant(services_.gate, context, request, services_.reads, response,
                           [=, this](const std::string& tenant) {
                             return CanaryStore(*services_.database).List(tenant, *request);
                           });
  }

  grpc::ServerUnaryReactor* SetCanaryWeights(Context* context,
                                             const v1::SetCanaryWeightsRequest* request,
                                             v1::SetCanaryWeightsResponse* response) override {
    return AnswerWithChange(services_, context, request, response->mutable_canary(),
                            [=, this](const Caller& caller, const BatchWriter& write) {
                              return Through(write).SetWeights(caller.tenant, *request);
                            });
  }

  grpc::ServerUnaryReactor* HaltArm(Context* context, const v1::HaltArmRequest* request,
                                    v1::HaltArmResponse* response) override {
    return AnswerWithChange(
        services_, context, request, response->mutable_canary(),
        [=, this](const Caller& caller, const BatchWriter& write) {
          return Through(write).HaltArm(caller.tenant, *request);
        },
        response->mutable_unanswered_nodes());
  }

  grpc::ServerUnaryReactor* StopCanary(Context* context, const v1::StopCanaryRequest* request,
                                       v1::StopCanaryResponse* response) override {
    return AnswerWithChange(services_, context, request, response->mutable_canary(),
                            [=, this](const Caller& caller, const BatchWriter& write) {
                              return Through(write).Stop(caller.tenant, request->id());
                            });
  }

  grpc::ServerUnaryReactor* RecordProxyCheck(Context* context,
                                             const v1::RecordProxyCheckRequest* request,
                                             v1::RecordProxyCheckResponse* response) override {
    return AnswerWithChange(services_, context, request, response->mutable_check(),
                            [=, this](const Caller&, const BatchWriter& write) {
                              return Through(write).RecordCheck(request->check());
                            });
  }

 private:
  Canaries Through(const BatchWriter& write) const { return Canaries(*services_.database, write); }

  Services& services_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeCanaryService(Services& services) {
  return std::make_shared<CanaryService>(services);
}

}  // namespace perch
