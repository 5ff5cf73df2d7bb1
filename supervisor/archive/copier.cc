#include "supervisor/archive/copier.h"

#include <map>
#include <thread>

#include "absl/strings/strip.h"
#include "base/crash_point.h"
#include "base/proto_time.h"
#include "base/steady_time.h"
#include "base/stored_message.h"
#include "supervisor/sessions/lifecycle.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

using store::v1::SessionRecord;

constexpr char kNotePrefix[] = "archive-note/";
constexpr char kTargetKey[] = "archive-target";
constexpr char kSessionKeyPrefix[] = "session/";
constexpr size_t kNotesPerStep = 128;
constexpr size_t kCopyThreads = 4;
constexpr uint64_t kLongBacklog = 10'000;

using Outcomes = std::map<std::string, absl::Status>;

// Fills in each name's outcome, several at a time. Once the store has failed, the rest share that.
void CopyEach(Outcomes& outcomes, const std::function<absl::Status(const std::string&)>& copy) {
  std::mutex mutex;
  auto next = outcomes.begin();
  absl::Status outage;
  const auto work = [&] {
    for (std::unique_lock lock(mutex); next != outcomes.end();) {
      auto& [name, outcome] = *next++;
      outcome = outage;
      if (!outage.ok()) continue;
      lock.unlock();
      outcome = copy(name);
      lock.lock();
      if (absl::IsUnavailable(outcome)) outage = outcome;
    }
  };
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < std::min(kCopyThreads, outcomes.size())) helpers.emplace_back(work);
  work();
}

std::set<std::string> RefsNamedBy(const v1::Session& session) {
  using google::protobuf::FieldDescriptor;
  std::set<std::string> refs;
  for (std::vector<const google::protobuf::Message*> left = {&session}; !left.empty();) {
    const google::protobuf::Message& message = *left.back();
    left.pop_back();
    if (const auto* artifact = dynamic_cast<const v1::ArtifactRef*>(&message)) {
      refs.insert(artifact->ref());
    }
    const google::protobuf::Reflection& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      if (field->type() != FieldDescriptor::TYPE_MESSAGE || field->is_map()) continue;
      if (!field->is_repeated()) {
        left.push_back(&reflection.GetMessage(message, field));
        continue;
      }
      for (int index = 0; index < reflection.FieldSize(message, field); ++index) {
        left.push_back(&reflection.GetRepeatedMessage(message, field, index));
      }
    }
  }
  refs.erase("");
  return refs;
}

bool HasEnded(absl::string_view stored) {
  SessionRecord record;
  return ParseStored(stored, record).ok() && IsTerminal(record.session().state());
}

// A damaged object is as good as none to whoever is about to replace it.
ArchivedRecords::Found UnlessDamaged(ArchivedRecords::Found found) {
  if (absl::IsDataLoss(found.status())) return std::nullopt;
  return found;
}

// Damage here does not pass, so waiting would only hold up the rest.
absl::Status SkipDamage(const std::string& name, const absl::Status& outcome) {
  if (!absl::IsDataLoss(outcome)) return outcome;
  LogWarning("not archived", {{"name", name}, {"cause", outcome.message()}});
  return absl::OkStatus();
}

}  // namespace

Copier::Copier(Database& database, const ArtifactStore& artifacts, ArchivedRecords archive,
               std::string target, std::function<void()> wake)
    : database_(database),
      artifacts_(artifacts),
      archive_(archive),
      target_(std::move(target)),
      outbox_(
          database, kNotePrefix, [this](const Batch::Change& change) { return Wants(change); },
          std::move(wake)),
      has_noted_all_(database.Get(kTargetKey).value_or("") == target_) {}

absl::Status Copier::ForgetTarget(Database& database) {
  const absl::Status found = database.Get(kTargetKey).status();
  if (!found.ok()) return absl::IsNotFound(found) ? absl::OkStatus() : found;
  Batch batch;
  batch.Delete(kTargetKey);
  return database.Write(batch, Durability::kSynced);
}

bool Copier::Wants(const Batch::Change& change) const {
  if (change.key.starts_with(kArtifactKeyPrefix)) return true;
  if (!change.key.starts_with(kSessionKeyPrefix)) return false;
  // A session that is submitted again takes back its end.
  return !change.value || HasEnded(*change.value) ||
         HasEnded(database_.Get(change.key).value_or(""));
}

absl::Status Copier::NoteAllStored() {
  PERCH_RETURN_IF_ERROR(ForgetTarget(database_));
  PERCH_RETURN_IF_ERROR(outbox_.NoteAll(kArtifactKeyPrefix));
  PERCH_RETURN_IF_ERROR(outbox_.NoteAll(kSessionKeyPrefix));
  Batch batch;
  batch.Put(kTargetKey, target_);
  PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kSynced));
  has_noted_all_ = true;
  return absl::OkStatus();
}

uint64_t Copier::Backlog() const {
  // Before counting, since the notes are all there once it is set.
  const uint64_t unnoted = has_noted_all_ ? 0 : 1;
  const std::lock_guard lock(count_mutex_);
  if (count_ < kLongBacklog || SteadyNow() >= count_is_stale_at_) {
    count_ = outbox_.Count().value_or(std::max<uint64_t>(count_, 1));
    count_is_stale_at_ = SteadyNow() + absl::Seconds(10);
  }
  return count_ + unnoted;
}

