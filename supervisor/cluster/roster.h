#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "perch/cluster/v1/cluster.pb.h"
#include "supervisor/cluster/channel.h"

namespace perch {

inline constexpr char kLocatePath[] = "/perch.cluster.v1.PeerService/Locate";
inline constexpr char kCatchUpPath[] = "/perch.cluster.v1.PeerService/CatchUp";
inline constexpr char kClearQuotesPath[] = "/perch.cluster.v1.PeerService/ClearQuotes";
inline constexpr char kDescribePath[] = "/perch.cluster.v1.PeerService/Describe";
// For a call that its node answers from memory or with a few reads.
inline constexpr absl::Duration kQuickCall = absl::Seconds(4);

// One node, as this one last heard of it.
struct Peer {
  const std::string& id() const { return member.id(); }
  bool is_removed() const { return member.has_remove_time(); }

  cluster::v1::Member member;
  // When its member record was last written. 0 if this node has not read that in etcd.
  int64_t revision = 0;
  // What it last said of itself. Absent once its lease has run out.
  std::optional<v1::Node> presence;
  Target target;
};

// The cluster's nodes, this one included, and a channel to each. Safe to call from any thread.
class Roster {
 public:
  Roster(std::string self, Dialer dialer) : self_(std::move(self)), dialer_(std::move(dialer)) {}

  const std::string& self() const { return self_; }
  // Calls to this node go through `channel`.
  void SetOwnChannel(std::shared_ptr<grpc::Channel> channel);

  void SetMember(const cluster::v1::Member& member, int64_t revision);
  // `life` differs with each lease, and so with each start of that node.
  void SetPresence(const std::string& id, std::optional<v1::Node> presence, int64_t life);

  // An unknown id gives a node that cannot be reached.
  Peer Find(const std::string& id) const;
  // By name, and then the oldest first.
  std::vector<Peer> All() const;
  // Those that are not removed.
  std::vector<Peer> Active() const;
  bool is_self_removed() const;
  // The node that takes over what a removed one had. It is not removed itself.
  std::string HeirOf(const std::string& id) const;

 private:
  void Connect(Peer& peer) const;

  const std::string self_;
  const Dialer dialer_;
  mutable std::mutex mutex_;
  std::shared_ptr<grpc::Channel> own_channel_;
  std::map<std::string, Peer> peers_;
  std::map<std::string, int64_t> lives_;
};

std::vector<Target> TargetsOf(const std::vector<Peer>& peers);

}  // namespace perch
