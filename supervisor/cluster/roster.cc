#include "supervisor/cluster/roster.h"

#include <algorithm>

#include "base/proto_time.h"

namespace perch {

void Roster::Connect(Peer& peer) const {
  peer.target = {peer.id() == self_ ? own_channel_ : dialer_.Dial(peer.member.address(), true),
                 "node " + peer.member.name(),
                 {{kNodeKey, peer.id()}}};
}

void Roster::SetOwnChannel(std::shared_ptr<grpc::Channel> channel) {
  const std::lock_guard lock(mutex_);
  own_channel_ = std::move(channel);
  if (const auto own = peers_.find(self_); own != peers_.end()) Connect(own->second);
}

void Roster::SetMember(const cluster::v1::Member& member, int64_t revision) {
  const std::lock_guard lock(mutex_);
  Peer& peer = peers_[member.id()];
  const bool has_moved =
      member.address() != peer.member.address() || member.name() != peer.member.name();
  peer.member = member;
  peer.revision = revision;
  if (has_moved) Connect(peer);
  if (member.is_inherited() && member.id() != self_) peer.target.channel = nullptr;
}

void Roster::SetPresence(const std::string& id, std::optional<v1::Node> presence, int64_t life) {
  const std::lock_guard lock(mutex_);
  const auto found = peers_.find(id);
  if (found == peers_.end()) return;
  Peer& peer = found->second;
  peer.presence = std::move(presence);
  // The old channel may be waiting out a failure, or have an old address for the name.
  if (peer.presence && std::exchange(lives_[id], life) != life) Connect(peer);
}

Peer Roster::Find(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = peers_.find(id); found != peers_.end()) return found->second;
  Peer stranger{.target = {.name = "node " + id}};
  stranger.member.set_id(id);
  stranger.member.set_name(id);
  return stranger;
}

std::vector<Peer> Roster::All() const {
  std::vector<Peer> all;
  const std::lock_guard lock(mutex_);
  all.reserve(peers_.size());
  for (const auto& [id, peer] : peers_) all.push_back(peer);
  std::ranges::stable_sort(all, {}, [](const Peer& peer) {
    return std::pair(peer.member.name(), FromProto(peer.member.join_time()));
  });
  return all;
}

std::vector<Peer> Roster::Active() const {
  std::vector<Peer> active = All();
  std::erase_if(active, [](const Peer& peer) { return peer.is_removed(); });
  return active;
}

bool Roster::is_self_removed() const {
  const std::lock_guard lock(mutex_);
  const auto own = peers_.find(self_);
  return own != peers_.end() && own->second.is_removed();
}

std::string Roster::HeirOf(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  std::string heir = id;
  // A removed node removes no other, so the chain has an end. The bound is for damaged records.
  for (size_t step = 0; step < peers_.size(); ++step) {
    const auto found = peers_.find(heir);
    if (found == peers_.end() || !found->second.is_removed()) break;
    heir = found->second.member.heir();
  }
  return heir;
}

std::vector<Target> TargetsOf(const std::vector<Peer>& peers) {
  std::vector<Target> targets;
  targets.reserve(peers.size());
  for (const Peer& peer : peers) targets.push_back(peer.target);
  return targets;
}

}  // namespace perch
