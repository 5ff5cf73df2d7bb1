// A claim's two keys in etcd, a chat's home, and what can be said of a session from its claim
// alone.
#pragma once

#include <optional>
#include <string>

#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "perch/cluster/v1/cluster.pb.h"
#include "perch/v1/session.pb.h"
#include "supervisor/cluster/layout.h"
#include "supervisor/cluster/transaction.h"

namespace perch {

// Each takes two steps, and etcd allows 128 by default.
inline constexpr size_t kClaimsPerTransaction = 50;

// A tenant's key, or its chat.
struct KeyName {
  // From "TENANT/KEY".
  static KeyName Parse(absl::string_view text) {
    const size_t slash = std::min(text.find('/'), text.size());
    return {std::string(text.substr(0, slash)),
            std::string(text.substr(std::min(slash + 1, text.size())))};
  }
  std::string Under(absl::string_view prefix) const { return layout::Name(prefix, tenant, key); }

  std::string tenant;
  std::string key;
};

inline void PutClaim(const KeyName& name, cluster::v1::Claim claim, Txn& transaction) {
  claim.clear_key();
  transaction.Put(name.Under(layout::kClaims), claim.SerializeAsString());
  claim.set_key(name.key);
  transaction.Put(layout::Name(layout::kSessions, name.tenant, claim.session_id()),
                  claim.SerializeAsString());
}

inline std::string ChatHomeOn(const std::string& node, std::optional<absl::Time> time) {
  cluster::v1::ChatHome home;
  home.set_node(node);
  if (time) *home.mutable_time() = ToProto(*time);
  return home.SerializeAsString();
}

inline std::string NodeOfHome(const etcd::Entry& home) {
  return ValueAs<cluster::v1::ChatHome>(home).node();
}

inline v1::Session UnreachableSession(const KeyName& name, const cluster::v1::Claim& claim,
                                      const std::string& node_name) {
  v1::Session session;
  session.set_id(claim.session_id());
  session.set_tenant(name.tenant);
  session.set_key(name.key);
  session.set_node(node_name);
  session.set_state(v1::SESSION_STATE_UNREACHABLE);
  *session.mutable_create_time() = claim.time();
  return session;
}

inline v1::Session AsLost(v1::Session session, const std::string& detail,
                          const google::protobuf::Timestamp& time) {
  session.set_state(v1::SESSION_STATE_LOST);
  session.set_exit_reason(v1::EXIT_REASON_NODE_LOST);
  session.set_exit_detail(detail);
  session.set_launched(true);
  *session.mutable_end_time() = time;
  return session;
}

}  // namespace perch
