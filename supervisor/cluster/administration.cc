#include "supervisor/cluster/administration.h"

#include "absl/strings/ascii.h"
#include "base/steady_time.h"
#include "base/text.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/cluster/shared_changes.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

using cluster::v1::DescribeRequest;
using cluster::v1::DescribeResponse;

constexpr absl::Duration kDescribeTimeout = absl::Seconds(2);
constexpr absl::Duration kLeasePoll = absl::Milliseconds(100);

v1::Node Described(const NodeContext& node, const Peer& peer,
                   const absl::StatusOr<DescribeResponse>& answer) {
  v1::Node described;
  if (peer.is_removed()) {
    described.set_state(v1::NODE_STATE_REMOVED);
    *described.mutable_remove_time() = peer.member.remove_time();
    if (!peer.member.is_inherited()) described.set_problem("its keys are being taken over");
  } else if (answer.ok()) {
    described = answer->node();
    if (!peer.presence && peer.id() != node.self() && described.problem().empty())
      described.set_problem(
          "the node that was asked has not seen its lease, and so prefers others");
  } else {
    described.set_state(v1::NODE_STATE_UNREACHABLE);
    described.set_problem(ToValidUtf8(answer.status().message()));
  }
  described.set_id(peer.id());
  described.set_name(peer.member.name());
  described.set_address(peer.member.address());
  described.set_is_self(peer.id() == node.self());
  *described.mutable_join_time() = peer.member.join_time();
  return described;
}

// A name means the node that has it now, or else the last that had it.
absl::StatusOr<Peer> FindNamed(const NodeContext& node, const std::string& text) {
  const std::string name = absl::AsciiStrToLower(text);
  std::optional<Peer> found;
  for (const Peer& peer : node.roster.All()) {
    if (peer.id() != name && peer.member.name() != name) continue;
    if (!peer.is_removed()) return peer;
    if (!found || FromProto(peer.member.remove_time()) > FromProto(found->member.remove_time()))
      found = peer;
  }
  if (found) return *found;
  return absl::NotFoundError(
      absl::StrCat("no node is called \"", OneLine(text, 80), "\"; `perch node ls` lists them"));
}

// Returns whether it answers.
absl::StatusOr<bool> CheckRemovable(const NodeContext& node, const Peer& peer, bool force) {
  const std::string& name = peer.member.name();
  const absl::Time end = SteadyNow() + node.services.config().cluster.lease + absl::Seconds(3);
  while (true) {
    const auto answer = CallOne<DescribeResponse>(peer.target, kDescribePath, DescribeRequest(),
                                                  {kDescribeTimeout});
    if (answer.ok()) {
      const v1::Node& live = answer->node();
      if (live.drain() == v1::DRAIN_MODE_ON &&
          live.queued() + live.running() + live.unarchived() == 0)
        return true;
      return absl::FailedPreconditionError(
          absl::StrCat("node ", name, " answers; empty it first with `perch drain ", name, "`"));
    }
    if (!force) {
      return absl::FailedPreconditionError(
          absl::StrCat("node ", name,
                       " does not answer, and may only be restarting; if it is gone for good, "
                       "repeat this with --force, which makes its sessions LOST unless they are in "
                       "the archive"));
    }
    // With a lease it is alive, and may only be cut off from this node.
    PERCH_ASSIGN_OR_RETURN(const etcd::Entry lease, node.etcd.Get(layout::kPresence + peer.id()));
    if (lease.mod_revision() == 0) return false;
    if (SteadyNow() > end) {
      return absl::FailedPreconditionError(absl::StrCat(
          "node ", name, " does not answer this one, but still renews its lease in etcd; stop it"));
    }
    absl::SleepFor(kLeasePoll);
  }
}

