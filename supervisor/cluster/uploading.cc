#include "supervisor/cluster/uploading.h"

#include "absl/strings/str_split.h"
#include "base/stored_message.h"
#include "supervisor/cluster/claim_record.h"
#include "supervisor/sessions/chat_styles.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

// For a session whose key the cluster has given to `other`.
void YieldKey(store::v1::SessionRecord record, const std::string& other, Batch& batch) {
  v1::Session& session = *record.mutable_session();
  Journal::UnbindKey(session, batch);
  // This is a restored backup, and the heir's record has been final for callers, even if it is
  // LOST.
  if (session.id() == other && session.has_end_time()) return Journal::Forget(session, batch);
  LogWarning("a session's key is another node's", {{"id", session.id()}, {"other", other}});
  if (session.has_end_time() || session.launched()) return;
  session.set_cancel_requested(true);
  Journal::Save(record, session.state(), batch);
}

}  // namespace

absl::Status Uploader::Upload(const std::string& from, const std::string& to, size_t page_size,
                              const AddSteps& add) {
  const std::string own = layout::kMembers + self_;
  for (std::string after;;) {
    PERCH_ASSIGN_OR_RETURN(const auto page,
                           services_.database->Range(from, after, "\xff", page_size));
    Txn read;
    read.Get(own);
    for (const Database::Entry& entry : page) read.Get(to + entry.rest);
    PERCH_ASSIGN_OR_RETURN(const etcd::Outcome found, etcd_.Run(read));
    // Its heir would never see what it claimed now.
    if (ValueAs<cluster::v1::Member>(EntryAt(found, 0)).has_remove_time()) {
      return absl::FailedPreconditionError(
          absl::StrCat("this node was removed before it had joined; delete ",
                       services_.home.node_file(), " to join as a new one"));
    }
    if (page.empty()) return absl::OkStatus();
    Steps steps;
    steps.in_etcd.IfUnchanged(own, EntryAt(found, 0).mod_revision());
    for (int index = 1; const Database::Entry& entry : page) {
      const etcd::Entry& theirs = EntryAt(found, index++);
      steps.in_etcd.IfUnchanged(to + entry.rest, theirs.mod_revision());
      PERCH_RETURN_IF_ERROR(add(entry, theirs, steps));
    }
    PERCH_ASSIGN_OR_RETURN(const etcd::Outcome written, etcd_.Run(steps.in_etcd));
    if (!written.held()) continue;
    PERCH_RETURN_IF_ERROR(GiveWay(std::move(steps.in_journal)));
    after = page.back().rest;
  }
}

absl::Status Uploader::GiveWay(Batch batch) {
  if (batch.changes.empty()) return absl::OkStatus();
  // So that nothing is deleted in etcd or the archive in turn.
  batch.is_copy = true;
  return services_.database->Write(batch, Durability::kSynced);
}

absl::Status Uploader::ClaimKeys() {
  const auto add = [this](const Database::Entry& entry, const etcd::Entry& theirs,
                          Steps& steps) -> absl::Status {
    store::v1::KeyRecord bound;
    PERCH_RETURN_IF_ERROR(ParseStored(entry.value, bound));
    PERCH_ASSIGN_OR_RETURN(auto record, services_.journal.Load(bound.session_id()));
    auto claim = ValueAs<cluster::v1::Claim>(theirs);
    if (theirs.mod_revision() == 0) {
      claim.set_node(self_);
      claim.set_session_id(bound.session_id());
      *claim.mutable_time() = record.session().create_time();
      PutClaim(KeyName::Parse(entry.rest), claim, steps.in_etcd);
    } else if (claim.node() != self_) {
      YieldKey(std::move(record), claim.session_id(), steps.in_journal);
    }
    return absl::OkStatus();
  };
  return Upload(layout::kKeys, layout::kClaims, kClaimsPerTransaction, add);
}

absl::Status Uploader::ClaimChats() {
  const auto add = [this](const Database::Entry& entry, const etcd::Entry& theirs,
                          Steps& steps) -> absl::Status {
    if (theirs.mod_revision() == 0) {
      steps.in_etcd.Put(layout::kHomes + entry.rest, ChatHomeOn(self_, std::nullopt));
    } else if (NodeOfHome(theirs) != self_) {
      store::v1::ChatRecord chat;
      PERCH_RETURN_IF_ERROR(ParseStored(entry.value, chat));
      LogWarning("closed a chat whose name another node has", {{"id", chat.chat().id()}});
      Journal::CloseChat(chat, steps.in_journal);
      ChatStyles::Forget(chat.tenant(), chat.chat().name(), steps.in_journal);
    }
    return absl::OkStatus();
  };
  return Upload(layout::kChats, layout::kHomes, kClaimsPerTransaction, add);
}

absl::Status Uploader::Share(const std::string& prefix) {
  const std::string to = layout::kJournal + prefix;
  // The record of a canary can be large, and etcd limits the size of a request.
  const size_t page_size = prefix == layout::kCanaries ? 1 : kClaimsPerTransaction;
  return Upload(prefix, to, page_size,
                [&to](const Database::Entry& entry, const etcd::Entry& theirs, Steps& steps) {
                  if (theirs.mod_revision() == 0) steps.in_etcd.Put(to + entry.rest, entry.value);
                  return absl::OkStatus();
                });
}

absl::Status Uploader::YieldSpending() {
  const absl::StatusOr<std::string> former = services_.database->Get(layout::kFormerId);
  if (absl::IsNotFound(former.status())) return absl::OkStatus();
  PERCH_RETURN_IF_ERROR(former.status());
  Batch batch;
  const auto note = [&](const EtcdClient::Page& page) {
    for (const etcd::Entry& share : page) {
      const std::vector<std::string> day_tenant_node =
          absl::StrSplit(share.key().substr(strlen(layout::kBudgets)), '/');
      if (day_tenant_node.size() == 3 && day_tenant_node[2] == *former)
        Journal::SaveSpend(day_tenant_node[1], day_tenant_node[0], 0, batch);
    }
    return absl::OkStatus();
  };
  PERCH_RETURN_IF_ERROR(etcd_.Scan(layout::kBudgets, false, note).status());
  return GiveWay(std::move(batch));
}

}  // namespace perch
