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
  const TenantConfig& tenant = config.Tenant(token.tenant());
  if (token.role() == v1::ROLE_ORCHESTRATOR && tenant.directories.empty() &&
      tenant.repositories.empty()) {
    created.add_warnings(
        absl::StrCat("it can start nothing until [tenants.", token.tenant(),
                     "] in the config lists agents and directories or repositories"));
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
    return AnswerWithChange(
        services_, context, request, response,
        [=, this](const Caller& caller,
                  const BatchWriter& write) -> absl::StatusOr<v1::CreateTokenResponse> {
          // A restriction that was ignored would grant more than the caller meant.
          PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(*request));
          PERCH_ASSIGN_OR_RETURN(auto created, services_.tokens.Create(*request, write));
          LogChange("token created", created.token(), caller);
          AddWarnings(services_.config(), created);
          return created;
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
    return AnswerWithChange(
        services_, context, request, response->mutable_token(),
        [=, this](const Caller& caller, const BatchWriter& write) {
          auto token = services_.tokens.Revoke(request->name(), write);
          if (token.ok()) LogChange("token revoked", *token, caller);
          return token;
        },
        response->mutable_unanswered_nodes());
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
