#include "supervisor/api/api_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "routing/http/server.h"
#include "supervisor/api/call_counter.h"

namespace perch {
namespace {

// Well over the largest valid request, so that one past a limit gets an error which names it.
constexpr int kMaxRequestBytes = 16 << 20;
constexpr unsigned kCertificateRefreshSeconds = 1;

std::string AddressOf(const std::string& host, int port) {
  return absl::StrCat(host.find(':') == std::string::npos ? host : "[" + host + "]", ":", port);
}

void CountRefusal(absl::string_view path, const absl::Status& error) {
  if (const auto method = FindRpcMethod(path)) DaemonMetrics().CountCall(*method, error.code());
}

std::shared_ptr<grpc::ServerCredentials> TlsCredentials(const Services& services) {
  const std::string pair = services.identity.path();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          pair, pair, kCertificateRefreshSeconds));
  options.watch_identity_key_cert_pairs();
  // The gate knows a client's certificate by its digest, so its issuer does not matter.
  options.set_cert_request_type(GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_BUT_DONT_VERIFY);
  std::shared_ptr<grpc::ServerCredentials> credentials =
      grpc::experimental::TlsServerCredentials(options);
  credentials->SetAuthMetadataProcessor(services.front_gate.MakeDoorkeeper(CountRefusal));
  return credentials;
}

void BoundConnections(grpc::ServerBuilder& builder) {
  // Or a second daemon would quietly take half of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Each open stream of reflection holds a thread, and no handler of ours counts it.
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(16));
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 300'000);
  // A wait is silent for hours, and both sides must find a peer that has vanished.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
}

}  // namespace

absl::StatusOr<std::unique_ptr<grpc::Server>> StartApiServer(
    const Services& services, int home_fd, const std::vector<std::shared_ptr<grpc::Service>>& api,
    std::string& tcp_address) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  const ListenAddress& tcp = services.config().tcp.listen;
  int port = 0;
  if (!tcp.host.empty()) {
    // gRPC would not say why it cannot.
    PERCH_RETURN_IF_ERROR(WithContext("api.listen", Listener::Open(tcp.host, tcp.port).status()));
    builder.AddListeningPort(AddressOf(tcp.host, tcp.port), TlsCredentials(services), &port);
    BoundConnections(builder);
  }
  builder.AddListeningPort("unix:" + PathThroughFd(home_fd, kSocketName),
                           grpc::InsecureServerCredentials());
  for (const auto& service : api) builder.RegisterService(service.get());
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> interceptors;
  interceptors.push_back(std::make_unique<CallCounter>(DaemonMetrics()));
  builder.experimental().SetInterceptorCreators(std::move(interceptors));

  // The socket is for its owner from the moment that it exists.
  const mode_t usual = umask(0177);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  umask(usual);
  if (server == nullptr) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", services.home.socket(),
                                               tcp.host.empty() ? "" : ", or on api.listen"));
  }
  if (!tcp.host.empty()) tcp_address = AddressOf(tcp.host, port);
  for (const char* name :
       {"Access", "Artifact", "Backup", "Canary", "Cluster", "Daemon", "Session", "Style"}) {
    server->GetHealthCheckService()->SetServingStatus(absl::StrCat("perch.v1.", name, "Service"),
                                                      true);
  }
  return server;
}

}  // namespace perch
