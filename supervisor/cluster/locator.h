#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "supervisor/cluster/claim_record.h"
#include "supervisor/cluster/context.h"

namespace perch {

// Where a session is.
struct Whereabouts {
  Peer owner;
  // From its claim. Absent if the owner was found without etcd, or no node has the session.
  std::optional<std::pair<KeyName, cluster::v1::Claim>> claim;
};

// Finds the node that has something: in this node's journal, then in etcd, and without etcd by
// asking every node. What no node has is given to this one, whose handlers then say so. Every call
// blocks, except where it says otherwise, and is safe from any thread.
class Locator {
 public:
  explicit Locator(const NodeContext& node) : node_(node) {}

  // Whether this node's journal has it.
  absl::StatusOr<bool> IsHere(const cluster::v1::LocateRequest& request) const;

  // By id, a prefix of one, or key.
  absl::StatusOr<Whereabouts> FindSession(const std::string& tenant,
                                          const v1::GetSessionRequest& name);
  // Nothing if the chat is not open.
  absl::StatusOr<std::optional<Peer>> FindChat(const KeyName& chat);
  // Nothing if every node denies having it. Unreachable if one that did not answer might.
  absl::StatusOr<std::optional<Peer>> FindArtifact(const std::string& tenant,
                                                   const std::string& ref);

  // What stands for a session whose owner does not answer or is removed: its record in the archive,
  // or one that says UNREACHABLE.
  absl::StatusOr<v1::Session> StandIn(const Whereabouts& where, const absl::Status& why);
  // As any caller would get it.
  absl::StatusOr<v1::Session> Fetch(const std::string& tenant, const v1::GetSessionRequest& name,
                                    const CallOptions& options);
  // These two let this node's handlers find a stand-in for a moment. They do not block.
  void Host(const v1::Session& session);
  std::optional<v1::Session> FindGuest(const std::string& tenant, const std::string& id);

 private:
  absl::StatusOr<std::optional<Peer>> AskAll(const cluster::v1::LocateRequest& request,
                                             const std::string& what);
  absl::StatusOr<Whereabouts> ReadClaim(const std::string& tenant,
                                        const v1::GetSessionRequest& name);
  absl::StatusOr<etcd::Outcome> Read(const Txn& transaction);
  Peer Self() const { return node_.roster.Find(node_.self()); }

  const NodeContext& node_;
  std::mutex mutex_;
  // By id, with the time when each may go.
  std::map<std::string, std::pair<v1::Session, absl::Time>> guests_;
};

}  // namespace perch
