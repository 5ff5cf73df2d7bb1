#include "supervisor/client/client.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/proto_time.h"
#include "perch/v1/access_service.grpc.pb.h"
#include "perch/v1/artifact_service.grpc.pb.h"
#include "perch/v1/backup_service.grpc.pb.h"
#include "perch/v1/canary_service.grpc.pb.h"
#include "perch/v1/cluster_service.grpc.pb.h"
#include "perch/v1/daemon_service.grpc.pb.h"
#include "perch/v1/session_service.grpc.pb.h"
#include "perch/v1/style_service.grpc.pb.h"
#include "supervisor/client/daemon_process.h"

namespace perch {
namespace {

using Access = v1::AccessService::Stub;
using Artifacts = v1::ArtifactService::Stub;
using Experiments = v1::CanaryService::Stub;
using Daemon = v1::DaemonService::Stub;
using Nodes = v1::ClusterService::Stub;
using Sessions = v1::SessionService::Stub;
using Styles = v1::StyleService::Stub;

// The trailing metadata with which the daemon marks an error as its own.
constexpr char kDaemonErrorKey[] = "perch-error";
// The initial metadata with which it takes a put.
constexpr char kAdmittedKey[] = "perch-admitted";
constexpr int kMaxResponseBytes = 64 << 20;

// How long whoever stopped the daemon gets to start the next one.
constexpr absl::Duration kRestartPatience = absl::Seconds(1);
constexpr absl::Duration kRetryPause = absl::Milliseconds(10);
constexpr absl::Duration kPeekTimeout = absl::Seconds(5);
// A call that stood this long made progress, since a wait hears nothing until its end.
constexpr absl::Duration kHealthyCall = absl::Seconds(5);
// A daemon takes seconds to give up on etcd or another node, so only a longer call made progress.
constexpr absl::Duration kSlowestRefusal = absl::Minutes(1);
// Giving up takes both this many failures in a row and this long without progress.
constexpr int kMaxFailures = 10;
constexpr absl::Duration kMaxOutage = absl::Seconds(30);

bool IsLostConnection(const grpc::Status& status, const grpc::ClientContext& context) {
  // gRPC reports a connection that breaks inside a frame as UNKNOWN or INTERNAL.
  const grpc::StatusCode code = status.error_code();
  return (code == grpc::UNAVAILABLE || code == grpc::CANCELLED || code == grpc::UNKNOWN ||
          code == grpc::INTERNAL) &&
         !context.GetServerTrailingMetadata().contains(kDaemonErrorKey);
}

// Nothing was done, so any call can be repeated.
bool IsRateLimit(const grpc::Status& status) {
  return status.error_code() == grpc::RESOURCE_EXHAUSTED &&
         absl::StartsWith(status.error_message(), "rate limit");
}

// The daemon answers, and etcd or the node that the call is for does not.
bool IsClusterOutage(const grpc::Status& status, const grpc::ClientContext& context) {
  if (status.error_code() != grpc::UNAVAILABLE) return false;
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto reason = trailers.find(kDaemonErrorKey);
  return reason != trailers.end() &&
         (reason->second == "no-quorum" || reason->second == "unreachable");
}

// gRPC's words for a call that was never sent.
bool NeverConnected(const grpc::Status& status) {
  return absl::StartsWith(status.error_message(), "failed to connect") ||
         absl::StartsWith(status.error_message(), "DNS resolution failed");
}

absl::Status FromGrpc(const grpc::Status& status) {
  if (status.error_code() == grpc::UNIMPLEMENTED && status.error_message().empty()) {
    return absl::UnimplementedError("the daemon is too old for this command; run `perch stop`");
  }
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

// Sends `data` and then all that `source` gives, or as much as the daemon takes. An error is the
// source's.
absl::Status SendPieces(v1::PutArtifactRequest piece, std::string data,
                        const Client::Source& source,
                        grpc::ClientWriter<v1::PutArtifactRequest>& writer) {
  while (true) {
    piece.set_last(data.empty());
    piece.set_data(std::move(data));
    if (!writer.Write(piece) || piece.last()) break;
    piece.Clear();
    PERCH_ASSIGN_OR_RETURN(data, source());
  }
  writer.WritesDone();
  return absl::OkStatus();
}

}  // namespace

class Client::Connection {
 public:
  Connection(Home home, IfAbsent if_absent, std::optional<RemoteDaemon> remote)
      : home_(std::move(home)), if_absent_(if_absent), remote_(std::move(remote)) {}

