#include "supervisor/cluster/shared_changes.h"

#include "base/ids.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/cluster/layout.h"

namespace perch {
namespace {

// Each round that fails is another node's success.
constexpr int kMaxChangeRounds = 50;
constexpr absl::Duration kSpreadTimeout = absl::Seconds(1);

// Returns the revision that has the change, or 0 if another came after `version`.
absl::StatusOr<int64_t> WriteChange(const NodeContext& node, int64_t version, const Batch& batch) {
  // Tells a repeat of a transaction that was applied from one that lost.
  const std::string own = layout::kLastChanges + node.self();
  const std::string nonce = RandomId();
  Txn transaction;
  transaction.IfUnchanged(layout::kVersion, version).Put(layout::kVersion, "").Put(own, nonce);
  transaction.ElseGet(own);
  for (const Batch::Change& change : batch.changes) {
    const std::string key = layout::kJournal + change.key;
    change.value ? transaction.Put(key, *change.value) : transaction.Delete(key);
  }
  PERCH_ASSIGN_OR_RETURN(const etcd::Outcome outcome, node.etcd.Run(transaction));
  if (outcome.held()) return outcome.header().revision();
  return EntryAt(outcome, 0).value() == nonce ? EntryAt(outcome, 0).mod_revision() : 0;
}

}  // namespace

absl::StatusOr<Unaware> Spread(const NodeContext& node, int64_t revision) {
  PERCH_RETURN_IF_ERROR(node.mirror.AwaitRevision(revision));
  std::vector<Peer> others = node.roster.All();
  std::erase_if(others, [&](const Peer& peer) {
    return peer.id() == node.self() || (peer.is_removed() && !peer.presence);
  });
  // Without a lease it cannot hear etcd either, so it is not worth waiting for.
  for (Peer& peer : others) {
    if (!peer.presence) peer.target.channel = nullptr;
  }
  cluster::v1::CatchUpRequest request;
  request.set_revision(revision);
  const std::vector<Reply> replies = CallEach(
      TargetsOf(others), kCatchUpPath, request.SerializeAsString(), {.timeout = kSpreadTimeout});
  Unaware unaware;
  for (size_t index = 0; index < others.size(); ++index) {
    if (!replies[index].ok()) unaware.push_back(others[index].member.name());
  }
  return unaware;
}

absl::StatusOr<Unaware> ChangeInCluster(const NodeContext& node, const SharedChange& change) {
  for (int round = 0; round < kMaxChangeRounds; ++round) {
    PERCH_ASSIGN_OR_RETURN(const etcd::Entry version, node.etcd.Get(layout::kVersion));
    PERCH_RETURN_IF_ERROR(node.mirror.AwaitRevision(std::max<int64_t>(version.mod_revision(), 1)));
    bool has_lost = false;
    Unaware unaware;
    const absl::Status status = change([&](const Batch& batch) -> absl::Status {
      PERCH_ASSIGN_OR_RETURN(const int64_t revision,
                             WriteChange(node, version.mod_revision(), batch));
      has_lost = revision == 0;
      if (has_lost) return absl::AbortedError("another change came first");
      PERCH_ASSIGN_OR_RETURN(unaware, Spread(node, revision));
      return absl::OkStatus();
    });
    if (has_lost) continue;
    PERCH_RETURN_IF_ERROR(status);
    return unaware;
  }
  return NoQuorum("other changes kept coming first");
}

}  // namespace perch
