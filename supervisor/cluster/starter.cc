#include "supervisor/cluster/starter.h"

#include "base/ids.h"
#include "base/steady_time.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/sessions/cluster_link.h"
#include "supervisor/sessions/request.h"

namespace perch {
namespace {

using Started = absl::StatusOr<v1::StartSessionResponse>;

constexpr char kStartPath[] = "/perch.v1.SessionService/StartSession";
// Of each kind: to nodes that look free, and then to any.
constexpr size_t kMaxOffers = 3;
// To the chat's node, on to the key's, and on to that one's heir.
constexpr int kMaxMoves = 4;
// About as long as a node's report of its load can lag.
constexpr absl::Duration kReportLag = absl::Milliseconds(1500);
constexpr absl::Duration kDoubt = absl::Seconds(5);

// Another node may do better.
bool IsWorthAnother(const absl::Status& status) {
  return IsDeclined(status) || IsUnreachable(status) || ReasonOf(status) == "no-quorum";
}

}  // namespace

std::vector<NodeCandidate> Starter::Candidates() {
  std::vector<NodeCandidate> candidates;
  const v1::Node own = presence_.Glance();
  const std::vector<Peer> peers = node_.roster.Active();
  const absl::Time now = SteadyNow();
  const std::lock_guard lock(mutex_);
  for (const Peer& peer : peers) {
    Lately& lately = lately_[peer.id()];
    while (!lately.sent.empty() && now - lately.sent.front() > kReportLag) lately.sent.pop_front();
    const bool is_self = peer.id() == node_.self();
    NodeCandidate& candidate = candidates.emplace_back();
    v1::Node& node = candidate.node = is_self ? own : peer.presence.value_or(v1::Node());
    node.set_id(peer.id());
    node.set_is_self(is_self);
    (*node.mutable_labels())[kNodeLabel] = peer.member.name();
    if (is_self) continue;
    candidate.lately_sent = lately.sent.size();
    candidate.is_doubtful = !peer.presence || now - lately.failed < kDoubt;
  }
  return candidates;
}

Started Starter::OfferTo(const std::string& id, const Offer& offer, bool only_if_free) {
  CallOptions options = offer.options;
  if (only_if_free) options.headers.emplace_back(kOnlyIfFreeKey, "true");
  const bool is_other = id != node_.self();
  if (is_other) {
    const std::lock_guard lock(mutex_);
    lately_[id].sent.push_back(SteadyNow());
  }
  Started answer = CallOne<v1::StartSessionResponse>(node_.roster.Find(id).target, kStartPath,
                                                     offer.request, options);
  if (is_other && (!answer.ok() || !answer->created())) {
    const std::lock_guard lock(mutex_);
    Lately& lately = lately_[id];
    if (!lately.sent.empty()) lately.sent.pop_back();
    if (absl::IsUnavailable(answer.status()) && !IsMoved(answer.status()))
      lately.failed = SteadyNow();
  }
  return answer;
}

Started Starter::Follow(Started answer, const Offer& offer) {
  for (int move = 0; IsMoved(answer.status()); ++move) {
    const Peer owner = node_.roster.Find(std::string(answer.status().message()));
    if (owner.is_removed() || move == kMaxMoves) {
      return Unreachable(absl::StrCat("the key or the chat is passing from ", owner.target.name,
                                      " to another; try again"));
    }
    answer = OfferTo(owner.id(), offer, false);
    if (IsUnreachable(answer.status()))
      return WithContext("the key or the chat has a node", answer.status());
  }
  return answer;
}

absl::Status Starter::OwnerOr(const Offer& offer, absl::Status refusal) {
  v1::GetSessionRequest name;
  name.set_key(offer.request.key());
  PERCH_ASSIGN_OR_RETURN(const Whereabouts where, locator_.FindSession(offer.tenant, name));
  const bool has_node = where.claim || where.owner.id() != node_.self();
  return has_node ? MovedTo(where.owner.id()) : std::move(refusal);
}

Started Starter::Place(const Offer& offer) {
  const v1::SessionSpec& spec = offer.request.spec();
  PERCH_ASSIGN_OR_RETURN(const auto bound,
                         node_.services.journal.FindKey(offer.tenant, offer.request.key()));
  if (bound) return MovedTo(node_.self());
  PERCH_ASSIGN_OR_RETURN(const std::optional<Peer> home,
                         locator_.FindChat({offer.tenant, spec.chat()}));
  if (home) {
    Started answer = OfferTo(home->id(), offer, false);
    if (!IsUnreachable(answer.status())) return answer;
    return OwnerOr(offer, WithContext("the chat has a node", answer.status()));
  }
  const auto ranked = RankNodes(spec, node_.services.config(), Candidates());
  if (!ranked.ok()) return OwnerOr(offer, ranked.status());

  absl::Status failure;
  std::set<std::string> failed;
  for (const bool only_if_free : {true, false}) {
    size_t offers = 0;
    for (const NodeCandidate& candidate : *ranked) {
      const bool looks_free = candidate.may_be_free() && !candidate.is_doubtful &&
                              candidate.node.state() == v1::NODE_STATE_READY;
      if (only_if_free && (!looks_free || ranked->size() == 1)) continue;
      if (failed.contains(candidate.node.id()) || offers++ == kMaxOffers) continue;
      Started answer = OfferTo(candidate.node.id(), offer, only_if_free);
      if (!IsWorthAnother(answer.status())) return answer;
      if (only_if_free && IsDeclined(answer.status())) continue;
      // Without a quorum here either, the others would only take as long to say the same.
      if (ReasonOf(answer.status()) == "no-quorum" && !failure.ok() && !node_.etcd.health().ok())
        return OwnerOr(offer, answer.status());
      failed.insert(candidate.node.id());
      // An error after which the key may be claimed outranks a refusal.
      if (failure.ok() || (IsDeclined(failure) && !IsDeclined(answer.status())))
        failure = answer.status();
    }
  }
  return IsDeclined(failure) ? failure : OwnerOr(offer, failure);
}

Started Starter::Start(FrontCall& call, v1::StartSessionRequest request) {
  PERCH_RETURN_IF_ERROR(ValidateRequest(request));
  Offer offer{std::move(request), call.Options(), call.caller().tenant};
  const bool is_keyless = offer.request.key().empty();
  // Then it, too, can be offered twice.
  if (is_keyless) {
    offer.request.set_key(RandomId());
    offer.options.headers.emplace_back(kSessionIdKey, offer.request.key());
  }
  Started answer = Follow(Place(offer), offer);
  // That reason is for nodes alone.
  if (IsDeclined(answer.status()))
    return absl::Status(answer.status().code(), answer.status().message());
  PERCH_ASSIGN_OR_RETURN(v1::StartSessionResponse response, std::move(answer));
  if (is_keyless) response.set_created(true);
  return response;
}

}  // namespace perch
