// The public API as blocking calls. gRPC's headers stay behind this one.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/status.h"
#include "perch/v1/access_service.pb.h"
#include "perch/v1/artifact_service.pb.h"
#include "perch/v1/backup_service.pb.h"
#include "perch/v1/canary_service.pb.h"
#include "perch/v1/cluster_service.pb.h"
#include "perch/v1/daemon_service.pb.h"
#include "perch/v1/session_service.pb.h"
#include "perch/v1/style_service.pb.h"
#include "policy/home.h"
#include "supervisor/client/remote.h"

namespace perch {

// Connects on first use, starting the home's daemon if none runs. A call is repeated if it loses
// its connection, meets the rate limit, or needs a node or an etcd that does not answer. A stream
// goes on with no gap or repeat. Any other error of the daemon's is returned as it is. For one
// thread at a time, except for Cancel.
class Client {
 public:
  // Gets each response of a stream, and returns whether it wants more.
  template <typename Response>
  using Receiver = std::function<absl::StatusOr<bool>(const Response&)>;

  // Gives the next piece of some content, and an empty one at its end.
  using Source = std::function<absl::StatusOr<std::string>()>;

  // What a call does if no daemon runs.
  enum class IfAbsent { kStart, kFail };

  explicit Client(const Home& home, IfAbsent if_absent = IfAbsent::kStart,
                  const std::optional<RemoteDaemon>& remote = std::nullopt);
  ~Client();

  // A client of the same daemon, for another thread. Safe to call from any thread.
  Client Another() const;
  // Whether it was given an address. The daemon may then share no files or variables with it.
  bool is_remote() const;

  absl::Status Connect();
  // Whether a call had to be repeated.
  bool reconnected() const;
  // `notice` gets the daemon's words once for each call that starts to wait for a node or for etcd.
  void OnClusterOutage(std::function<void(const std::string&)> notice);

  // Makes the call that is under way, and every later one, return CANCELLED.
  void Cancel();

  // The request must have a key.
  absl::StatusOr<v1::StartSessionResponse> Call(const v1::StartSessionRequest& request);
  absl::StatusOr<v1::GetSessionResponse> Call(const v1::GetSessionRequest& request);
  absl::StatusOr<v1::ListSessionsResponse> Call(const v1::ListSessionsRequest& request);
  // The timeout covers all attempts together.
  absl::StatusOr<v1::WaitSessionResponse> Call(const v1::WaitSessionRequest& request);
  absl::StatusOr<v1::CancelSessionResponse> Call(const v1::CancelSessionRequest& request);
  absl::StatusOr<v1::ListChatsResponse> Call(const v1::ListChatsRequest& request);
  absl::StatusOr<v1::CloseChatResponse> Call(const v1::CloseChatRequest& request);
  absl::StatusOr<v1::GetStatusResponse> Call(const v1::GetStatusRequest& request);
  absl::StatusOr<v1::CreateDashboardLinkResponse> Call(
      const v1::CreateDashboardLinkRequest& request);
  absl::StatusOr<v1::SetQueueModeResponse> Call(const v1::SetQueueModeRequest& request);
  absl::StatusOr<v1::ReloadConfigResponse> Call(const v1::ReloadConfigRequest& request);
  absl::StatusOr<v1::ListNodesResponse> Call(const v1::ListNodesRequest& request);
  absl::StatusOr<v1::DrainNodeResponse> Call(const v1::DrainNodeRequest& request);
  absl::StatusOr<v1::RemoveNodeResponse> Call(const v1::RemoveNodeRequest& request);
  absl::StatusOr<v1::CreateTokenResponse> Call(const v1::CreateTokenRequest& request);
  absl::StatusOr<v1::ListTokensResponse> Call(const v1::ListTokensRequest& request);
  absl::StatusOr<v1::RevokeTokenResponse> Call(const v1::RevokeTokenRequest& request);
  absl::StatusOr<v1::GetCallerResponse> Call(const v1::GetCallerRequest& request);
  absl::StatusOr<v1::GetArtifactResponse> Call(const v1::GetArtifactRequest& request);
  absl::StatusOr<v1::ListArtifactsResponse> Call(const v1::ListArtifactsRequest& request);
  absl::StatusOr<v1::ProjectArtifactResponse> Call(const v1::ProjectArtifactRequest& request);
  absl::StatusOr<v1::PinArtifactResponse> Call(const v1::PinArtifactRequest& request);
  absl::StatusOr<v1::PurgeArtifactsResponse> Call(const v1::PurgeArtifactsRequest& request);
  absl::StatusOr<v1::StartCanaryResponse> Call(const v1::StartCanaryRequest& request);
  absl::StatusOr<v1::GetCanaryResponse> Call(const v1::GetCanaryRequest& request);
  absl::StatusOr<v1::ListCanariesResponse> Call(const v1::ListCanariesRequest& request);
  absl::StatusOr<v1::SetCanaryWeightsResponse> Call(const v1::SetCanaryWeightsRequest& request);
  absl::StatusOr<v1::HaltArmResponse> Call(const v1::HaltArmRequest& request);
  absl::StatusOr<v1::StopCanaryResponse> Call(const v1::StopCanaryRequest& request);
  absl::StatusOr<v1::RecordProxyCheckResponse> Call(const v1::RecordProxyCheckRequest& request);
  absl::StatusOr<v1::GetStyleCatalogueResponse> Call(const v1::GetStyleCatalogueRequest& request);
  absl::StatusOr<v1::PreviewStyleResponse> Call(const v1::PreviewStyleRequest& request);
  absl::StatusOr<v1::GetChatStyleResponse> Call(const v1::GetChatStyleRequest& request);
  absl::StatusOr<v1::ChangeChatStyleResponse> Call(const v1::ChangeChatStyleRequest& request);
  absl::StatusOr<v1::ListChatStylesResponse> Call(const v1::ListChatStylesRequest& request);

  // Sends `header` with all that `source` gives. It is not repeated once the daemon has taken it,
  // since a source cannot be read twice. If `source` fails, the call is cancelled, so that nothing
  // is stored.
  absl::StatusOr<v1::PutArtifactResponse> Put(v1::PutArtifactRequest header, const Source& source);

  absl::Status Stream(v1::WatchSessionRequest request,
                      const Receiver<v1::WatchSessionResponse>& receive);
  absl::Status Stream(v1::ReadArtifactRequest request,
                      const Receiver<v1::ReadArtifactResponse>& receive);
  absl::Status Stream(const v1::GrepArtifactRequest& request,
                      const Receiver<v1::GrepArtifactResponse>& receive);
  // After a lost connection, a scrub starts over.
  absl::Status Stream(const v1::ScrubStoreRequest& request,
                      const Receiver<v1::ScrubStoreResponse>& receive);
  // So does a backup, at offset 0.
  absl::Status Stream(const v1::CreateBackupRequest& request,
                      const Receiver<v1::CreateBackupResponse>& receive);

  // Starts no daemon and is not repeated. Empty if the daemon does not answer soon.
  v1::GetStatusResponse PeekAtStatus();
  // Starts no daemon and is not repeated. The response is empty if the daemon did not answer.
  absl::StatusOr<v1::ShutdownResponse> Shutdown();

 private:
  class Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace perch
