#include "supervisor/cluster/run_publisher.h"

#include "absl/time/clock.h"
#include "base/stored_message.h"
#include "routing/canary/assignment.h"
#include "supervisor/cluster/layout.h"

namespace perch {
namespace {

constexpr size_t kNotesPerStep = 100;
constexpr absl::Duration kPublishRetry = absl::Milliseconds(250);

bool IsToBePublished(const Batch::Change& change) {
  return change.value ? change.key.starts_with(layout::kRuns) : change.key.starts_with("canary");
}

}  // namespace

RunPublisher::RunPublisher(const NodeContext& node)
    : node_(node), outbox_(*node.services.database, layout::kOutbox, IsToBePublished, [this] {
        thread_.Wake();
      }) {}

void RunPublisher::Start() {
  thread_.Start([this] {
    if (node_.roster.is_self_removed()) return absl::InfiniteDuration();
    const absl::StatusOr<bool> more = PublishSome();
    return !more.ok() ? kPublishRetry : *more ? absl::ZeroDuration() : absl::InfiniteDuration();
  });
}

absl::StatusOr<bool> RunPublisher::PublishSome() {
  PERCH_ASSIGN_OR_RETURN(const std::vector<Outbox::Note> notes, outbox_.Peek(kNotesPerStep));
  if (notes.empty()) return false;
  PERCH_RETURN_IF_ERROR(node_.mirror.health());
  std::set<std::string> keys;
  for (const Outbox::Note& note : notes) keys.insert(note.key);
  Txn deletions;
  for (const std::string& key : keys) {
    const absl::StatusOr<std::string> value = node_.services.database->Get(key);
    if (absl::IsNotFound(value.status())) {
      deletions.Delete(layout::kJournal + key);
      continue;
    }
    PERCH_RETURN_IF_ERROR(value.status());
    CanaryStore::Run run;
    if (key.starts_with(layout::kRuns) && run.ParseFromString(*value))
      PERCH_RETURN_IF_ERROR(Publish(layout::kJournal + key, run));
  }
  if (!deletions.message().then().empty())
    PERCH_RETURN_IF_ERROR(node_.etcd.Run(deletions).status());
  PERCH_RETURN_IF_ERROR(outbox_.Remove(notes));
  return true;
}

absl::Status RunPublisher::Publish(const std::string& key, const CanaryStore::Run& run) {
  const auto session = node_.services.journal.Load(run.session_id());
  if (absl::IsNotFound(session.status())) return absl::OkStatus();
  PERCH_RETURN_IF_ERROR(session.status());
  const std::string canary_key =
      layout::kJournal +
      layout::Name(layout::kCanaries, session->session().tenant(), run.assignment().canary_id());
  while (true) {
    PERCH_ASSIGN_OR_RETURN(const etcd::Outcome found,
                           node_.etcd.Run(Txn().Get(canary_key).Get(key)));
    const etcd::Entry& canary = EntryAt(found, 0);
    const etcd::Entry& published = EntryAt(found, 1);
    const auto before = ValueAs<CanaryStore::Run>(published);
    if (canary.mod_revision() == 0) return absl::OkStatus();
    if (published.mod_revision() != 0 && before.state() == run.state() &&
        before.exit_reason() == run.exit_reason())
      return absl::OkStatus();
    Txn transaction;
    transaction.IfUnchanged(canary_key, canary.mod_revision())
        .IfUnchanged(key, published.mod_revision())
        .Put(key, run.SerializeAsString());
    // On etcd's record, since this node's own has counted the result already.
    auto record = ValueAs<CanaryStore::Record>(canary);
    const bool counts = run.state() != v1::SESSION_STATE_UNSPECIFIED || ViolatedGate(run);
    if (counts && NoteEnd(run, absl::Now(), record))
      transaction.Put(canary_key, record.SerializeAsString()).Put(layout::kVersion, "");
    PERCH_ASSIGN_OR_RETURN(const etcd::Outcome outcome, node_.etcd.Run(transaction));
    if (outcome.held()) return absl::OkStatus();
  }
}

}  // namespace perch
