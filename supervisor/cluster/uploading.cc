#include "supervisor/cluster/uploading.h"

#include "base/stored_message.h"
#include "supervisor/cluster/claim_record.h"
#include "supervisor/cluster/inheritance.h"
#include "supervisor/sessions/chat_styles.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

using Entries = std::vector<Database::Entry>;

// Pages through the journal's keys under `from`. `add` gets each with what etcd has for it under
// `to`, and may add steps that run only if that has not changed.
using AddSteps = std::function<absl::Status(const Database::Entry&, const etcd::Entry&, Txn&)>;
absl::Status Upload(const Database& database, EtcdClient& etcd, const std::string& from,
                    const std::string& to, size_t page_size, const AddSteps& add) {
  for (std::string after;;) {
    PERCH_ASSIGN_OR_RETURN(const Entries page, database.Range(from, after, "\xff", page_size));
    if (page.empty()) return absl::OkStatus();
    Txn read;
    for (const Database::Entry& entry : page) read.Get(to + entry.rest);
    PERCH_ASSIGN_OR_RETURN(const etcd::Outcome found, etcd.Run(read));
    Txn write;
    for (int index = 0; const Database::Entry& entry : page) {
      const etcd::Entry& theirs = EntryAt(found, index++);
      write.IfUnchanged(to + entry.rest, theirs.mod_revision());
      PERCH_RETURN_IF_ERROR(add(entry, theirs, write));
    }
    PERCH_ASSIGN_OR_RETURN(const etcd::Outcome written, etcd.Run(write));
    if (written.held()) after = page.back().rest;
  }
}

// As a copy of what etcd says, so that nothing is deleted there or in the archive in turn.
absl::Status GiveWay(Database& database, Batch batch) {
  batch.is_copy = true;
  return batch.changes.empty() ? absl::OkStatus() : database.Write(batch, Durability::kSynced);
}

}  // namespace

absl::Status ClaimStoredKeys(Services& services, EtcdClient& etcd, const std::string& self) {
  Batch yielded;
  const auto add = [&](const Database::Entry& entry, const etcd::Entry& theirs,
                       Txn& write) -> absl::Status {
    store::v1::KeyRecord bound;
    PERCH_RETURN_IF_ERROR(ParseStored(entry.value, bound));
    PERCH_ASSIGN_OR_RETURN(const auto record, services.journal.Load(bound.session_id()));
    const v1::Session& session = record.session();
    const auto found = ValueAs<cluster::v1::Claim>(theirs);
    const bool is_same = found.session_id() == session.id();
    // With the same session, this is a restored backup, and knows more than a record of loss.
    if (theirs.mod_revision() == 0 || (is_same && (found.is_lost() || found.node() == self))) {
      cluster::v1::Claim claim;
      claim.set_node(self);
      claim.set_session_id(session.id());
      *claim.mutable_time() = session.create_time();
      PutClaim(KeyName::Parse(entry.rest), claim, write);
      return absl::OkStatus();
    }
    Journal::UnbindKey(session, yielded);
    if (is_same && IsFinal(session)) {
      Journal::Forget(session, yielded);
    } else {
      LogWarning("a session's key names another in the cluster",
                 {{"id", session.id()}, {"other", found.session_id()}});
    }
    return absl::OkStatus();
  };
  PERCH_RETURN_IF_ERROR(
      Upload(*services.database, etcd, layout::kKeys, layout::kClaims, kClaimsPerTransaction, add));
  return GiveWay(*services.database, std::move(yielded));
}

absl::Status ClaimStoredChats(Services& services, EtcdClient& etcd, const std::string& self) {
  Batch yielded;
  const auto add = [&](const Database::Entry& entry, const etcd::Entry& theirs,
                       Txn& write) -> absl::Status {
    if (theirs.mod_revision() == 0) {
      write.Put(layout::kHomes + entry.rest, ChatHomeOn(self, std::nullopt));
    } else if (NodeOfHome(theirs) != self) {
      store::v1::ChatRecord chat;
      PERCH_RETURN_IF_ERROR(ParseStored(entry.value, chat));
      LogWarning("closed a chat whose name another node has", {{"id", chat.chat().id()}});
      Journal::CloseChat(chat, yielded);
      ChatStyles::Forget(chat.tenant(), chat.chat().name(), yielded);
    }
    return absl::OkStatus();
  };
  PERCH_RETURN_IF_ERROR(
      Upload(*services.database, etcd, layout::kChats, layout::kHomes, kClaimsPerTransaction, add));
  return GiveWay(*services.database, std::move(yielded));
}

absl::Status ShareStored(const Services& services, EtcdClient& etcd, const std::string& prefix) {
  const std::string to = layout::kJournal + prefix;
  // The record of a canary can be large, and etcd limits the size of a request.
  const size_t page_size = prefix == layout::kCanaries ? 1 : kClaimsPerTransaction;
  return Upload(*services.database, etcd, prefix, to, page_size,
                [&](const Database::Entry& entry, const etcd::Entry& theirs, Txn& write) {
                  if (theirs.mod_revision() == 0) write.Put(to + entry.rest, entry.value);
                  return absl::OkStatus();
                });
}

}  // namespace perch
