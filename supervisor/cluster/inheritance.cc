#include "supervisor/cluster/inheritance.h"

#include "base/crash_point.h"
#include "base/on_loop.h"
#include "base/steady_time.h"
#include "base/stored_message.h"
#include "routing/canary/assignment.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/sessions/purge.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

constexpr absl::Duration kRetryInterval = absl::Seconds(2);

// In leases. A drained node that is silent for so long counts as gone.
constexpr int kDrainedPatience = 6;

v1::Session LostWith(const Peer& removed, const KeyName& key, const cluster::v1::Claim& claim) {
  return AsLost(UnreachableSession(key, claim, removed.member.name()),
                absl::StrCat("node ", removed.member.name(), " was removed from the cluster"),
                removed.member.remove_time());
}

}  // namespace

bool IsFinal(const v1::Session& session) {
  return IsTerminal(session.state()) && !MayResubmit(session);
}

absl::Status StoreEnded(Services& services, const std::vector<store::v1::SessionRecord>& records) {
  return OnLoop(services.loop, [&]() -> absl::Status {
    Batch batch;
    for (const store::v1::SessionRecord& record : records) {
      const v1::Session& session = record.session();
      PERCH_ASSIGN_OR_RETURN(const auto bound,
                             services.journal.FindKey(session.tenant(), session.key()));
      if (bound) continue;
      Journal::BindKey(session, "", batch);
      Journal::Save(record, v1::SESSION_STATE_UNSPECIFIED, batch);
    }
    return services.database->Write(batch, Durability::kSynced);
  });
}

absl::StatusOr<std::optional<v1::Session>> FindArchived(const NodeContext& node,
                                                        const std::string& tenant,
                                                        const std::string& id) {
  if (node.archive == nullptr) return std::nullopt;
  PERCH_ASSIGN_OR_RETURN(const auto record, node.archive->FindSession(tenant, id));
  if (record && IsFinal(record->session())) return record->session();
  return std::nullopt;
}

absl::StatusOr<size_t> ClearInheritedQuotes(Services& services,
                                            const cluster::v1::ClearQuotesRequest& request) {
  size_t count = 0;
  for (const std::string& id : request.session_ids()) {
    const auto record = services.journal.Load(id);
    if (absl::IsNotFound(record.status())) continue;
    PERCH_RETURN_IF_ERROR(record.status());
    const std::string& ref = record->session().stdout().ref();
    if (ref.empty() || !absl::IsNotFound(services.artifacts.Find(request.tenant(), ref).status()))
      continue;
    PERCH_ASSIGN_OR_RETURN(const auto cleared,
                           ClearStoredQuotes(services, request.tenant(), {id}, request.dry_run()));
    count += cleared.size();
  }
  return count;
}

void Inheritance::Start() {
  thread_.Start([this] { return TakeAll().ok() ? absl::InfiniteDuration() : kRetryInterval; });
}

absl::Status Inheritance::TakeAll() {
  const std::lock_guard lock(mutex_);
  absl::Status status;
  for (const Peer& peer : node_.roster.All()) {
    if (peer.is_removed() && !peer.member.is_inherited() && peer.revision != 0 &&
        node_.roster.HeirOf(peer.id()) == node_.self()) {
      status.Update(TakeFrom(peer));
    }
  }
  return status;
}

absl::Status Inheritance::TakeFrom(Peer removed) {
  CrashPoint("cluster.before_takeover", removed.id());
  // A removed node can claim nothing, so one pass finds all.
  const auto take_claims = [&](const EtcdClient::Page& page) -> absl::Status {
    std::vector<etcd::Entry> entries;
    for (const etcd::Entry& entry : page) {
      if (ValueAs<cluster::v1::Claim>(entry).node() == removed.id()) entries.push_back(entry);
      if (entries.size() == kClaimsPerTransaction)
        PERCH_RETURN_IF_ERROR(TakeClaims(removed, std::exchange(entries, {})));
    }
    return entries.empty() ? absl::OkStatus() : TakeClaims(removed, entries);
  };
  const auto free_homes = [&](const EtcdClient::Page& page) -> absl::Status {
    for (const etcd::Entry& entry : page) {
      if (NodeOfHome(entry) != removed.id()) continue;
      PERCH_RETURN_IF_ERROR(
          node_.etcd.Run(Txn().IfUnchanged(entry.key(), entry.mod_revision()).Delete(entry.key()))
              .status());
    }
    return absl::OkStatus();
  };
  PERCH_RETURN_IF_ERROR(node_.etcd.Scan(layout::kClaims, false, take_claims).status());
  PERCH_RETURN_IF_ERROR(node_.etcd.Scan(layout::kHomes, false, free_homes).status());
  PERCH_RETURN_IF_ERROR(EndRuns());
  removed.member.set_is_inherited(true);
  PERCH_ASSIGN_OR_RETURN(
      const etcd::Outcome outcome,
      node_.etcd.Run(Txn()
                         .Put(layout::kMembers + removed.id(), removed.member.SerializeAsString())
                         .Delete(layout::kLastChanges + removed.id())));
  LogInfo("took over a removed node's keys", {{"node", removed.id()}});
  return node_.mirror.AwaitRevision(outcome.header().revision());
}

