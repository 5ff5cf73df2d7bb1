#include "supervisor/cluster/mirror.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "base/format_version.h"
#include "base/ids.h"
#include "base/on_loop.h"
#include "base/stored_message.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/cluster/layout.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

constexpr absl::Duration kRewatchPause = absl::Milliseconds(100);

// Presence comes after its member in the order of keys, so a load meets them in a usable order.
void ApplyToRoster(const etcd::Event& event, Roster& roster, Batch& remembered) {
  const etcd::Entry& entry = event.entry();
  absl::string_view id = entry.key();
  if (absl::ConsumePrefix(&id, layout::kMembers) && !event.is_deletion()) {
    const bool was_removed = roster.is_self_removed();
    roster.SetMember(ValueAs<cluster::v1::Member>(entry), entry.mod_revision());
    if (!was_removed && roster.is_self_removed()) LogWarning("removed from the cluster");
    remembered.Put(absl::StrCat(layout::kKnownMembers, id), entry.value());
  } else if (absl::ConsumePrefix(&id, layout::kPresence)) {
    std::optional<v1::Node> presence;
    if (!event.is_deletion()) presence = ValueAs<v1::Node>(entry);
    roster.SetPresence(std::string(id), std::move(presence), entry.create_revision());
  }
}

std::vector<std::string> MirroredPrefixes() {
  std::vector<std::string> prefixes(layout::kCanaryPrefixes.begin(), layout::kCanaryPrefixes.end());
  prefixes.emplace_back(kTokenPrefix);
  return prefixes;
}

// A later release may share more, and that must not overwrite what this one keeps for itself.
bool IsMirrored(const std::string& key) {
  return std::ranges::any_of(MirroredPrefixes(),
                             [&key](const std::string& prefix) { return key.starts_with(prefix); });
}

}  // namespace

absl::Status Mirror::Recall() {
  return ScanMessages<cluster::v1::Member>(*services_.database, layout::kKnownMembers, "",
                                           [this](const cluster::v1::Member& member) {
                                             roster_.SetMember(member, 0);
                                             return true;
                                           });
}

absl::Status Mirror::CheckCharter() {
  PERCH_ASSIGN_OR_RETURN(const etcd::Entry entry, etcd_.Get(layout::kCharter));
  const auto charter = ValueAs<cluster::v1::Charter>(entry);
  if (charter.cluster_id() != cluster_id_) {
    return absl::FailedPreconditionError(
        "etcd no longer has the cluster that this node joined, and so none of its claims; to found "
        "it anew from what the nodes have, give them all another cluster.prefix");
  }
  return CheckVersion("the cluster in etcd", absl::StrCat(charter.format_version()),
                      layout::kClusterVersion);
}

absl::Status Mirror::Load() {
  std::set<std::string> seen;
  EtcdClient::Events shares;
  const auto load = [&]() -> absl::Status {
    PERCH_RETURN_IF_ERROR(CheckCharter());
    PERCH_ASSIGN_OR_RETURN(const int64_t revision,
                           etcd_.Scan(layout::kShared, true, [&](const EtcdClient::Page& page) {
                             EtcdClient::Events events;
                             for (const etcd::Entry& entry : page) {
                               seen.insert(entry.key());
                               const bool is_share = entry.key().starts_with(layout::kBudgets);
                               *(is_share ? shares : events).Add()->mutable_entry() = entry;
                             }
                             return Apply(events);
                           }));
    PERCH_RETURN_IF_ERROR(DropMissing(seen));
    Announce(revision, shares, true);
    return absl::OkStatus();
  };
  const absl::Status status = load();
  is_loaded_ = status.ok();
  const std::lock_guard lock(mutex_);
  if (absl::IsFailedPrecondition(status) && status != health_)
    LogWarning("out of the cluster", {{"cause", status.message()}});
  return health_ = status;
}

absl::Status Mirror::DropMissing(const std::set<std::string>& seen) {
  for (const Peer& peer : roster_.All()) {
    if (!seen.contains(layout::kPresence + peer.id())) roster_.SetPresence(peer.id(), {}, 0);
  }
  Batch batch;
  for (const std::string& prefix : MirroredPrefixes()) {
    PERCH_RETURN_IF_ERROR(
        services_.database->Scan(prefix, "", [&](absl::string_view rest, absl::string_view) {
          const std::string key = absl::StrCat(prefix, rest);
          if (!seen.contains(layout::kJournal + key)) batch.Delete(key);
          return true;
        }));
  }
  std::erase_if(batch.changes,
                [this](const Batch::Change& change) { return IsOwnRun(change.key); });
  return WriteCopies(batch);
}

// This node's record of such a run is never older than etcd's.
bool Mirror::IsOwnRun(const std::string& journal_key) const {
  return journal_key.starts_with(layout::kRuns) && journal_key.size() > kIdLength &&
         services_.journal.Load(journal_key.substr(journal_key.size() - kIdLength)).ok();
}