absl::StatusOr<bool> Copier::Step(const std::string& node_id) {
  if (!has_noted_all_) PERCH_RETURN_IF_ERROR(NoteAllStored());
  PERCH_ASSIGN_OR_RETURN(std::vector<Outbox::Note> notes, outbox_.Peek(kNotesPerStep));
  if (notes.empty()) return false;
  Outcomes artifacts;
  Outcomes sessions;
  const auto outcome_of = [&](absl::string_view key) -> absl::Status& {
    if (absl::ConsumePrefix(&key, kArtifactKeyPrefix)) return artifacts[std::string(key)];
    return sessions[std::string(absl::StripPrefix(key, kSessionKeyPrefix))];
  };
  for (const Outbox::Note& note : notes) outcome_of(note.key) = absl::OkStatus();

  CopyEach(artifacts,
           [&](const std::string& ref) { return SkipDamage(ref, CopyArtifact(ref, node_id)); });
  Names copied;
  for (const auto& [ref, outcome] : artifacts) {
    if (outcome.ok()) copied.insert(ref);
  }
  CopyEach(sessions,
           [&](const std::string& id) { return SkipDamage(id, CopySession(id, node_id, copied)); });

  absl::Status failure;
  std::erase_if(notes, [&](const Outbox::Note& note) {
    failure.Update(outcome_of(note.key));
    return !outcome_of(note.key).ok();
  });
  PERCH_RETURN_IF_ERROR(outbox_.Remove(notes));
  PERCH_RETURN_IF_ERROR(failure);
  return true;
}

absl::Status Copier::CopyArtifact(const std::string& ref, const std::string& node_id) const {
  PERCH_ASSIGN_OR_RETURN(std::optional<ArtifactStore::Record> own,
                         LoadMessage<ArtifactStore::Record>(database_, kArtifactKeyPrefix + ref));
  if (!own || own->artifact().expired()) return RemoveArtifact(ref, node_id, own);
  ArchivedRecords::Record record;
  record.set_node_id(node_id);
  *record.mutable_artifact() = *std::move(own);
  PERCH_RETURN_IF_ERROR(CopyLiveArtifact(record));
  // A pin that came late outranks a sweep's tombstone.
  if (!record.artifact().artifact().pinned()) return absl::OkStatus();
  return archive_.objects().Delete(kArchivedTombstones + ref);
}

absl::Status Copier::CopyLiveArtifact(const ArchivedRecords::Record& record) const {
  const ArtifactStore::Record& own = record.artifact();
  if (own.has_inline_frames()) return archive_.SaveArtifact(record, nullptr);
  PERCH_ASSIGN_OR_RETURN(const auto archived,
                         UnlessDamaged(archive_.FindLiveArtifact(RefIn(record))));
  if (archived && archived->node_id() == record.node_id() &&
      FromProto(archived->artifact().artifact().create_time()) ==
          FromProto(own.artifact().create_time())) {
    return archive_.SaveArtifact(record, nullptr);
  }
  PERCH_ASSIGN_OR_RETURN(ArtifactReader frames, artifacts_.Open(own));
  return archive_.SaveArtifact(record, &frames);
}

absl::Status Copier::RemoveArtifact(const std::string& ref, const std::string& node_id,
                                    const std::optional<ArtifactStore::Record>& tombstone) const {
  PERCH_ASSIGN_OR_RETURN(auto archived, UnlessDamaged(archive_.FindArtifact(ref)));
  // A put's key gives the same ref on every node. The other's copy goes when it says so, or by a
  // purge.
  const bool is_purge = tombstone && tombstone->artifact().purged();
  if (archived && archived->node_id() != node_id && !is_purge) return absl::OkStatus();
  if (!archived && !tombstone) return absl::OkStatus();

  ArchivedRecords::Record record;
  record.set_node_id(archived ? archived->node_id() : node_id);
  *record.mutable_artifact() =
      tombstone ? *tombstone
                : ArtifactStore::Tombstone(archived->artifact(), ArtifactStore::Removal::kByAge);
  if (tombstone || !archived->artifact().artifact().expired()) {
    PERCH_RETURN_IF_ERROR(archive_.Bury(record));
  }
  return tombstone ? absl::OkStatus() : archive_.ForgetTombstone(record);
}

absl::Status Copier::CopySession(const std::string& id, const std::string& node_id,
                                 const Names& copied) const {
  PERCH_ASSIGN_OR_RETURN(std::optional<SessionRecord> own,
                         LoadMessage<SessionRecord>(database_, kSessionKeyPrefix + id));
  if (!own) {
    // A restored home has notes on sessions that are its former self's heir's by now.
    PERCH_ASSIGN_OR_RETURN(const auto archived, UnlessDamaged(archive_.FindSession(id)));
    if (archived && archived->node_id() != node_id) return absl::OkStatus();
  }
  if (!own || !IsTerminal(own->session().state())) return archive_.ForgetSession(id);
  for (const std::string& ref : RefsNamedBy(own->session())) {
    if (!copied.contains(ref)) PERCH_RETURN_IF_ERROR(SkipDamage(ref, CopyArtifact(ref, node_id)));
  }
  CrashPoint("archive.before_session", id);
  ArchivedRecords::Record record;
  record.set_node_id(node_id);
  *record.mutable_session() = *std::move(own);
  return archive_.SaveSession(record);
}

}  // namespace perch
