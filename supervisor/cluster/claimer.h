#pragma once

#include <functional>

#include "supervisor/cluster/loose_claims.h"
#include "supervisor/cluster/presence.h"
#include "supervisor/sessions/cluster_link.h"

namespace perch {

// Gives keys and chats to this node. A node launches only under a claim that names it, and a claim
// passes to another node only with a record that can never launch. So no key launches twice,
// whatever becomes of leases, clocks and connections. Every call blocks, and is safe from any
// thread.
class Claimer {
 public:
  Claimer(const NodeContext& node, Presence& presence, LooseClaims& loose)
      : node_(node), presence_(presence), loose_(loose) {}

  // MovedTo if another node has the key or the chat, and Declined if this one cannot take it.
  absl::StatusOr<v1::StartSessionResponse> Start(const v1::StartSessionRequest& request,
                                                 Submission submission, const Wishes& wishes);

  // Runs `work`, which may open the chat here, unless the chat has MovedTo another node.
  absl::Status WithChatHere(const KeyName& chat, const std::function<void()>& work);

 private:
  // What this node has last seen of the keys that a claim must compare.
  struct Seen {
    etcd::Entry claim;
    etcd::Entry home;
    int64_t member = 0;
  };

  absl::StatusOr<v1::StartSessionResponse> StartHere(const v1::StartSessionRequest& request,
                                                     Submission submission);
  // Returns the session's id, or nothing if the key's session has just been recorded as lost.
  absl::StatusOr<std::optional<std::string>> Claim(const KeyName& key,
                                                   const std::string& session_id,
                                                   const std::string& home);
  // The answer for a request that this node will not claim, unless the key has a session.
  absl::Status OwnerOr(const KeyName& key, absl::Status refusal);
  absl::Status CheckMember(const etcd::Entry& member) const;
  void TakeHome(const std::string& home, const etcd::Entry& seen, Txn& transaction) const;
  absl::Status CheckHomeIsFree(const etcd::Entry& home) const;
  absl::Status RecordForgotten(const KeyName& key, const cluster::v1::Claim& claim);

  const NodeContext& node_;
  Presence& presence_;
  LooseClaims& loose_;
};

}  // namespace perch
