#pragma once

#include <string>

#include "base/name_locks.h"
#include "base/repeater.h"
#include "supervisor/cluster/claim_record.h"
#include "supervisor/cluster/context.h"

namespace perch {

// The claims and chats' homes that may name this node, and that nothing in its journal needs. The
// journal marks each: with an intent from before it is claimed until its session or chat is stored,
// and as expired once that is deleted. A thread takes them out of etcd, which keeps etcd bounded.
// Every name here is a key of etcd's.
class LooseClaims final : private Database::Follower {
 public:
  // No other thread may use the database meanwhile.
  explicit LooseClaims(const NodeContext& node);

  void Start();
  void Stop() { thread_.Stop(); }

  // Whoever claims or releases a name holds this: a claim's first, then a home's.
  NameLocks& locks() { return locks_; }

  // Marks `name`, and returns the claim to send. That is the earlier one if there is one, since
  // etcd may have it, and otherwise one for `session_id`.
  absl::StatusOr<cluster::v1::Claim> Intend(const std::string& name, const std::string& session_id);
  // For a name that turned out to be another node's, which no late transaction can change.
  void Abandon(const std::string& name);
  // Takes `name` out of etcd, if it is this node's and the journal has nothing under it. A claim
  // must be for `session_id`, unless that is empty. The mark stays, since a late transaction may
  // put the name back.
  absl::Status Release(const std::string& name, const std::string& session_id);
  absl::StatusOr<bool> HasExpired(const std::string& name) const;

 private:
  void Extend(const Batch& batch, Batch& more) override;
  void Written() override {}

  absl::Duration Sweep();
  absl::Status ReleaseOld(const std::string& prefix, absl::Time before);
  absl::Status ReleaseMarked(const std::string& name, const std::string& mark, absl::Time before);

  const NodeContext& node_;
  Database& database_;
  NameLocks locks_;
  Repeater thread_;
};

}  // namespace perch