  Client Another() const { return Client(home_, if_absent_, remote_); }
  bool is_remote() const { return remote_.has_value(); }
  bool reconnected() const { return reconnected_; }
  void OnClusterOutage(std::function<void(const std::string&)> notice) {
    outage_notice_ = std::move(notice);
  }

  absl::Status Connect() {
    if (channel_ != nullptr) return absl::OkStatus();
    if (remote_) return OpenChannel();
    if (if_absent_ == IfAbsent::kStart) {
      PERCH_RETURN_IF_ERROR(
          EnsureDaemon(home_, reconnected_ ? kRestartPatience : absl::ZeroDuration()));
    } else if (!FindDaemon(home_).value_or(std::nullopt).has_value()) {
      return absl::UnavailableError(absl::StrCat("no daemon listens on ", home_.socket()));
    }
    return OpenChannel();
  }

  void Cancel() {
    const std::lock_guard lock(mutex_);
    cancelled_ = true;
    if (current_ != nullptr) current_->TryCancel();
  }

  // Runs `attempt` until it ends in anything but a passing fault.
  absl::Status Retry(const std::function<grpc::Status(grpc::ClientContext&)>& attempt) {
    NoteProgress();
    bool has_noticed = false;
    while (true) {
      PERCH_RETURN_IF_ERROR(Connect());
      grpc::ClientContext context;
      const absl::Time start = absl::Now();
      PERCH_RETURN_IF_ERROR(SetCurrent(&context));
      const grpc::Status status = attempt(context);
      PERCH_RETURN_IF_ERROR(SetCurrent(nullptr));
      const bool is_lost = IsLostConnection(status, context);
      // A wrong address or authority should not take as long to show as an outage.
      if (is_lost && remote_ && !has_connected_ && NeverConnected(status)) {
        channel_.reset();
        return remote_->ExplainFailure(status.error_message());
      }
      has_connected_ = true;
      const bool is_outage = IsClusterOutage(status, context);
      if (!is_lost && !is_outage && !IsRateLimit(status)) return FromGrpc(status);
      if (is_outage) {
        reconnected_ = true;
        if (failures_ == 0 || absl::Now() - start > kSlowestRefusal) NoteProgress();
        if (outage_notice_ && !std::exchange(has_noticed, true)) {
          outage_notice_(status.error_message());
        }
      }
      if (is_lost) {
        channel_.reset();
        reconnected_ = true;
        if (absl::Now() - start > kHealthyCall && !NeverConnected(status)) NoteProgress();
      }
      if (++failures_ >= kMaxFailures && absl::Now() - progress_time_ > kMaxOutage) {
        if (!is_lost) return FromGrpc(status);
        return absl::UnavailableError(absl::StrCat("lost the daemon ", failures_,
                                                   " times in a row (", status.error_message(), ")",
                                                   remote_ ? "" : "; see " + home_.log_file()));
      }
      absl::SleepFor(kRetryPause * std::min(failures_, 50));
    }
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) {
    Response response;
    PERCH_RETURN_IF_ERROR(Retry([&](grpc::ClientContext& context) {
      return (Stub(channel_).*method)(&context, request, &response);
    }));
    return response;
  }

