#include "supervisor/cluster/loose_claims.h"

#include "absl/strings/strip.h"
#include "base/stored_message.h"
#include "supervisor/cluster/errors.h"

namespace perch {
namespace {

using cluster::v1::Claim;

// Far longer than a transaction can be on its way.
constexpr absl::Duration kIntentLife = absl::Minutes(10);
constexpr absl::Duration kSweepInterval = absl::Seconds(2);
constexpr size_t kMarksPerRead = 200;

// The name in etcd for a key of the journal's, or "".
std::string NameFor(absl::string_view key) {
  if (absl::ConsumePrefix(&key, layout::kKeys)) return absl::StrCat(layout::kClaims, key);
  if (absl::ConsumePrefix(&key, layout::kChats)) return absl::StrCat(layout::kHomes, key);
  return "";
}

std::string JournalKeyFor(absl::string_view name) {
  if (absl::ConsumePrefix(&name, layout::kClaims)) return absl::StrCat(layout::kKeys, name);
  return absl::StrCat(layout::kChats, absl::StripPrefix(name, layout::kHomes));
}

}  // namespace

LooseClaims::LooseClaims(const NodeContext& node)
    : node_(node), database_(*node.services.database) {
  database_.AddFollower(*this);
}

void LooseClaims::Extend(const Batch& batch, Batch& more) {
  for (const Batch::Change& change : batch.changes) {
    const std::string name = NameFor(change.key);
    if (name.empty()) continue;
    if (!change.value) {
      more.Put(layout::kExpired + name, "");
      continue;
    }
    more.Delete(layout::kIntents + name);
    more.Delete(layout::kExpired + name);
  }
}

absl::StatusOr<Claim> LooseClaims::Intend(const std::string& name, const std::string& session_id) {
  PERCH_ASSIGN_OR_RETURN(const auto earlier,
                         LoadMessage<Claim>(database_, layout::kIntents + name));
  Claim claim;
  claim.set_node(node_.self());
  claim.set_session_id(earlier ? earlier->session_id() : session_id);
  *claim.mutable_time() = ToProto(absl::Now());
  Batch batch;
  batch.Put(layout::kIntents + name, claim.SerializeAsString());
  // If a power loss takes it, the claim's session counts as LOST, which is safe.
  PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kBuffered));
  return claim;
}

void LooseClaims::Abandon(const std::string& name) {
  Batch batch;
  batch.Delete(layout::kIntents + name);
  database_.Write(batch, Durability::kBuffered).IgnoreError();
}

absl::StatusOr<bool> LooseClaims::HasExpired(const std::string& name) const {
  absl::Status found = database_.Get(layout::kExpired + name).status();
  if (found.ok() || absl::IsNotFound(found)) return found.ok();
  return found;
}

void LooseClaims::Start() {
  thread_.Start([this] { return Sweep(); });
}

absl::Duration LooseClaims::Sweep() {
  if (node_.roster.is_self_removed() || !node_.mirror.health().ok()) return kSweepInterval;
  const StoreConfig& store = node_.services.config().store;
  const absl::Duration life =
      store.retention == absl::ZeroDuration()
          ? kIntentLife
          : std::clamp(store.retention + store.keys_outlive, absl::Seconds(10), kIntentLife);
  // What fails is tried again, and the client reports an outage.
  if (ReleaseOld(layout::kExpired, absl::Now()).ok())
    ReleaseOld(layout::kIntents, absl::Now() - life).IgnoreError();
  return kSweepInterval;
}

absl::Status LooseClaims::ReleaseOld(const std::string& prefix, absl::Time before) {
  for (std::string after; !thread_.is_stopping();) {
    PERCH_ASSIGN_OR_RETURN(const auto marks, database_.Range(prefix, after, "\xff", kMarksPerRead));
    if (marks.empty()) break;
    after = marks.back().rest;
    // The deletion must outlast a power loss, or the session would come back without its claim.
    if (prefix == layout::kExpired) {
      Batch batch;
      batch.Put(layout::kNodeId, node_.self());
      PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
    }
    for (const Database::Entry& mark : marks) {
      Claim claim;
      if (claim.ParseFromString(mark.value) && FromProto(claim.time()) >= before) continue;
      PERCH_RETURN_IF_ERROR(ReleaseMarked(mark.rest, prefix + mark.rest, before));
    }
  }
  return absl::OkStatus();
}

absl::Status LooseClaims::ReleaseMarked(const std::string& name, const std::string& mark,
                                        absl::Time before) {
  const NameLocks::Held lock(locks_, name);
  // It may have been stored or intended again meanwhile.
  PERCH_ASSIGN_OR_RETURN(const auto marked, LoadMessage<Claim>(database_, mark));
  if (!marked || FromProto(marked->time()) >= before) return absl::OkStatus();
  PERCH_RETURN_IF_ERROR(Release(name, marked->session_id()));
  Batch batch;
  batch.Delete(mark);
  return database_.Write(batch, Durability::kBuffered);
}

absl::Status LooseClaims::Release(const std::string& name, const std::string& session_id) {
  // A failed second submission leaves an intent beside its session.
  absl::Status stored = database_.Get(JournalKeyFor(name)).status();
  if (!absl::IsNotFound(stored)) return stored;
  PERCH_ASSIGN_OR_RETURN(const etcd::Entry entry, node_.etcd.Get(name));
  Txn release;
  release.IfUnchanged(name, entry.mod_revision()).Delete(name);
  if (absl::string_view rest = name; absl::ConsumePrefix(&rest, layout::kClaims)) {
    const auto claim = ValueAs<Claim>(entry);
    if (claim.node() != node_.self() || (!session_id.empty() && session_id != claim.session_id()))
      return absl::OkStatus();
    release.Delete(
        layout::Name(layout::kSessions, KeyName::Parse(rest).tenant, claim.session_id()));
  } else if (NodeOfHome(entry) != node_.self()) {
    return absl::OkStatus();
  }
  PERCH_ASSIGN_OR_RETURN(const etcd::Outcome outcome, node_.etcd.Run(release));
  return outcome.held() ? absl::OkStatus() : NoQuorum("a claim changed while it was released");
}

}  // namespace perch
