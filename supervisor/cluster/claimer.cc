#include "supervisor/cluster/claimer.h"

#include "base/crash_point.h"
#include "base/ids.h"
#include "base/on_loop.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/cluster/inheritance.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

// Each round that fails has seen another's change to the same key, which is rare even once.
constexpr int kMaxRounds = 8;

absl::Status Contended() { return NoQuorum("the key keeps changing"); }

// In place of the draft of a request that has no claim, and so may only be given a stored session.
absl::Status JustChanged() { return Unreachable("the key's session has just changed; try again"); }

// No write to the journal fails with one of these, so the session is certainly not on disk.
bool IsRefusal(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status) ||
         absl::IsNotFound(status) || absl::IsPermissionDenied(status);
}

}  // namespace

absl::StatusOr<v1::StartSessionResponse> Claimer::StartHere(const v1::StartSessionRequest& request,
                                                            Submission submission) {
  return OnLoop(node_.services.loop,
                [&] { return node_.manager.Start(request, std::move(submission)); });
}

absl::StatusOr<v1::StartSessionResponse> Claimer::Start(const v1::StartSessionRequest& request,
                                                        Submission submission,
                                                        const Wishes& wishes) {
  if (request.key().empty()) return absl::InvalidArgumentError("between nodes, a key is required");
  if (node_.roster.is_self_removed()) return Unreachable("the node has been removed");
  const KeyName key{submission.tenant, request.key()};
  const KeyName chat{submission.tenant, request.spec().chat()};
  const NameLocks::Held key_lock(loose_.locks(), key.Under(layout::kClaims));
  PERCH_ASSIGN_OR_RETURN(const auto bound, node_.services.journal.FindKey(key.tenant, key.key));
  if (bound) {
    PERCH_ASSIGN_OR_RETURN(const auto record, node_.services.journal.Load(bound->session_id()));
    // No session begins, and so no etcd is needed.
    if (!MayResubmit(record.session())) {
      submission.draft = JustChanged();
      return StartHere(request, std::move(submission));
    }
  }
  const absl::StatusOr<std::shared_ptr<void>> place = presence_.TakePlace(wishes.only_if_free);
  if (bound && !place.ok()) submission.draft = place.status();
  if (bound && !submission.draft.ok()) return StartHere(request, std::move(submission));
  if (!place.ok()) return wishes.only_if_free ? place.status() : OwnerOr(key, place.status());
  if (!submission.draft.ok()) return OwnerOr(key, submission.draft.status());
  const absl::Status accepts = OnLoop(node_.services.loop, [&] {
    absl::Status status = node_.manager.CheckAccepting(submission.draft->session());
    return status.ok() ? node_.services.CheckQuota(key.tenant, 1) : status;
  });
  if (!accepts.ok() && !bound) return OwnerOr(key, Declined(accepts));

  std::optional<NameLocks::Held> chat_lock;
  std::string home;
  if (!chat.key.empty()) {
    chat_lock.emplace(loose_.locks(), chat.Under(layout::kHomes));
    PERCH_ASSIGN_OR_RETURN(const auto open, node_.services.journal.FindChat(chat.tenant, chat.key));
    if (!open) home = chat.Under(layout::kHomes);
  }
  const std::string id = bound                       ? bound->session_id()
                         : wishes.session_id.empty() ? RandomId()
                                                     : wishes.session_id;
  const auto claimed = Claim(key, id, home);
  if (bound && IsMoved(claimed.status())) {
    return absl::FailedPreconditionError(
        "the key's session cannot be submitted again, since another node now has its key or its "
        "chat; use a new key");
  }
  PERCH_ASSIGN_OR_RETURN(submission.claimed_id, claimed);
  if (!submission.claimed_id) submission.draft = JustChanged();
  absl::StatusOr<v1::StartSessionResponse> started = StartHere(request, std::move(submission));
  if (!bound && IsRefusal(started.status())) {
    // Or a corrected request would be tied to this node. If this fails, the sweep does it later.
    loose_.Release(key.Under(layout::kClaims), **claimed).IgnoreError();
    if (!home.empty()) loose_.Release(home, "").IgnoreError();
  }
  return started;
}

absl::Status Claimer::OwnerOr(const KeyName& key, absl::Status refusal) {
  PERCH_ASSIGN_OR_RETURN(const etcd::Entry entry, node_.etcd.Get(key.Under(layout::kClaims)));
  if (entry.mod_revision() == 0) return refusal;
  const std::string owner = ValueAs<cluster::v1::Claim>(entry).node();
  return owner == node_.self() ? std::move(refusal) : MovedTo(owner);
}

absl::Status Claimer::CheckMember(const etcd::Entry& member) const {
  if (member.mod_revision() == 0) return NoQuorum("it has no record of this node");
  if (!ValueAs<cluster::v1::Member>(member).has_remove_time()) return absl::OkStatus();
  return Unreachable("the node has been removed");
}

void Claimer::TakeHome(const std::string& home, const etcd::Entry& seen, Txn& transaction) const {
  transaction.IfUnchanged(home, seen.mod_revision()).ElseGet(home);
  transaction.Put(home, ChatHomeOn(node_.self(), absl::Now()));
}

