#include "supervisor/cluster/locator.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/ids.h"
#include "base/steady_time.h"
#include "base/text.h"
#include "policy/limits.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/cluster/inheritance.h"

namespace perch {
namespace {

using cluster::v1::LocateRequest;

// A guest is only handed from a route to its handler.
constexpr absl::Duration kGuestLife = absl::Seconds(10);

absl::StatusOr<bool> IsFound(const absl::Status& status) {
  if (status.ok() || absl::IsNotFound(status)) return status.ok();
  return status;
}

bool SaysHere(const Reply& reply) {
  const auto response = Parsed<cluster::v1::LocateResponse>(reply);
  return response.ok() && response->is_here();
}

bool CouldBeId(const std::string& prefix) {
  return !prefix.empty() && prefix.size() <= kIdLength &&
         std::ranges::all_of(prefix, absl::ascii_isalnum);
}

}  // namespace

absl::StatusOr<bool> Locator::IsHere(const LocateRequest& request) const {
  const Services& services = node_.services;
  const std::string& tenant = request.tenant();
  switch (request.name_case()) {
    case LocateRequest::kRef:
      return IsFound(services.artifacts.Find(tenant, request.ref()).status());
    case LocateRequest::kSessionId: {
      const absl::Status found = services.journal.Find(tenant, request.session_id()).status();
      // The handler will say that several match.
      return absl::IsInvalidArgument(found) ? true : IsFound(found);
    }
    case LocateRequest::kKey:
      return IsFound(
          services.database->Get(layout::Name(layout::kKeys, tenant, request.key())).status());
    case LocateRequest::kChat:
      return IsFound(
          services.database->Get(layout::Name(layout::kChats, tenant, request.chat())).status());
    default:
      return absl::UnimplementedError("this release cannot locate that");
  }
}

absl::StatusOr<std::optional<Peer>> Locator::AskAll(const LocateRequest& request,
                                                    const std::string& what) {
  const std::vector<Peer> peers = node_.roster.Active();
  const std::vector<Reply> replies =
      CallEach(TargetsOf(peers), kLocatePath, request.SerializeAsString(), {kQuickCall}, SaysHere);
  std::vector<std::string> silent;
  for (size_t index = 0; index < peers.size(); ++index) {
    if (SaysHere(replies[index])) return peers[index];
    if (!replies[index].ok()) silent.push_back(peers[index].member.name());
  }
  if (silent.empty()) return std::nullopt;
  return Unreachable(absl::StrCat("no node that answers has the ", what,
                                  ", and these do not: ", absl::StrJoin(silent, ", ")));
}

absl::StatusOr<Whereabouts> Locator::ReadClaim(const std::string& tenant,
                                               const v1::GetSessionRequest& name) {
  const std::string first =
      layout::Name(layout::kSessions, tenant, absl::AsciiStrToLower(name.id()));
  PERCH_ASSIGN_OR_RETURN(
      const etcd::Outcome outcome,
      Read(name.has_key() ? Txn().Get(layout::Name(layout::kClaims, tenant, name.key()))
                          : Txn().List(first, EndOfPrefix(first), 2)));
  if (EntryAt(outcome, 0).mod_revision() == 0) return Whereabouts{Self()};
  const auto claim = ValueAs<cluster::v1::Claim>(EntryAt(outcome, 0));
  if (const auto& all = outcome.results(0).range().entries(); all.size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("several ids start with \"", name.id(), "\", such as ", claim.session_id(),
                     " and ", ValueAs<cluster::v1::Claim>(all[1]).session_id()));
  }
  return Whereabouts{node_.roster.Find(claim.node()),
                     {{{tenant, name.has_key() ? name.key() : claim.key()}, claim}}};
}

absl::StatusOr<etcd::Outcome> Locator::Read(const Txn& transaction) {
  // An etcd that has lost the cluster would deny everything.
  if (const absl::Status health = node_.mirror.health(); absl::IsFailedPrecondition(health))
    return NoQuorum(health.message());
  return node_.etcd.Run(transaction);
}

