#include "supervisor/client/remote.h"

#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "supervisor/access/certificates.h"

namespace perch {
namespace {

absl::Status Blame(absl::string_view variable, const absl::Status& error) {
  return error.ok() ? error
                    : absl::InvalidArgumentError(absl::StrCat(variable, ": ", error.message()));
}

absl::Status CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon != std::string::npos && colon > 0 && !absl::StrContains(address, '/') &&
      absl::SimpleAtoi(address.substr(colon + 1), &port) && port > 0 && port <= 65535) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "PERCH_ADDRESS must be HOST:PORT or unix:PATH, not \"", OneLine(address, 80), "\""));
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Tls(const RemoteDaemon& remote) {
  PERCH_RETURN_IF_ERROR(CheckAddress(remote.address));
  grpc::SslCredentialsOptions options;
  if (!remote.authority_file.empty()) {
    const absl::StatusOr<std::string> pem = ReadPemFile(remote.authority_file);
    PERCH_RETURN_IF_ERROR(
        Blame("PERCH_CA_FILE", pem.ok() ? ReadCertificate(*pem).status() : pem.status()));
    options.pem_root_certs = *pem;
  }
  if (!remote.certificate_file.empty()) {
    const absl::StatusOr<std::string> pem = ReadPemFile(remote.certificate_file);
    PERCH_RETURN_IF_ERROR(
        Blame("PERCH_CERT_FILE", pem.ok() ? CheckKeyPair({*pem, *pem}) : pem.status()));
    options.pem_cert_chain = options.pem_private_key = *pem;
  }
  return grpc::SslCredentials(options);
}

}  // namespace

std::optional<RemoteDaemon> RemoteDaemon::From(const Environment& environment) {
  // A file of variables with CRLF leaves a carriage return on each.
  const auto value = [&environment](const char* name) {
    return std::string(absl::StripAsciiWhitespace(ValueOf(environment, name)));
  };
  if ((value("PERCH_ADDRESS") + value("PERCH_TOKEN") + value("PERCH_CERT_FILE")).empty()) {
    return std::nullopt;
  }
  return RemoteDaemon{value("PERCH_ADDRESS"), std::string(StripBom(value("PERCH_TOKEN"))),
                      value("PERCH_CA_FILE"), value("PERCH_CERT_FILE")};
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> RemoteDaemon::OpenChannel(
    grpc::ChannelArguments arguments) const {
  // Or a job that lacks its address would run on its own machine, as the owner.
  if (address.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        token.empty() ? "PERCH_CERT_FILE" : "PERCH_TOKEN", " is set, and PERCH_ADDRESS is not"));
  }
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError("PERCH_TOKEN has a character that no token has");
  }
  if (absl::StartsWith(address, "unix:")) {
    if (!certificate_file.empty()) {
      return absl::InvalidArgumentError("PERCH_CERT_FILE needs TLS, which a unix: address has not");
    }
    return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  }
  // gRPC would print each failed handshake, besides the error that it returns.
  if (!CurrentEnvironment().contains("GRPC_VERBOSITY")) gpr_set_log_function([](auto*) {});
  // A wait is silent, and must find out if the daemon's machine has vanished.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  PERCH_ASSIGN_OR_RETURN(const auto credentials, Tls(*this));
  return grpc::CreateCustomChannel("dns:///" + address, credentials, arguments);
}

absl::Status RemoteDaemon::ExplainFailure(absl::string_view cause) const {
  absl::string_view advice;
  if (absl::StrContains(cause, "verify failed")) {
    advice =
        "; set PERCH_CA_FILE to the issuer of api.certificate, or without one to what `perch token "
        "authority` prints there";
  } else if (absl::StrContains(cause, "is not in peer certificate")) {
    advice = "; add that name to api.names in the daemon's config, and reload it";
  } else if (absl::StrContains(cause, "wrong version number")) {
    advice = "; that port does not speak TLS, so it is not api.listen";
  }
  constexpr absl::string_view kPreamble = "last error: ";
  if (const size_t at = cause.find(kPreamble); at != absl::string_view::npos) {
    cause.remove_prefix(at + kPreamble.size());
  }
  return absl::UnavailableError(
      absl::StrCat("cannot reach ", address, " (", OneLine(cause, 300), ")", advice));
}

}  // namespace perch
