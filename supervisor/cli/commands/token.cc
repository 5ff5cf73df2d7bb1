#include <fcntl.h>

#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "base/units.h"
#include "supervisor/access/certificates.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

constexpr absl::Duration kDefaultCertificateLife = absl::Hours(24 * 365);

struct TokenFlags {
  FlagValue role;
  bool all_tenants = false;
  FlagValue expires;
  FlagValue certificate;
  FlagValue new_certificate;
};

std::string TenantsOf(const v1::Token& token) {
  return token.all_tenants() ? "every tenant" : "tenant " + token.tenant();
}

std::string ExpiryOf(const v1::Token& token) {
  if (!token.has_expire_time()) return "never";
  const absl::Duration left = FromProto(token.expire_time()) - absl::Now();
  return left > absl::ZeroDuration() ? "in " + FormatElapsed(left) : "expired";
}

absl::StatusOr<v1::CreateTokenRequest> MakeRequest(const TokenFlags& flags, Context& context) {
  auto request = context.NewRequest<v1::CreateTokenRequest>();
  request.set_name(context.operands.words[0]);
  if (!flags.role)
    return absl::InvalidArgumentError("give --role viewer, orchestrator or operator");
  PERCH_ASSIGN_OR_RETURN(const int role, ParseEnum("--role", *flags.role, v1::Role_descriptor()));
  request.set_role(static_cast<v1::Role>(role));
  request.set_all_tenants(flags.all_tenants);
  if (flags.expires) {
    const absl::StatusOr<absl::Duration> lifetime = ParseDuration(*flags.expires);
    PERCH_RETURN_IF_ERROR(WithContext("--expires", lifetime.status()));
    *request.mutable_lifetime() = ToProto(*lifetime);
  }
  if (!flags.certificate) return request;
  if (flags.new_certificate) {
    return absl::InvalidArgumentError("give --certificate or --new-certificate, not both");
  }
  PERCH_ASSIGN_OR_RETURN(const std::string pem, ReadPemFile(*flags.certificate));
  const absl::StatusOr<CertificateFacts> facts = ReadCertificate(pem);
  PERCH_RETURN_IF_ERROR(WithContext(*flags.certificate, facts.status()));
  request.set_certificate(facts->pem);
  return request;
}

// The key never leaves this process, but for `path`.
absl::StatusOr<v1::CreateTokenResponse> CreateWithNewCertificate(v1::CreateTokenRequest request,
                                                                 const std::string& path,
                                                                 Client& client) {
  PERCH_ASSIGN_OR_RETURN(
      const KeyPair pair,
      NewClientCertificate("perch client", request.has_lifetime() ? FromProto(request.lifetime())
                                                                  : kDefaultCertificateLife));
  request.set_certificate(pair.certificate);
  PERCH_ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL));
  const absl::Status written = WithContext(path, WriteAll(file.get(), pair.Joined()));
  absl::StatusOr<v1::CreateTokenResponse> created = written.ok() ? client.Call(request) : written;
  if (!created.ok()) unlink(path.c_str());
  return created;
}

absl::StatusOr<ExitCode> Create(const TokenFlags& flags, Context& context) {
  PERCH_ASSIGN_OR_RETURN(const v1::CreateTokenRequest request, MakeRequest(flags, context));
  PERCH_ASSIGN_OR_RETURN(
      const v1::CreateTokenResponse created,
      flags.new_certificate
          ? CreateWithNewCertificate(request, *flags.new_certificate, context.client)
          : context.client.Call(request));
  const v1::Token& token = created.token();
  const bool is_bearer = !created.secret().empty();
  context.err.Note(absl::StrCat(
      token.name(), " is ", EnumWords(token.role()), " for ", TenantsOf(token), ", and expires ",
      ExpiryOf(token), is_bearer ? "; this PERCH_TOKEN is not shown again" : "",
      flags.new_certificate ? "; its PERCH_CERT_FILE is " + *flags.new_certificate : ""));
  context.err.Warn(created.warnings());
  return context.Print(created, is_bearer ? created.secret() + "\n" : "");
}

absl::StatusOr<ExitCode> List(Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto list, context.client.Call(v1::ListTokensRequest()));
  if (list.tokens().empty()) return context.Print(list, "no tokens\n");
  Table table;
  table.AddHeader({"NAME", "ROLE", "TENANT", "KIND", "AGE", "EXPIRES", "ID"});
  for (const v1::Token& token : list.tokens()) {
    table.AddRow({{token.name()},
                  {EnumWords(token.role())},
                  {token.all_tenants() ? "(all)" : token.tenant()},
                  {token.certificate_sha256().empty() ? "bearer" : "certificate"},
                  {FormatElapsed(absl::Now() - FromProto(token.create_time()))},
                  {ExpiryOf(token)},
                  {token.id()}});
  }
  return context.Print(list, table.Render(context.out.style()));
}