  // `receive` moves `request` past each response, so that the next attempt starts there.
  template <typename Stub, typename Method, typename Request, typename Response>
  absl::Status Stream(Method method, const Request& request, const Receiver<Response>& receive) {
    absl::StatusOr<bool> more = true;
    PERCH_RETURN_IF_ERROR(Retry([&](grpc::ClientContext& context) {
      Stub stub(channel_);
      const auto reader = (stub.*method)(&context, request);
      for (Response response; reader->Read(&response);) {
        more = receive(response);
        NoteProgress();
        if (more.value_or(false)) continue;
        context.TryCancel();
        while (reader->Read(&response)) continue;
        reader->Finish();
        return grpc::Status::OK;
      }
      return reader->Finish();
    }));
    return more.status();
  }

  absl::StatusOr<v1::WaitSessionResponse> Wait(v1::WaitSessionRequest request) {
    const absl::Time deadline = absl::Now() + FromProto(request.timeout());
    v1::WaitSessionResponse response;
    PERCH_RETURN_IF_ERROR(Retry([&](grpc::ClientContext& context) {
      if (request.has_timeout()) {
        *request.mutable_timeout() =
            ToProto(std::max(deadline - absl::Now(), absl::Milliseconds(1)));
      }
      return Sessions(channel_).WaitSession(&context, request, &response);
    }));
    return response;
  }

  absl::StatusOr<v1::PutArtifactResponse> Put(v1::PutArtifactRequest piece, const Source& source) {
    // First, so that input which cannot be read starts no daemon.
    absl::StatusOr<std::string> data = source();
    PERCH_RETURN_IF_ERROR(data.status());
    v1::PutArtifactResponse response;
    absl::Status outcome;
    PERCH_RETURN_IF_ERROR(Retry([&](grpc::ClientContext& context) {
      Artifacts stub(channel_);
      const auto writer = stub.PutArtifact(&context, &response);
      writer->WaitForInitialMetadata();
      if (!context.GetServerInitialMetadata().contains(kAdmittedKey)) return writer->Finish();
      outcome = SendPieces(std::move(piece), *std::move(data), source, *writer);
      if (!outcome.ok()) context.TryCancel();
      const grpc::Status status = writer->Finish();
      outcome.Update(IsLostConnection(status, context)
                         ? absl::UnavailableError(absl::StrCat("lost the daemon while storing (",
                                                               status.error_message(),
                                                               "); send the input again"))
                         : FromGrpc(status));
      return grpc::Status::OK;
    }));
    PERCH_RETURN_IF_ERROR(outcome);
    return response;
  }

  v1::GetStatusResponse PeekAtStatus() {
    if (!OpenChannel().ok()) return {};
    grpc::ClientContext context;
    AddToken(context);
    context.set_deadline(absl::ToChronoTime(absl::Now() + kPeekTimeout));
    v1::GetStatusResponse response;
    if (!Daemon(channel_).GetStatus(&context, {}, &response).ok()) return {};
    return response;
  }

  absl::StatusOr<v1::ShutdownResponse> Shutdown() {
    PERCH_RETURN_IF_ERROR(OpenChannel());
    grpc::ClientContext context;
    AddToken(context);
    v1::ShutdownResponse response;
    const grpc::Status status = Daemon(channel_).Shutdown(&context, {}, &response);
    if (remote_ && NeverConnected(status)) return remote_->ExplainFailure(status.error_message());
    if (!status.ok() && !IsLostConnection(status, context)) return FromGrpc(status);
    return response;
  }

 private:
  absl::Status OpenChannel() {
    // Never undone, or gRPC would stop and start its threads between one channel and the next.
    static std::once_flag initialised;
    std::call_once(initialised, grpc_init);

    channel_.reset();
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    // A shared pool would hand a fresh channel the back-off of the one that failed.
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
    if (remote_) {
      PERCH_ASSIGN_OR_RETURN(channel_, remote_->OpenChannel(arguments));
      return absl::OkStatus();
    }
    PERCH_ASSIGN_OR_RETURN(directory_, OpenDirectory(home_.directory));
    channel_ = grpc::CreateCustomChannel("unix:" + PathThroughFd(directory_.get(), kSocketName),
                                         grpc::InsecureChannelCredentials(), arguments);
    return absl::OkStatus();
  }