absl::Status Claimer::CheckHomeIsFree(const etcd::Entry& home) const {
  const std::string owner = NodeOfHome(home);
  const bool is_free =
      home.mod_revision() == 0 || owner == node_.self() || node_.roster.Find(owner).is_removed();
  return is_free ? absl::OkStatus() : MovedTo(owner);
}

absl::StatusOr<std::optional<std::string>> Claimer::Claim(const KeyName& key,
                                                          const std::string& session_id,
                                                          const std::string& home) {
  PERCH_RETURN_IF_ERROR(node_.mirror.AwaitRevision(1, absl::Seconds(2)));
  const std::string name = key.Under(layout::kClaims);
  const std::string member = layout::kMembers + node_.self();
  PERCH_ASSIGN_OR_RETURN(const cluster::v1::Claim claim, loose_.Intend(name, session_id));
  if (!home.empty()) PERCH_RETURN_IF_ERROR(loose_.Intend(home, "").status());
  CrashPoint("cluster.before_claim", claim.session_id());

  const Peer own = node_.roster.Find(node_.self());
  // No key has a negative revision, so the first round then only reads.
  Seen seen{.member = own.is_removed() || own.revision == 0 ? -1 : own.revision};
  for (int round = 0; round < kMaxRounds; ++round) {
    Txn transaction;
    transaction.IfUnchanged(name, seen.claim.mod_revision()).IfUnchanged(member, seen.member);
    transaction.Get(layout::kVersion).ElseGet(name).ElseGet(member);
    PutClaim(key, claim, transaction);
    const std::string replaced = ValueAs<cluster::v1::Claim>(seen.claim).session_id();
    if (!replaced.empty() && replaced != claim.session_id())
      transaction.Delete(layout::Name(layout::kSessions, key.tenant, replaced));
    if (!home.empty()) TakeHome(home, seen.home, transaction);
    PERCH_ASSIGN_OR_RETURN(const etcd::Outcome outcome, node_.etcd.Run(transaction));
    if (outcome.held()) {
      CrashPoint("cluster.after_claim", claim.session_id());
      // So the session is assigned in view of every halt that came before its claim.
      PERCH_RETURN_IF_ERROR(node_.mirror.AwaitRevision(EntryAt(outcome, 0).mod_revision()));
      return claim.session_id();
    }

    PERCH_RETURN_IF_ERROR(CheckMember(EntryAt(outcome, 1)));
    seen = {EntryAt(outcome, 0), EntryAt(outcome, 2), EntryAt(outcome, 1).mod_revision()};
    const auto found = ValueAs<cluster::v1::Claim>(seen.claim);
    if (seen.claim.mod_revision() != 0 && found.node() != node_.self()) {
      loose_.Abandon(name);
      return MovedTo(found.node());
    }
    // Our own is put again, which makes any release that is still on its way fail.
    PERCH_ASSIGN_OR_RETURN(const bool has_expired, loose_.HasExpired(name));
    if (seen.claim.mod_revision() != 0 && found.session_id() != claim.session_id() &&
        !has_expired) {
      PERCH_RETURN_IF_ERROR(RecordForgotten(key, found));
      return std::nullopt;
    }
    absl::Status is_free = CheckHomeIsFree(seen.home);
    if (is_free.ok()) continue;
    // The chat's node must be able to claim the key.
    if (seen.claim.mod_revision() != 0)
      PERCH_RETURN_IF_ERROR(loose_.Release(name, found.session_id()));
    return is_free;
  }
  return Contended();
}

absl::Status Claimer::RecordForgotten(const KeyName& key, const cluster::v1::Claim& claim) {
  LogWarning("a claim has no session", {{"id", claim.session_id()}});
  store::v1::SessionRecord record;
  *record.mutable_session() =
      AsLost(UnreachableSession(key, claim, node_.services.config().cluster.name),
             "its node claimed the key and has no record of it, as after a power loss or with an "
             "older copy of its disk",
             ToProto(absl::Now()));
  return StoreEnded(node_.services, {record});
}

absl::Status Claimer::WithChatHere(const KeyName& chat, const std::function<void()>& work) {
  const std::string home = chat.Under(layout::kHomes);
  const NameLocks::Held lock(loose_.locks(), home);
  PERCH_ASSIGN_OR_RETURN(const auto open, node_.services.journal.FindChat(chat.tenant, chat.key));
  if (!open) {
    PERCH_RETURN_IF_ERROR(loose_.Intend(home, "").status());
    etcd::Entry seen;
    for (int round = 0;; ++round) {
      if (round == kMaxRounds) return Contended();
      Txn transaction;
      TakeHome(home, seen, transaction);
      PERCH_ASSIGN_OR_RETURN(const etcd::Outcome outcome, node_.etcd.Run(transaction));
      if (outcome.held()) break;
      seen = EntryAt(outcome, 0);
      PERCH_RETURN_IF_ERROR(CheckHomeIsFree(seen));
    }
  }
  work();
  return absl::OkStatus();
}

}  // namespace perch
