#include "supervisor/access/gate.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/server_context.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/sha256.h"
#include "policy/roles.h"

namespace perch {
namespace {

using Metadata = std::multimap<grpc::string_ref, grpc::string_ref>;
using FoundToken = absl::StatusOr<std::shared_ptr<LiveToken>>;

constexpr char kAuthorizationKey[] = "authorization";

absl::string_view View(const grpc::string_ref& text) { return {text.data(), text.size()}; }

absl::string_view ValueIn(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "" : View(found->second);
}

FoundToken FindByBearer(const TokenRegistry& tokens, absl::string_view header) {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(header, kScheme)) {
    return absl::UnauthenticatedError("the authorization must be \"Bearer TOKEN\"");
  }
  FoundToken found =
      tokens.FindByHash(Sha256Hex(absl::StripAsciiWhitespace(header.substr(kScheme.size()))));
  // A certificate is no secret.
  if (found.ok() && !(*found)->token().certificate_sha256().empty()) {
    return absl::UnauthenticatedError("a certificate is not a bearer token");
  }
  return found;
}

// TLS has shown that the peer holds the certificate's key. gRPC wrote the PEM, and parsing it anew
// would take longer than the rest of a call.
FoundToken FindByCertificate(const TokenRegistry& tokens, absl::string_view pem) {
  std::string der;
  absl::ConsumePrefix(&pem, "-----BEGIN CERTIFICATE-----");
  absl::Base64Unescape(pem.substr(0, pem.find('-')), &der);
  return tokens.FindByHash(Sha256Hex(der));
}

FoundToken Authenticate(const TokenRegistry& tokens, const Metadata& metadata,
                        const grpc::AuthContext& connection) {
  if (metadata.contains(kAuthorizationKey)) {
    return FindByBearer(tokens, ValueIn(metadata, kAuthorizationKey));
  }
  const std::vector<grpc::string_ref> shown =
      connection.FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  if (!shown.empty()) return FindByCertificate(tokens, View(shown[0]));
  return absl::UnauthenticatedError(
      "this call needs a token or a client certificate from `perch token create`");
}

std::string WordFor(v1::Role role) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Role_Name(role), "ROLE_"));
}

absl::Status CheckRole(const v1::Token& token, const CallRule* rule) {
  if (rule == nullptr) return absl::UnimplementedError("this daemon has no such method");
  // A later release's role counts for nothing here.
  if (v1::Role_IsValid(token.role()) && token.role() >= rule->least_role) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      rule->method.substr(rule->method.find('/') + 1), " needs the role ",
      WordFor(rule->least_role), ", and the token ", token.name(), " has ", WordFor(token.role())));
}

class Doorkeeper final : public grpc::AuthMetadataProcessor {
 public:
  Doorkeeper(const TokenRegistry& tokens, std::function<CallLimits()> limits, Gate::Refused refused)
      : tokens_(tokens), limits_(std::move(limits)), refused_(std::move(refused)) {}

  bool IsBlocking() const override { return false; }

  // It must add nothing to `connection`, which calls with other tokens may share.
  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* connection,
                       OutputMetadata*, OutputMetadata*) override {
    const absl::string_view path = ValueIn(metadata, ":path");
    const absl::Status status = Check(metadata, *connection, path);
    if (status.ok()) return grpc::Status::OK;
    refused_(path, status);
    return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
  }

 private:
  absl::Status Check(const Metadata& metadata, const grpc::AuthContext& connection,
                     absl::string_view path) const {
    PERCH_ASSIGN_OR_RETURN(const auto token, Authenticate(tokens_, metadata, connection));
    PERCH_RETURN_IF_ERROR(token->CountCall(limits_().requests_per_second, absl::Now()));
    return CheckRole(token->token(), FindCallRule(absl::StripPrefix(path, "/")));
  }

  const TokenRegistry& tokens_;
  const std::function<CallLimits()> limits_;
  const Gate::Refused refused_;
};

}  // namespace

absl::StatusOr<Caller> Gate::Identify(const grpc::ServerContextBase& context,
                                      absl::string_view request_type) const {
  const Metadata& metadata = context.client_metadata();
  Caller caller;
  if (!limits_) {
    if (!metadata.contains(kActAsKey)) return caller;
    PERCH_ASSIGN_OR_RETURN(caller.token,
                           tokens_.FindById(std::string(ValueIn(metadata, kActAsKey))));
    PERCH_RETURN_IF_ERROR(CheckRole(caller.token->token(), FindCallRuleOfRequest(request_type)));
    return caller;
  }
  const bool is_local = absl::StartsWith(context.peer(), "unix:");
  if (is_local && metadata.contains(kActAsKey)) {
    PERCH_ASSIGN_OR_RETURN(caller.token,
                           tokens_.FindById(std::string(ValueIn(metadata, kActAsKey))));
  } else if (!is_local || metadata.contains(kAuthorizationKey)) {
    PERCH_ASSIGN_OR_RETURN(caller.token, Authenticate(tokens_, metadata, *context.auth_context()));
  } else {
    return caller;
  }
  const CallLimits limits = limits_();
  // On TCP the doorkeeper has counted it.
  if (is_local)
    PERCH_RETURN_IF_ERROR(caller.token->CountCall(limits.requests_per_second, absl::Now()));
  PERCH_RETURN_IF_ERROR(CheckRole(caller.token->token(), FindCallRuleOfRequest(request_type)));
  // Whoever has filled the limit with waits must still be able to end them.
  if (request_type == "CancelSessionRequest") return caller;
  PERCH_ASSIGN_OR_RETURN(caller.open_call, caller.token->OpenCall(limits.max_open_calls));
  return caller;
}

std::shared_ptr<grpc::AuthMetadataProcessor> Gate::MakeDoorkeeper(Refused refused) const {
  return std::make_shared<Doorkeeper>(tokens_, limits_, std::move(refused));
}

}  // namespace perch
