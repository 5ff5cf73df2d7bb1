#include "perch/v1/access_service.grpc.pb.h"
#include "supervisor/access/start_policy.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/calls.h"
#include "supervisor/sessions/request.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

using Context = grpc::CallbackServerContext;

void AddWarnings(const Config& config, v1::CreateTokenResponse& created) {
  if (config.tcp.listen.host.empty()) {
    created.add_warnings("the daemon does not listen on TCP: set api.listen, and restart it");
  }
  const v1::Token& token = created.token();
  if (token.role() == v1::ROLE_ORCHESTRATOR && config.Tenant(token.tenant()).directories.empty()) {
    created.add_warnings(absl::StrCat("it can start nothing until [tenants.", token.tenant(),
                                      "] in the config lists agents and directories"));
  }
}

void LogChange(Literal event, const v1::Token& token, const Caller& caller) {
  LogInfo(event, {{"id", token.id()},
                  {"role", v1::Role_Name(token.role())},
                  {"by", caller.token ? caller.token_id() : "owner"}});
}

class AccessService final : public v1::AccessService::CallbackService {
 public:
  explicit AccessService(Services& services) : services_(services) {}

  grpc::ServerUnaryReactor* CreateToken(Context* context, const v1::CreateTokenRequest* request,
                                        v1::CreateTokenResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads,
                  [=, this](const Caller& caller) -> absl::Status {
                    // A restriction that was ignored would grant more than the caller meant.
                    PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(*request));
                    PERCH_ASSIGN_OR_RETURN(*response, services_.tokens.Create(*request));
                    LogChange("token created", response->token(), caller);
                    AddWarnings(services_.config(), *response);
                    return absl::OkStatus();
                  });
  }

  grpc::ServerUnaryReactor* ListTokens(Context* context, const v1::ListTokensRequest* request,
                                       v1::ListTokensResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads, [=, this](const Caller&) {
      *response = services_.tokens.List();
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* RevokeToken(Context* context, const v1::RevokeTokenRequest* request,
                                        v1::RevokeTokenResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads,
                  [=, this](const Caller& caller) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(*response->mutable_token(),
                                           services_.tokens.Revoke(request->name()));
                    LogChange("token revoked", response->token(), caller);
                    return absl::OkStatus();
                  });
  }

  grpc::ServerUnaryReactor* GetCaller(Context* context, const v1::GetCallerRequest* request,
                                      v1::GetCallerResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads,
                  [=, this](const Caller& caller) {
                    response->set_tenant(caller.tenant);
                    if (caller.token) *response->mutable_token() = caller.token->token();
                    if (response->token().role() >= v1::ROLE_ORCHESTRATOR) {
                      *response->mutable_policy() = PolicyOf(services_.config(), caller.tenant);
                    }
                    return absl::OkStatus();
                  });
  }

 private:
  Services& services_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeAccessService(Services& services) {
  return std::make_shared<AccessService>(services);
}

}  // namespace perch
