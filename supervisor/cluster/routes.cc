#include "supervisor/cluster/routes.h"

#include <map>
#include <set>

#include "supervisor/cluster/gathering.h"
#include "supervisor/cluster/starter.h"

namespace perch {
namespace {

using RouteFunction = absl::Status (*)(const Routing&, const FrontCallPtr&);

// Longer than it takes to find that a node has fallen silent, so it is only for one that hangs.
constexpr absl::Duration kGatherTimeout = absl::Seconds(20);

absl::Status RouteStart(const Routing& routing, const FrontCallPtr& call) {
  PERCH_ASSIGN_OR_RETURN(auto request, RequestOf<v1::StartSessionRequest>(*call));
  AnswerWith(*call, routing.starter.Start(*call, std::move(request)));
  return absl::OkStatus();
}

template <typename Request, typename Response>
absl::Status RouteToAll(const Routing& routing, const FrontCallPtr& call) {
  PERCH_ASSIGN_OR_RETURN(const Request request, RequestOf<Request>(*call));
  AnswerWith(*call, Gather<Response>(routing, *call, request, kGatherTimeout));
  return absl::OkStatus();
}

absl::Status RouteStatus(const Routing& routing, const FrontCallPtr& call) {
  PERCH_ASSIGN_OR_RETURN(const auto request, RequestOf<v1::GetStatusRequest>(*call));
  // Clients ask this to learn whether the daemon is up, so it waits little for others.
  PERCH_ASSIGN_OR_RETURN(auto status,
                         Gather<v1::GetStatusResponse>(routing, *call, request, absl::Seconds(2)));
  const v1::Node own = routing.presence.Glance();
  status.set_node(routing.node.services.config().cluster.name);
  if (routing.node.roster.is_self_removed()) {
    status.add_warnings("this node has been removed from its cluster, and serves no sessions");
  } else if (call->caller().is_operator() && !own.problem().empty() &&
             status.store_error().empty()) {
    status.add_warnings("this node takes no new sessions: " + own.problem());
  }
  call->Answer(status.SerializeAsString());
  return absl::OkStatus();
}

template <typename Request>
absl::Status RouteToChat(const Routing& routing, const FrontCallPtr& call) {
  PERCH_ASSIGN_OR_RETURN(const Request request, RequestOf<Request>(*call));
  KeyName chat{call->caller().tenant};
  if constexpr (requires { request.chat(); }) {
    chat.key = request.chat();
  } else {
    chat.key = request.name();
  }
  PERCH_ASSIGN_OR_RETURN(const std::optional<Peer> home, routing.locator.FindChat(chat));
  call->Pass({home ? home->target : routing.own(), call->first_message()});
  return absl::OkStatus();
}

template <typename Request, bool kNeedsBytes>
absl::Status RouteToArtifact(const Routing& routing, const FrontCallPtr& call) {
  PERCH_ASSIGN_OR_RETURN(const Request request, RequestOf<Request>(*call));
  return RouteArtifactRead(routing, call, request.ref(), kNeedsBytes);
}

// By the method's name. The others concern this node alone, or what every node has a copy of.
const std::map<std::string, RouteFunction>& Routes() {
  static const auto* const routes = new std::map<std::string, RouteFunction>{
      {"StartSession", RouteStart},
      {"GetSession", RouteGet},
      {"CancelSession", RouteCancel},
      {"WaitSession", RouteWait},
      {"WatchSession", RouteWatch},
      {"ListSessions", RouteToAll<v1::ListSessionsRequest, v1::ListSessionsResponse>},
      {"ListChats", RouteToAll<v1::ListChatsRequest, v1::ListChatsResponse>},
      {"ListChatStyles", RouteToAll<v1::ListChatStylesRequest, v1::ListChatStylesResponse>},
      {"ListArtifacts", RouteToAll<v1::ListArtifactsRequest, v1::ListArtifactsResponse>},
      {"GetActivity", RouteToAll<v1::GetActivityRequest, v1::GetActivityResponse>},
      {"SetQueueMode", RouteToAll<v1::SetQueueModeRequest, v1::SetQueueModeResponse>},
      {"GetStatus", RouteStatus},
      {"CloseChat", RouteToChat<v1::CloseChatRequest>},
      {"GetChatStyle", RouteToChat<v1::GetChatStyleRequest>},
      {"ChangeChatStyle", RouteToChat<v1::ChangeChatStyleRequest>},
      {"PutArtifact", RoutePut},
      {"GetArtifact", RouteToArtifact<v1::GetArtifactRequest, false>},
      {"ReadArtifact", RouteToArtifact<v1::ReadArtifactRequest, true>},
      {"GrepArtifact", RouteToArtifact<v1::GrepArtifactRequest, true>},
      {"ProjectArtifact", RouteToArtifact<v1::ProjectArtifactRequest, true>},
      {"PinArtifact", RoutePin},
      {"PurgeArtifacts", RoutePurge}};
  return *routes;
}

// What an operator needs to see that it is removed, save its store and stop it.
bool OutlastsRemoval(const std::string& method) {
  static const auto* const methods = new std::set<std::string>{
      "GetStatus", "GetCaller", "ListNodes", "CreateBackup", "ReloadConfig", "Shutdown"};
  return methods->contains(method);
}

}  // namespace

void Route(const Routing& routing, const FrontCallPtr& call) {
  const std::string method = call->path().substr(call->path().rfind('/') + 1);
  if (routing.node.roster.is_self_removed() && !OutlastsRemoval(method)) {
    return call->End(absl::FailedPreconditionError(
        "this node has been removed from its cluster; ask another, and give this one a new home"));
  }
  const auto route = Routes().find(method);
  if (route == Routes().end()) return call->Pass({routing.own(), call->first_message()});
  if (const absl::Status refusal = route->second(routing, call); !refusal.ok()) call->End(refusal);
}

}  // namespace perch
