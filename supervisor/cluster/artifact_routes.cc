#include <map>
#include <set>

#include "artifacts/store/artifact_files.h"
#include "base/ids.h"
#include "supervisor/cluster/gathering.h"
#include "supervisor/sessions/put_seed.h"
#include "supervisor/sessions/request.h"

namespace perch {
namespace {

// Purges what no node has any more: artifacts in the archive, and their quotes in heirs' records.
absl::StatusOr<v1::PurgeArtifactsResponse> PurgeLeftBehind(
    const Routing& routing, FrontCall& call, const v1::PurgeArtifactsRequest& request) {
  const std::vector<Peer> peers = routing.node.roster.Active();
  v1::PurgeArtifactsResponse response;
  std::set<std::string> owners;
  if (routing.node.archive != nullptr) {
    std::set<std::string> active;
    for (const Peer& peer : peers) active.insert(peer.id());
    PERCH_ASSIGN_OR_RETURN(
        response, routing.node.archive->Purge(call.caller().tenant, request, active, owners));
  } else if (!request.owner().empty() && !request.has_older_than()) {
    owners.insert(request.owner());
  }
  if (owners.empty()) return response;
  cluster::v1::ClearQuotesRequest clear;
  clear.set_tenant(call.caller().tenant);
  clear.mutable_session_ids()->Assign(owners.begin(), owners.end());
  clear.set_dry_run(request.dry_run());
  const std::vector<Reply> replies =
      CallEach(TargetsOf(peers), kClearQuotesPath, clear.SerializeAsString(), call.Options());
  for (size_t index = 0; index < peers.size(); ++index) {
    const auto answer = Parsed<cluster::v1::ClearQuotesResponse>(replies[index]);
    if (!answer.ok()) response.add_unanswered_nodes(peers[index].member.name());
    // The archive has counted the same sessions.
    if (answer.ok() && answer->cleared_sessions() > response.cleared_sessions())
      response.set_cleared_sessions(answer->cleared_sessions());
  }
  return response;
}

// Purges the refs of `request`, each where it is. All are found first, so that a mistyped one
// purges nothing.
absl::StatusOr<v1::PurgeArtifactsResponse> PurgeRefs(const Routing& routing, FrontCall& call,
                                                     const v1::PurgeArtifactsRequest& request) {
  const std::string& tenant = call.caller().tenant;
  v1::PurgeArtifactsRequest blank = request;
  blank.clear_refs();
  // By node. The archive's have no id.
  std::map<std::string, v1::PurgeArtifactsRequest> parts;
  for (const std::string& ref : request.refs()) {
    PERCH_ASSIGN_OR_RETURN(const auto holder, routing.locator.FindArtifact(tenant, ref));
    bool is_archived = false;
    if (!holder && routing.node.archive != nullptr) {
      PERCH_ASSIGN_OR_RETURN(is_archived, routing.node.archive->Borrow(tenant, ref, false));
    }
    if (!holder && !is_archived) return routing.node.services.artifacts.Find(tenant, ref).status();
    parts.try_emplace(holder ? holder->id() : "", blank).first->second.add_refs(ref);
  }
  std::vector<v1::PurgeArtifactsResponse> responses;
  for (const auto& [id, part] : parts) {
    PERCH_ASSIGN_OR_RETURN(
        responses.emplace_back(),
        id.empty() ? PurgeLeftBehind(routing, call, part)
                   : CallOne<v1::PurgeArtifactsResponse>(routing.node.roster.Find(id).target,
                                                         call.path(), part, call.Options()));
  }
  return Merge(request, responses);
}

}  // namespace

absl::Status RoutePut(const Routing& routing, const FrontCallPtr& call) {
  PERCH_ASSIGN_OR_RETURN(const auto first, RequestOf<v1::PutArtifactRequest>(*call));
  const std::string& tenant = call->caller().tenant;
  std::optional<Peer> holder;
  if (!first.request_id().empty()) {
    // If the first attempt's node does not answer, the ref ends up on two, which does no harm.
    const std::string ref =
        absl::StrCat(kRefPrefix, DerivedId(SeedOfPut(tenant, first.request_id())));
    holder = routing.locator.FindArtifact(tenant, ref).value_or(std::nullopt);
  }
  if (!holder && routing.presence.Glance().state() == v1::NODE_STATE_DRAINING) {
    for (const Peer& peer : routing.node.roster.Active()) {
      const bool is_ready = peer.presence && peer.presence->state() == v1::NODE_STATE_READY;
      if (is_ready && peer.id() != routing.node.self()) holder = peer;
    }
  }
  call->Pass({holder ? holder->target : routing.own(), call->first_message()});
  return absl::OkStatus();
}

absl::Status RouteArtifactRead(const Routing& routing, const FrontCallPtr& call,
                               const std::string& ref, bool needs_bytes) {
  const std::string& tenant = call->caller().tenant;
  const absl::StatusOr<std::optional<Peer>> holder = routing.locator.FindArtifact(tenant, ref);
  if (holder.ok() && holder->has_value()) {
    call->Pass({(*holder)->target, call->first_message()});
    return absl::OkStatus();
  }
  bool is_archived = false;
  if (routing.node.archive != nullptr) {
    PERCH_ASSIGN_OR_RETURN(is_archived, routing.node.archive->Borrow(tenant, ref, needs_bytes));
  }
  if (!is_archived) PERCH_RETURN_IF_ERROR(holder.status());
  call->Pass({routing.own(), call->first_message()});
  return absl::OkStatus();
}

absl::Status RoutePin(const Routing& routing, const FrontCallPtr& call) {
  PERCH_ASSIGN_OR_RETURN(const auto request, RequestOf<v1::PinArtifactRequest>(*call));
  const std::string& tenant = call->caller().tenant;
  // Not in the archive while its node may come back, since that node's copy would win.
  PERCH_ASSIGN_OR_RETURN(const auto holder, routing.locator.FindArtifact(tenant, request.ref()));
  if (holder || routing.node.archive == nullptr) {
    call->Pass({holder ? holder->target : routing.own(), call->first_message()});
    return absl::OkStatus();
  }
  v1::PinArtifactResponse response;
  PERCH_ASSIGN_OR_RETURN(*response.mutable_artifact(),
                         routing.node.archive->SetPinned(tenant, request.ref(), request.pinned()));
  call->Answer(response.SerializeAsString());
  return absl::OkStatus();
}

absl::Status RoutePurge(const Routing& routing, const FrontCallPtr& call) {
  PERCH_ASSIGN_OR_RETURN(const auto request, RequestOf<v1::PurgeArtifactsRequest>(*call));
  PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(request));
  if (!request.refs().empty()) {
    AnswerWith(*call, PurgeRefs(routing, *call, request));
    return absl::OkStatus();
  }
  PERCH_ASSIGN_OR_RETURN(
      const auto on_nodes,
      Gather<v1::PurgeArtifactsResponse>(routing, *call, request, absl::InfiniteDuration()));
  PERCH_ASSIGN_OR_RETURN(const auto left, PurgeLeftBehind(routing, *call, request));
  call->Answer(Merge(request, {on_nodes, left}).SerializeAsString());
  return absl::OkStatus();
}

}  // namespace perch