absl::Status Inheritance::TakeClaims(Peer& removed, const std::vector<etcd::Entry>& entries) {
  std::vector<store::v1::SessionRecord> records;
  const std::string member = layout::kMembers + node_.self();
  Txn transfer;
  // An heir that has been removed itself leaves the rest to its own.
  const Peer own = node_.roster.Find(node_.self());
  if (own.is_removed()) return Unreachable("the node has been removed");
  transfer.IfUnchanged(member, own.revision);
  for (const etcd::Entry& entry : entries) {
    if (thread_.is_stopping()) return absl::CancelledError("the daemon is stopping");
    const KeyName key = KeyName::Parse(entry.key().substr(strlen(layout::kClaims)));
    auto claim = ValueAs<cluster::v1::Claim>(entry);
    PERCH_ASSIGN_OR_RETURN(*records.emplace_back().mutable_session(),
                           FinalRecord(removed, key, claim));
    claim.set_node(node_.self());
    transfer.IfUnchanged(entry.key(), entry.mod_revision());
    PutClaim(key, claim, transfer);
  }
  // First, so that no claim ever names this node without its record.
  PERCH_RETURN_IF_ERROR(StoreEnded(node_.services, records));
  PERCH_ASSIGN_OR_RETURN(const etcd::Outcome outcome, node_.etcd.Run(transfer));
  return outcome.held() ? absl::OkStatus() : NoQuorum("a claim changed while it was taken over");
}

absl::StatusOr<v1::Session> Inheritance::FinalRecord(Peer& removed, const KeyName& key,
                                                     const cluster::v1::Claim& claim) {
  v1::GetSessionRequest request;
  request.set_tenant(key.tenant);
  request.set_id(claim.session_id());
  const auto own = CallOne<v1::GetSessionResponse>(
      removed.target, "/perch.v1.SessionService/GetSession", request, {.timeout = kQuickCall});
  if (own.ok() || absl::IsNotFound(own.status())) {
    silent_since_.erase(removed.id());
    if (own.ok() && IsFinal(own->session())) return own->session();
  } else {
    const absl::Time since = silent_since_.emplace(removed.id(), SteadyNow()).first->second;
    const absl::Duration patience = kDrainedPatience * node_.services.config().cluster.lease;
    if (removed.member.was_drained() && SteadyNow() - since < patience) return own.status();
    // Or each key would wait for it.
    if (IsUnreachable(own.status())) removed.target.channel = nullptr;
  }
  PERCH_ASSIGN_OR_RETURN(auto archived, FindArchived(node_, key.tenant, claim.session_id()));
  return archived ? *std::move(archived) : LostWith(removed, key, claim);
}

// A canary would wait for ever for the results of inherited sessions.
absl::Status Inheritance::EndRuns() {
  std::vector<CanaryStore::Run> open;
  PERCH_RETURN_IF_ERROR(ScanMessages<CanaryStore::Run>(
      *node_.services.database, layout::kRuns, "", [&open](CanaryStore::Run run) {
        if (run.state() == v1::SESSION_STATE_UNSPECIFIED) open.push_back(std::move(run));
        return true;
      }));
  return OnLoop(node_.services.loop, [&] {
    Batch batch;
    for (CanaryStore::Run& run : open) {
      const auto record = node_.services.journal.Load(run.session_id());
      if (!record.ok() || !IsTerminal(record->session().state())) continue;
      run.set_state(record->session().state());
      run.set_exit_reason(record->session().exit_reason());
      run.set_launched(true);
      CanaryStore::SaveRun(record->session().has_assignment() ? RunOf(record->session()) : run,
                           batch);
    }
    return node_.services.database->Write(batch, Durability::kSynced);
  });
}

}  // namespace perch