absl::Status Mirror::Apply(const EtcdClient::Events& events) {
  Batch batch;
  for (const etcd::Event& event : events) {
    ApplyToRoster(event, roster_, batch);
    absl::string_view rest = event.entry().key();
    if (!absl::ConsumePrefix(&rest, layout::kJournal)) continue;
    std::string key(rest);
    if (!IsMirrored(key)) continue;
    if (event.is_deletion()) {
      batch.Delete(std::move(key));
    } else if (!IsOwnRun(key)) {
      batch.Put(std::move(key), event.entry().value());
    }
  }
  return WriteCopies(batch);
}

absl::Status Mirror::WriteCopies(const Batch& batch) {
  Batch copies{.changes = batch.changes, .is_copy = true};
  if (copies.changes.empty()) return absl::OkStatus();
  // A node that starts without etcd must not honour a token that it has heard to be revoked.
  const bool is_routine = std::ranges::all_of(
      copies.changes, [](const auto& change) { return change.key.starts_with(layout::kRuns); });
  // On the loop, which reads a canary and writes it back when a session ends.
  const absl::Status written = OnLoop(services_.loop, [&] {
    return services_.database->Write(copies,
                                     is_routine ? Durability::kBuffered : Durability::kSynced);
  });
  cannot_write_ = !written.ok();
  PERCH_RETURN_IF_ERROR(written);
  for (const Batch::Change& change : copies.changes) {
    absl::string_view name = change.key;
    if (!absl::ConsumePrefix(&name, kTokenPrefix)) continue;
    PERCH_RETURN_IF_ERROR(services_.tokens.Refresh(std::string(name)));
  }
  return absl::OkStatus();
}

void Mirror::Announce(int64_t revision, const EtcdClient::Events& events, bool is_whole) {
  bool matters = is_whole;
  {
    const std::lock_guard lock(mutex_);
    if (is_whole) budgets_.shares.clear();
    for (const etcd::Event& event : events) {
      absl::string_view rest = event.entry().key();
      matters |= absl::ConsumePrefix(&rest, layout::kMembers);
      if (!absl::ConsumePrefix(&rest, layout::kBudgets)) continue;
      matters = true;
      if (event.is_deletion()) {
        budgets_.shares.erase(std::string(rest));
      } else {
        budgets_.shares[std::string(rest)] = ValueAs<cluster::v1::BudgetShare>(event.entry());
      }
    }
    budgets_.revision = revision;
    advanced_.notify_all();
  }
  if (matters && changed_) changed_();
}

void Mirror::Start(std::function<void()> changed) {
  changed_ = std::move(changed);
  thread_.Start([this] { return Follow(); });
}

void Mirror::RefuseRevokedTokens() {
  std::set<std::string> ids;
  const auto note = [&ids](const EtcdClient::Page& page) {
    for (const etcd::Entry& entry : page)
      ids.insert(ValueAs<store::v1::TokenRecord>(entry).token().id());
    return absl::OkStatus();
  };
  if (etcd_.Scan(absl::StrCat(layout::kJournal, kTokenPrefix), false, note).ok())
    services_.tokens.RevokeAllBut(ids);
}

absl::Duration Mirror::Follow() {
  if (cannot_write_) RefuseRevokedTokens();
  // The member that answers next may belong to an etcd that has begun afresh.
  if (is_loaded_ && absl::IsFailedPrecondition(CheckCharter())) is_loaded_ = false;
  if (!is_loaded_ && !Load().ok()) return 5 * kRewatchPause;
  const absl::Status end =
      etcd_.Watch(layout::kShared, revision(), [this](const EtcdClient::Events& events) {
        PERCH_RETURN_IF_ERROR(Apply(events));
        Announce(events.rbegin()->entry().mod_revision(), events, false);
        return absl::OkStatus();
      });
  if (absl::IsOutOfRange(end)) is_loaded_ = false;
  return cannot_write_ ? 5 * kRewatchPause : kRewatchPause;
}

absl::Status Mirror::AwaitRevision(int64_t revision, absl::Duration patience) {
  std::unique_lock lock(mutex_);
  if (absl::IsFailedPrecondition(health_)) return health_;
  if (advanced_.wait_for(lock, absl::ToChronoMilliseconds(patience),
                         [&] { return budgets_.revision >= revision; })) {
    return absl::OkStatus();
  }
  return NoQuorum("this node has not heard of its latest changes");
}

int64_t Mirror::revision() const {
  const std::lock_guard lock(mutex_);
  return budgets_.revision;
}

absl::Status Mirror::health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

Mirror::Budgets Mirror::BudgetsUnder(const std::string& prefix) const {
  const std::lock_guard lock(mutex_);
  Budgets found{.revision = budgets_.revision};
  for (auto next = budgets_.shares.lower_bound(prefix);
       next != budgets_.shares.end() && next->first.starts_with(prefix); ++next) {
    found.shares.insert(*next);
  }
  return found;
}

}  // namespace perch