absl::Status MarkRemoved(const NodeContext& node, const std::string& id, bool was_drained) {
  const std::string key = layout::kMembers + id;
  const std::string own_key = layout::kMembers + node.self();
  while (true) {
    PERCH_ASSIGN_OR_RETURN(const etcd::Outcome found, node.etcd.Run(Txn().Get(key).Get(own_key)));
    auto member = ValueAs<cluster::v1::Member>(EntryAt(found, 0));
    if (member.id() != id) return NoQuorum("it has no record of that node");
    if (member.has_remove_time()) return Spread(node, EntryAt(found, 0).mod_revision()).status();
    // Or two nodes could remove each other, and leave no heir.
    if (ValueAs<cluster::v1::Member>(EntryAt(found, 1)).has_remove_time())
      return absl::FailedPreconditionError("the node that was asked has been removed itself");
    *member.mutable_remove_time() = ToProto(absl::Now());
    member.set_heir(node.self());
    member.set_was_drained(was_drained);
    PERCH_RETURN_IF_ERROR(node.etcd
                              .Run(Txn()
                                       .IfUnchanged(key, EntryAt(found, 0).mod_revision())
                                       .IfUnchanged(own_key, EntryAt(found, 1).mod_revision())
                                       .Put(key, member.SerializeAsString()))
                              .status());
  }
}

}  // namespace

v1::ListNodesResponse DescribeNodes(const NodeContext& node) {
  std::vector<Peer> peers = node.roster.All();
  std::erase_if(peers, [&](const Peer& peer) {
    return peer.member.is_inherited() && peer.id() != node.self() &&
           absl::Now() - FromProto(peer.member.remove_time()) > absl::Hours(24);
  });
  for (Peer& peer : peers) {
    if (peer.is_removed()) peer.target.channel = nullptr;
  }
  const std::vector<Reply> replies =
      CallEach(TargetsOf(peers), kDescribePath, "", {kDescribeTimeout});
  v1::ListNodesResponse response;
  for (size_t index = 0; index < peers.size(); ++index) {
    *response.add_nodes() = Described(node, peers[index], Parsed<DescribeResponse>(replies[index]));
  }
  return response;
}

absl::StatusOr<v1::Node> DrainNode(const NodeContext& node, const v1::DrainNodeRequest& request) {
  if (request.mode() == v1::DRAIN_MODE_UNSPECIFIED || !v1::DrainMode_IsValid(request.mode())) {
    return absl::InvalidArgumentError("the mode must be ON, OFF or UNTIL_RESTART");
  }
  PERCH_ASSIGN_OR_RETURN(const Peer peer,
                         FindNamed(node, request.node().empty() ? node.self() : request.node()));
  if (peer.is_removed())
    return absl::FailedPreconditionError(peer.target.name + " has been removed");
  DescribeRequest order;
  *order.mutable_drain() = request;
  PERCH_ASSIGN_OR_RETURN(const DescribeResponse answer,
                         CallOne<DescribeResponse>(peer.target, kDescribePath, order, {}));
  return Described(node, peer, answer);
}

absl::StatusOr<v1::Node> RemoveNode(const NodeContext& node, Inheritance& inheritance,
                                    const v1::RemoveNodeRequest& request) {
  if (request.node().empty()) return absl::InvalidArgumentError("the node's name is empty");
  PERCH_ASSIGN_OR_RETURN(const Peer peer, FindNamed(node, request.node()));
  if (peer.id() == node.self()) {
    return absl::FailedPreconditionError(
        "a node cannot remove itself; ask another, which then takes over its keys");
  }
  if (!peer.is_removed()) {
    PERCH_ASSIGN_OR_RETURN(const bool was_drained, CheckRemovable(node, peer, request.force()));
    PERCH_RETURN_IF_ERROR(MarkRemoved(node, peer.id(), was_drained));
    LogWarning("node removed", {{"node", peer.id()}});
  }
  PERCH_RETURN_IF_ERROR(
      WithContext("the node is removed, and taking over its keys goes on", inheritance.TakeAll()));
  return Described(node, node.roster.Find(peer.id()), DescribeResponse());
}

}  // namespace perch