absl::StatusOr<Whereabouts> Locator::FindSession(const std::string& tenant,
                                                 const v1::GetSessionRequest& name) {
  if (name.has_key() ? name.key().size() > kMaxNameBytes : !CouldBeId(name.id()))
    return Whereabouts{Self()};
  LocateRequest request;
  request.set_tenant(tenant);
  name.has_key() ? request.set_key(name.key()) : request.set_session_id(name.id());
  PERCH_ASSIGN_OR_RETURN(const bool is_here, IsHere(request));
  // A prefix may match on other nodes too.
  if (is_here && (name.has_key() || name.id().size() == kIdLength)) return Whereabouts{Self()};

  const bool had_quorum = node_.etcd.health().ok();
  if (had_quorum) {
    absl::StatusOr<Whereabouts> claimed = ReadClaim(tenant, name);
    if (!absl::IsUnavailable(claimed.status())) return claimed;
  }
  const absl::StatusOr<std::optional<Peer>> found = AskAll(request, "session");
  if (found.ok()) return Whereabouts{found->value_or(Self())};
  if (had_quorum) return found.status();
  absl::StatusOr<Whereabouts> claimed = ReadClaim(tenant, name);
  return absl::IsUnavailable(claimed.status()) ? found.status() : std::move(claimed);
}

absl::StatusOr<std::optional<Peer>> Locator::FindChat(const KeyName& chat) {
  if (chat.key.empty() || chat.key.size() > kMaxNameBytes) return std::nullopt;
  LocateRequest request;
  request.set_tenant(chat.tenant);
  request.set_chat(chat.key);
  PERCH_ASSIGN_OR_RETURN(const bool is_here, IsHere(request));
  if (is_here) return Self();
  const absl::StatusOr<etcd::Outcome> found = Read(Txn().Get(chat.Under(layout::kHomes)));
  if (!found.ok()) return AskAll(request, "chat");
  if (EntryAt(*found, 0).mod_revision() == 0) return std::nullopt;
  Peer owner = node_.roster.Find(NodeOfHome(EntryAt(*found, 0)));
  if (owner.is_removed()) return std::nullopt;
  return owner;
}

absl::StatusOr<std::optional<Peer>> Locator::FindArtifact(const std::string& tenant,
                                                          const std::string& ref) {
  LocateRequest request;
  request.set_tenant(tenant);
  request.set_ref(ref);
  // A malformed ref, too, is the handler's to report.
  if (IsHere(request).value_or(true)) return Self();
  return AskAll(request, "artifact");
}

absl::StatusOr<v1::Session> Locator::StandIn(const Whereabouts& where, const absl::Status& why) {
  if (!where.claim) return why;
  const auto& [key, claim] = *where.claim;
  const auto archived = FindArchived(node_, key.tenant, claim.session_id());
  if (archived.ok() && archived->has_value()) return **archived;
  // LOST is for good, so only an heir's stored record says it.
  return UnreachableSession(key, claim, where.owner.member.name());
}

void Locator::Host(const v1::Session& session) {
  const std::lock_guard lock(mutex_);
  const absl::Time now = SteadyNow();
  std::erase_if(guests_, [now](const auto& guest) { return guest.second.second < now; });
  guests_[session.id()] = {session, now + kGuestLife};
}

absl::StatusOr<v1::Session> Locator::Fetch(const std::string& tenant,
                                           const v1::GetSessionRequest& name,
                                           const CallOptions& options) {
  PERCH_ASSIGN_OR_RETURN(const Whereabouts where, FindSession(tenant, name));
  const absl::Status removed = Unreachable("its node was removed");
  if (where.owner.is_removed() && !where.owner.member.was_drained()) return StandIn(where, removed);
  v1::GetSessionRequest request = name;
  request.set_tenant(tenant);
  auto response = CallOne<v1::GetSessionResponse>(
      where.owner.target, "/perch.v1.SessionService/GetSession", request, options);
  if (where.owner.is_removed() && !(response.ok() && IsFinal(response->session())))
    return StandIn(where, removed);
  if (IsUnreachable(response.status())) return StandIn(where, response.status());
  PERCH_RETURN_IF_ERROR(response.status());
  return std::move(*response->mutable_session());
}

std::optional<v1::Session> Locator::FindGuest(const std::string& tenant, const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = guests_.find(id);
  if (found == guests_.end()) return std::nullopt;
  const auto& [session, until] = found->second;
  if (session.tenant() != tenant || until < SteadyNow()) return std::nullopt;
  return session;
}

}  // namespace perch
