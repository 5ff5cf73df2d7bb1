#include "supervisor/cluster/peer_server.h"

#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "perch/cluster/v1/cluster.grpc.pb.h"
#include "routing/http/server.h"
#include "supervisor/access/call_status.h"
#include "supervisor/cluster/inheritance.h"

namespace perch {
namespace {

constexpr unsigned kCertificateRereadSeconds = 5;

class PeerService final : public cluster::v1::PeerService::CallbackService {
 public:
  using Context = grpc::CallbackServerContext;

  PeerService(const NodeContext& node, Locator& locator, Presence& presence, ElasticPool& pool)
      : node_(node), locator_(locator), presence_(presence), pool_(pool) {}

  grpc::ServerUnaryReactor* Locate(Context* context, const cluster::v1::LocateRequest* request,
                                   cluster::v1::LocateResponse* response) override {
    return OnPool(context, [=, this]() -> absl::Status {
      PERCH_ASSIGN_OR_RETURN(const bool is_here, locator_.IsHere(*request));
      response->set_is_here(is_here);
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* CatchUp(Context* context, const cluster::v1::CatchUpRequest* request,
                                    cluster::v1::CatchUpResponse*) override {
    return OnPool(context, [=, this] {
      return node_.mirror.AwaitRevision(request->revision(), absl::Seconds(1));
    });
  }

  grpc::ServerUnaryReactor* ClearQuotes(Context* context,
                                        const cluster::v1::ClearQuotesRequest* request,
                                        cluster::v1::ClearQuotesResponse* response) override {
    return OnPool(context, [=, this]() -> absl::Status {
      PERCH_ASSIGN_OR_RETURN(const size_t cleared, ClearInheritedQuotes(node_.services, *request));
      response->set_cleared_sessions(cleared);
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* Describe(Context* context, const cluster::v1::DescribeRequest* request,
                                     cluster::v1::DescribeResponse* response) override {
    return OnPool(context, [=, this]() -> absl::Status {
      if (request->has_drain()) PERCH_RETURN_IF_ERROR(presence_.Drain(request->drain()));
      *response->mutable_node() = presence_.Describe();
      return absl::OkStatus();
    });
  }

 private:
  grpc::ServerUnaryReactor* OnPool(Context* context, std::function<absl::Status()> work) {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    pool_.Post([=, work = std::move(work)] { reactor->Finish(ToGrpc(*context, work())); });
    return reactor;
  }

  const NodeContext& node_;
  Locator& locator_;
  Presence& presence_;
  ElasticPool& pool_;
};

class AddresseeCheck final : public grpc::AuthMetadataProcessor {
 public:
  explicit AddresseeCheck(std::string self) : self_(std::move(self)) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext*, OutputMetadata*,
                       OutputMetadata*) override {
    const auto meant = metadata.find(kNodeKey);
    if (meant != metadata.end() && meant->second == self_) return grpc::Status::OK;
    return {grpc::StatusCode::UNAVAILABLE, "another node has its address"};
  }

 private:
  const std::string self_;
};

std::shared_ptr<grpc::ServerCredentials> PeerCredentials(const TlsFiles& files,
                                                         const std::string& self) {
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          files.key, files.certificate, files.authority, kCertificateRereadSeconds));
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  std::shared_ptr<grpc::ServerCredentials> credentials =
      grpc::experimental::TlsServerCredentials(options);
  credentials->SetAuthMetadataProcessor(std::make_shared<AddresseeCheck>(self));
  return credentials;
}

}  // namespace

PeerServer::PeerServer(const NodeContext& node, Locator& locator, Presence& presence,
                       ElasticPool& pool)
    : node_(node), peer_service_(std::make_shared<PeerService>(node, locator, presence, pool)) {}

PeerServer::~PeerServer() = default;

absl::StatusOr<std::shared_ptr<grpc::Channel>> PeerServer::Start(
    const std::vector<std::shared_ptr<grpc::Service>>& handlers) {
  const ClusterConfig& config = node_.services.config().cluster;
  const auto& [host, port] = config.listen;
  // gRPC would not say why it cannot.
  PERCH_RETURN_IF_ERROR(WithContext("cluster.listen", Listener::Open(host, port).status()));
  grpc::ServerBuilder builder;
  builder.AddListeningPort(
      absl::StrCat(host.find(':') == std::string::npos ? host : "[" + host + "]", ":", port),
      PeerCredentials(config.peer_tls, node_.self()));
  // The front has refused what is too large.
  builder.SetMaxReceiveMessageSize(-1);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  handlers_ = handlers;
  for (const auto& service : handlers_) builder.RegisterService(service.get());
  builder.RegisterService(peer_service_.get());
  server_ = builder.BuildAndStart();
  if (server_ == nullptr) return absl::UnavailableError("cannot listen on cluster.listen");
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return server_->InProcessChannel(arguments);
}

void PeerServer::Stop() {
  if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
}

}  // namespace perch