  void AddToken(grpc::ClientContext& context) const {
    if (remote_ && !remote_->token.empty()) {
      context.AddMetadata("authorization", "Bearer " + remote_->token);
    }
  }

  // Readies a call, and names it as the one that Cancel ends, unless Cancel came first.
  absl::Status SetCurrent(grpc::ClientContext* context) {
    if (context != nullptr) AddToken(*context);
    const std::lock_guard lock(mutex_);
    current_ = cancelled_ ? nullptr : context;
    return cancelled_ ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
  }

  void NoteProgress() {
    failures_ = 0;
    progress_time_ = absl::Now();
  }

  const Home home_;
  const IfAbsent if_absent_;
  const std::optional<RemoteDaemon> remote_;
  // The channel's address goes through this descriptor.
  UniqueFd directory_;
  std::shared_ptr<grpc::Channel> channel_;
  std::function<void(const std::string&)> outage_notice_;
  bool has_connected_ = false;
  bool reconnected_ = false;
  int failures_ = 0;
  absl::Time progress_time_;

  // Guards the two members below.
  std::mutex mutex_;
  grpc::ClientContext* current_ = nullptr;
  bool cancelled_ = false;
};

Client::Client(const Home& home, IfAbsent if_absent, const std::optional<RemoteDaemon>& remote)
    : connection_(std::make_unique<Connection>(home, if_absent, remote)) {}
Client::~Client() = default;

Client Client::Another() const { return connection_->Another(); }

bool Client::is_remote() const { return connection_->is_remote(); }

absl::Status Client::Connect() { return connection_->Connect(); }

void Client::Cancel() { connection_->Cancel(); }

bool Client::reconnected() const { return connection_->reconnected(); }

void Client::OnClusterOutage(std::function<void(const std::string&)> notice) {
  connection_->OnClusterOutage(std::move(notice));
}

absl::StatusOr<v1::StartSessionResponse> Client::Call(const v1::StartSessionRequest& request) {
  PERCH_CHECK(!request.key().empty());
  return connection_->Call(&Sessions::StartSession, request);
}

absl::StatusOr<v1::WaitSessionResponse> Client::Call(const v1::WaitSessionRequest& request) {
  return connection_->Wait(request);
}

absl::StatusOr<v1::GetSessionResponse> Client::Call(const v1::GetSessionRequest& request) {
  return connection_->Call(&Sessions::GetSession, request);
}

absl::StatusOr<v1::ListSessionsResponse> Client::Call(const v1::ListSessionsRequest& request) {
  return connection_->Call(&Sessions::ListSessions, request);
}

absl::StatusOr<v1::CancelSessionResponse> Client::Call(const v1::CancelSessionRequest& request) {
  return connection_->Call(&Sessions::CancelSession, request);
}

absl::StatusOr<v1::ListChatsResponse> Client::Call(const v1::ListChatsRequest& request) {
  return connection_->Call(&Sessions::ListChats, request);
}

absl::StatusOr<v1::CloseChatResponse> Client::Call(const v1::CloseChatRequest& request) {
  return connection_->Call(&Sessions::CloseChat, request);
}

absl::StatusOr<v1::GetStatusResponse> Client::Call(const v1::GetStatusRequest& request) {
  return connection_->Call(&Daemon::GetStatus, request);
}

absl::StatusOr<v1::CreateDashboardLinkResponse> Client::Call(
    const v1::CreateDashboardLinkRequest& request) {
  return connection_->Call(&Daemon::CreateDashboardLink, request);
}

absl::StatusOr<v1::SetQueueModeResponse> Client::Call(const v1::SetQueueModeRequest& request) {
  return connection_->Call(&Daemon::SetQueueMode, request);
}

absl::StatusOr<v1::ReloadConfigResponse> Client::Call(const v1::ReloadConfigRequest& request) {
  return connection_->Call(&Daemon::ReloadConfig, request);
}

absl::StatusOr<v1::ListNodesResponse> Client::Call(const v1::ListNodesRequest& request) {
  return connection_->Call(&Nodes::ListNodes, request);
}

absl::StatusOr<v1::DrainNodeResponse> Client::Call(const v1::DrainNodeRequest& request) {
  return connection_->Call(&Nodes::DrainNode, request);
}

absl::StatusOr<v1::RemoveNodeResponse> Client::Call(const v1::RemoveNodeRequest& request) {
  return connection_->Call(&Nodes::RemoveNode, request);
}

absl::StatusOr<v1::CreateTokenResponse> Client::Call(const v1::CreateTokenRequest& request) {
  return connection_->Call(&Access::CreateToken, request);
}

absl::StatusOr<v1::ListTokensResponse> Client::Call(const v1::ListTokensRequest& request) {
  return connection_->Call(&Access::ListTokens, request);
}

absl::StatusOr<v1::RevokeTokenResponse> Client::Call(const v1::RevokeTokenRequest& request) {
  return connection_->Call(&Access::RevokeToken, request);
}

absl::StatusOr<v1::GetCallerResponse> Client::Call(const v1::GetCallerRequest& request) {
  return connection_->Call(&Access::GetCaller, request);
}

absl::StatusOr<v1::GetArtifactResponse> Client::Call(const v1::GetArtifactRequest& request) {
  return connection_->Call(&Artifacts::GetArtifact, request);
}

absl::StatusOr<v1::ListArtifactsResponse> Client::Call(const v1::ListArtifactsRequest& request) {
  return connection_->Call(&Artifacts::ListArtifacts, request);
}

absl::StatusOr<v1::ProjectArtifactResponse> Client::Call(
    const v1::ProjectArtifactRequest& request) {
  return connection_->Call(&Artifacts::ProjectArtifact, request);
}

absl::StatusOr<v1::PinArtifactResponse> Client::Call(const v1::PinArtifactRequest& request) {
  return connection_->Call(&Artifacts::PinArtifact, request);
}

absl::StatusOr<v1::PurgeArtifactsResponse> Client::Call(const v1::PurgeArtifactsRequest& request) {
  return connection_->Call(&Artifacts::PurgeArtifacts, request);
}

absl::StatusOr<v1::StartCanaryResponse> Client::Call(const v1::StartCanaryRequest& request) {
  return connection_->Call(&Experiments::StartCanary, request);
}

absl::StatusOr<v1::GetCanaryResponse> Client::Call(const v1::GetCanaryRequest& request) {
  return connection_->Call(&Experiments::GetCanary, request);
}

absl::StatusOr<v1::ListCanariesResponse> Client::Call(const v1::ListCanariesRequest& request) {
  return connection_->Call(&Experiments::ListCanaries, request);
}

absl::StatusOr<v1::SetCanaryWeightsResponse> Client::Call(
    const v1::SetCanaryWeightsRequest& request) {
  return connection_->Call(&Experiments::SetCanaryWeights, request);
}

absl::StatusOr<v1::HaltArmResponse> Client::Call(const v1::HaltArmRequest& request) {
  return connection_->Call(&Experiments::HaltArm, request);
}

absl::StatusOr<v1::StopCanaryResponse> Client::Call(const v1::StopCanaryRequest& request) {
  return connection_->Call(&Experiments::StopCanary, request);
}

absl::StatusOr<v1::RecordProxyCheckResponse> Client::Call(
    const v1::RecordProxyCheckRequest& request) {
  return connection_->Call(&Experiments::RecordProxyCheck, request);
}

absl::StatusOr<v1::GetStyleCatalogueResponse> Client::Call(
    const v1::GetStyleCatalogueRequest& request) {
  return connection_->Call(&Styles::GetStyleCatalogue, request);
}

absl::StatusOr<v1::PreviewStyleResponse> Client::Call(const v1::PreviewStyleRequest& request) {
  return connection_->Call(&Styles::PreviewStyle, request);
}

absl::StatusOr<v1::GetChatStyleResponse> Client::Call(const v1::GetChatStyleRequest& request) {
  return connection_->Call(&Styles::GetChatStyle, request);
}

absl::StatusOr<v1::ChangeChatStyleResponse> Client::Call(
    const v1::ChangeChatStyleRequest& request) {
  return connection_->Call(&Styles::ChangeChatStyle, request);
}

absl::StatusOr<v1::ListChatStylesResponse> Client::Call(const v1::ListChatStylesRequest& request) {
  return connection_->Call(&Styles::ListChatStyles, request);
}

absl::StatusOr<v1::PutArtifactResponse> Client::Put(v1::PutArtifactRequest header,
                                                    const Source& source) {
  return connection_->Put(std::move(header), source);
}

absl::Status Client::Stream(v1::WatchSessionRequest request,
                            const Receiver<v1::WatchSessionResponse>& receive) {
  const Receiver<v1::WatchSessionResponse> advance = [&](const v1::WatchSessionResponse& step) {
    if (!step.cursor().empty()) request.set_cursor(step.cursor());
    // A prefix may no longer be unique when the call is repeated.
    if (step.has_session()) request.set_id(step.session().id());
    return receive(step);
  };
  return connection_->Stream<Sessions>(&Sessions::WatchSession, request, advance);
}

absl::Status Client::Stream(v1::ReadArtifactRequest request,
                            const Receiver<v1::ReadArtifactResponse>& receive) {
  const Receiver<v1::ReadArtifactResponse> advance = [&](const v1::ReadArtifactResponse& piece) {
    if (request.has_lines())
      request.mutable_bytes()->set_length(piece.end_offset() - piece.offset());
    v1::ByteRange& rest = *request.mutable_bytes();
    rest.set_offset(piece.offset() + piece.data().size());
    if (rest.has_length()) rest.set_length(rest.length() - piece.data().size());
    return receive(piece);
  };
  return connection_->Stream<Artifacts>(&Artifacts::ReadArtifact, request, advance);
}

absl::Status Client::Stream(const v1::GrepArtifactRequest& request,
                            const Receiver<v1::GrepArtifactResponse>& receive) {
  // A search that is repeated starts over, and finds the same lines.
  uint64_t last_number = 0;
  const Receiver<v1::GrepArtifactResponse> skip =
      [&](const v1::GrepArtifactResponse& batch) -> absl::StatusOr<bool> {
    v1::GrepArtifactResponse fresh;
    for (const v1::GrepLine& line : batch.lines()) {
      if (line.number() <= last_number) continue;
      last_number = line.number();
      *fresh.add_lines() = line;
    }
    return fresh.lines().empty() ? true : receive(fresh);
  };
  return connection_->Stream<Artifacts>(&Artifacts::GrepArtifact, request, skip);
}

absl::Status Client::Stream(const v1::ScrubStoreRequest& request,
                            const Receiver<v1::ScrubStoreResponse>& receive) {
  return connection_->Stream<Daemon>(&Daemon::ScrubStore, request, receive);
}

absl::Status Client::Stream(const v1::CreateBackupRequest& request,
                            const Receiver<v1::CreateBackupResponse>& receive) {
  using Backups = v1::BackupService::Stub;
  return connection_->Stream<Backups>(&Backups::CreateBackup, request, receive);
}

v1::GetStatusResponse Client::PeekAtStatus() { return connection_->PeekAtStatus(); }

absl::StatusOr<v1::ShutdownResponse> Client::Shutdown() { return connection_->Shutdown(); }

}  // namespace perch