absl::StatusOr<ExitCode> Revoke(Context& context) {
  v1::RevokeTokenRequest request;
  request.set_name(context.operands.words[0]);
  PERCH_ASSIGN_OR_RETURN(const auto revoked, context.client.Call(request));
  context.WarnOfUnanswered(revoked.unanswered_nodes(), "the token may still work there");
  return context.Print(revoked, absl::StrCat("revoked ", Quoted(request.name()), "\n"));
}

absl::StatusOr<ExitCode> PrintAuthority(Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto status,
                         context.client.Call(context.NewRequest<v1::GetStatusRequest>()));
  if (!status.api().authority().empty())
    return context.Print(status.api(), status.api().authority());
  return absl::FailedPreconditionError(
      status.has_api() ? "the daemon serves api.certificate, so clients must trust its issuer"
                       : "the daemon does not listen on TCP, which takes api.listen and a restart");
}

absl::StatusOr<ExitCode> ShowCaller(Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto caller,
                         context.client.Call(context.NewRequest<v1::GetCallerRequest>()));
  if (!caller.has_token()) return context.Print(caller, "the owner of the daemon's socket\n");
  const v1::Token& token = caller.token();
  Table table;
  table.AddField("token", token.name());
  table.AddField("role", absl::StrCat(EnumWords(token.role()), " for ", TenantsOf(token)));
  table.AddField("expires", ExpiryOf(token));
  if (caller.has_policy()) {
    const v1::StartPolicy& policy = caller.policy();
    const auto add_list = [&table](const char* name, const auto& items) {
      table.AddField(name, items.empty() ? "none" : absl::StrJoin(items, ", "));
    };
    std::vector<std::string> rights;
    for (const int right : policy.rights())
      rights.push_back(EnumWords(v1::Right_descriptor(), right));
    table.AddField("policy of", "tenant " + caller.tenant());
    add_list("agents", policy.agents());
    add_list("directories", policy.directories());
    add_list("repositories", policy.repositories());
    add_list("environment", policy.environment());
    add_list("rights", rights);
  }
  return context.Print(caller, table.Render(context.out.style()));
}

Command CreateCommand() {
  const auto flags = std::make_shared<TokenFlags>();
  return {
      .name = "create",
      .summary = "Make a bearer token and print it, or admit a client certificate",
      .usage = "NAME",
      .min_operands = 1,
      .max_operands = 1,
      .flags = {{"--role", "ROLE", "viewer, orchestrator or operator; required", &flags->role},
                {"--all-tenants", "", "Let a viewer see every tenant", &flags->all_tenants},
                {"--expires", "TIME", "Such as 90d (default: never; a new certificate, 365d)",
                 &flags->expires},
                {"--certificate", "FILE", "Admit whoever holds the key of its first certificate",
                 &flags->certificate},
                {"--new-certificate", "FILE",
                 "Write a new key and certificate here, and admit that", &flags->new_certificate}},
      .examples = {"perch token create ci --role orchestrator --tenant ci --expires 90d",
                   "perch token create oncall --role operator --new-certificate oncall.pem"},
      .run = [flags](Context& context) { return Create(*flags, context); },
  };
}

}  // namespace

Command TokenCommand() {
  return {
      .name = "token",
      .summary = "Create, list and revoke the credentials of remote callers",
      .examples = {"perch token create ci --role orchestrator --tenant ci",
                   "perch token revoke ci"},
      .subcommands = {CreateCommand(),
                      {
                          .name = "ls",
                          .summary = "List the tokens",
                          .examples = {"perch token ls"},
                          .run = List,
                      },
                      {
                          .name = "revoke",
                          .summary = "Delete a token; its sessions go on",
                          .usage = "NAME",
                          .min_operands = 1,
                          .max_operands = 1,
                          .examples = {"perch token revoke ci"},
                          .run = Revoke,
                      },
                      {
                          .name = "authority",
                          .summary = "Print the certificate that clients trust, for PERCH_CA_FILE",
                          .examples = {"perch token authority > perch-ca.pem"},
                          .run = PrintAuthority,
                      },
                      {
                          .name = "whoami",
                          .summary = "Print who the daemon takes you for, and what you may start",
                          .examples = {"perch token whoami"},
                          .run = ShowCaller,
                      }},
  };
}

}  // namespace perch
