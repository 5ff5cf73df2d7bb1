#pragma once

#include "supervisor/cluster/errors.h"
#include "supervisor/cluster/merging.h"
#include "supervisor/cluster/routes.h"

namespace perch {

// Makes a client's call on every node, and merges the answers. This node's error is the call's, and
// another's only puts it among the unanswered.
template <typename Response, typename Request>
absl::StatusOr<Response> Gather(const Routing& routing, FrontCall& call, const Request& request,
                                absl::Duration timeout) {
  std::vector<Peer> peers;
  if (!routing.node.roster.is_self_removed()) peers = routing.node.roster.Active();
  std::erase_if(peers, [&](const Peer& peer) { return peer.id() == routing.node.self(); });
  peers.insert(peers.begin(), routing.node.roster.Find(routing.node.self()));
  CallOptions options = call.Options();
  options.timeout = timeout;
  const std::vector<Reply> replies =
      CallEach(TargetsOf(peers), call.path(), call.first_message(), options);
  PERCH_RETURN_IF_ERROR(replies[0].status());
  std::vector<Response> parts;
  std::vector<std::string> unanswered;
  for (size_t index = 0; index < peers.size(); ++index) {
    if (absl::StatusOr<Response> part = Parsed<Response>(replies[index]); part.ok()) {
      parts.push_back(*std::move(part));
    } else {
      unanswered.push_back(peers[index].member.name());
    }
  }
  Response merged = Merge(request, std::move(parts));
  merged.mutable_unanswered_nodes()->Assign(unanswered.begin(), unanswered.end());
  return merged;
}

}  // namespace perch
