#include "supervisor/sessions/journal.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/format_version.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/stored_message.h"
#include "base/text.h"
#include "policy/limits.h"
#include "supervisor/sessions/lifecycle.h"
#include "supervisor/sessions/session_index.h"

namespace perch {
namespace {

using store::v1::ChatRecord;
using store::v1::SessionRecord;

constexpr char kFormatKey[] = "format";
constexpr char kQueueKey[] = "queue";
constexpr char kSessionPrefix[] = "session/";
constexpr char kEndedPrefix[] = "ended/";
constexpr char kChatPrefix[] = "chat/";
constexpr char kClosedChatPrefix[] = "closed-chat/";
constexpr size_t kMaxExaminedPerPage = 5000;
constexpr size_t kMaxExaminedPerPrefix = 100;
// Under the 4 MiB that gRPC clients take by default.
constexpr size_t kMaxPageBytes = 3 << 20;

std::string KeyKey(const std::string& tenant, const std::string& key) {
  return absl::StrCat("key/", tenant, "/", key);
}

std::string ChatKey(const std::string& tenant, const std::string& name) {
  return absl::StrCat(kChatPrefix, tenant, "/", name);
}

std::string SpendKey(const std::string& tenant, const std::string& day) {
  return absl::StrCat("spend/", tenant, "/", day);
}

absl::Status BadPageToken() {
  return absl::InvalidArgumentError("the page token is not one that this call returned");
}

absl::StatusOr<std::vector<ChatRecord>> ChatsUnder(const Database& database, const char* prefix) {
  std::vector<ChatRecord> records;
  PERCH_RETURN_IF_ERROR(ScanMessages<ChatRecord>(database, prefix, "", [&](ChatRecord record) {
    records.push_back(std::move(record));
    return true;
  }));
  return records;
}

}  // namespace

absl::Status Journal::CheckHome(const Home& home) {
  // Starting afresh instead would let every key in the backup launch again.
  const std::string draft = JoinPath(home.directory, kRestoreDraftName);
  if (PathExists(draft) || PathExists(JoinPath(home.directory, kRestoreReadyName))) {
    return absl::FailedPreconditionError(absl::StrCat(
        "a restore into ", home.directory, " has not finished: run `perch restore` again",
        PathExists(draft) ? ", or do without the backup and remove " + draft : ""));
  }
  return CheckVersionFile("the journal in " + home.journal(), home.journal(), kJournalVersion)
      .status();
}

absl::StatusOr<std::unique_ptr<Database>> Journal::OpenDatabase(const Home& home) {
  PERCH_RETURN_IF_ERROR(CheckHome(home));
  PERCH_ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Database::Open(home.journal()));
  PERCH_RETURN_IF_ERROR(Journal(*database).CheckFormat());
  // A daemon starts on a full disk too, and the database has the version as well.
  const std::string file = JoinPath(home.journal(), "format");
  const std::string version = absl::StrCat(kJournalVersion, "\n");
  if (ReadFile(file, 1024).value_or("") != version) PublishFile(file, version).IgnoreError();
  return database;
}

absl::Status Journal::CheckFormat() const {
  const absl::StatusOr<std::string> version = database_.Get(kFormatKey);
  if (absl::IsNotFound(version.status())) {
    Batch batch;
    batch.Put(kFormatKey, absl::StrCat(kJournalVersion));
    return database_.Write(batch, Durability::kSynced);
  }
  PERCH_RETURN_IF_ERROR(version.status());
  return CheckVersion("the journal", *version, kJournalVersion);
}

void Journal::BindKey(const v1::Session& session, const std::string& spec_sha256, Batch& batch) {
  store::v1::KeyRecord record;
  record.set_session_id(session.id());
  record.set_spec_sha256(spec_sha256);
  batch.Put(KeyKey(session.tenant(), session.key()), record.SerializeAsString());
}

absl::StatusOr<std::optional<store::v1::KeyRecord>> Journal::FindKey(const std::string& tenant,
                                                                     const std::string& key) const {
  return LoadMessage<store::v1::KeyRecord>(database_, KeyKey(tenant, key));
}

void Journal::Save(const SessionRecord& record, v1::SessionState previous, Batch& batch) {
  batch.Put(kSessionPrefix + record.session().id(), record.SerializeAsString());
  UpdateIndex(record.session(), previous, batch);
  const v1::Session& session = record.session();
  if (IsTerminal(session.state())) {
    batch.Put(kEndedPrefix + SortableTime(FromProto(session.end_time())) + session.id(),
              session.id());
  }
}

void Journal::UnbindKey(const v1::Session& session, Batch& batch) {
  batch.Delete(KeyKey(session.tenant(), session.key()));
}

void Journal::Forget(const v1::Session& session, Batch& batch) {
  batch.Delete(kSessionPrefix + session.id());
  RemoveFromIndex(session, batch);
}

absl::StatusOr<bool> Journal::ForgetSome(absl::Time time) const {
  PERCH_ASSIGN_OR_RETURN(const std::vector<Database::Entry> entries,
                         database_.Range(kEndedPrefix, "", SortableTime(time), 100));
  if (entries.empty()) return false;
  Batch batch;
  for (const auto& [rest, id] : entries) {
    batch.Delete(kEndedPrefix + rest);
    PERCH_ASSIGN_OR_RETURN(const auto record,
                           LoadMessage<SessionRecord>(database_, kSessionPrefix + id));
    // A session that was submitted again has a later entry, or will have.
    if (!record || !IsTerminal(record->session().state()) ||
        rest != SortableTime(FromProto(record->session().end_time())) + id) {
      continue;
    }
    const v1::Session& session = record->session();
    PERCH_ASSIGN_OR_RETURN(const auto bound, FindKey(session.tenant(), session.key()));
    if (bound && bound->session_id() == id) UnbindKey(session, batch);
    Forget(session, batch);
  }
  PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kBuffered));
  return true;
}

absl::StatusOr<SessionRecord> Journal::Load(const std::string& id) const {
  PERCH_ASSIGN_OR_RETURN(auto record, LoadMessage<SessionRecord>(database_, kSessionPrefix + id));
  if (!record) return absl::NotFoundError(absl::StrCat("no session has the id ", id));
  return *std::move(record);
}

absl::StatusOr<SessionRecord> Journal::Find(const std::string& tenant,
                                            const std::string& prefix) const {
  if (prefix.empty()) return absl::InvalidArgumentError("the session's id is empty");
  std::vector<SessionRecord> found;
  size_t examined = 0;
  PERCH_RETURN_IF_ERROR(ScanMessages<SessionRecord>(
      database_, kSessionPrefix + absl::AsciiStrToLower(prefix), "", [&](SessionRecord record) {
        if (record.session().tenant() == tenant) found.push_back(std::move(record));
        return found.size() < 2 && ++examined < kMaxExaminedPerPrefix;
      }));
  const std::string shown = absl::StrCat("\"", OneLine(prefix, 64), "\"");
  if (examined == kMaxExaminedPerPrefix) {
    return absl::InvalidArgumentError(absl::StrCat("the prefix ", shown, " is too short"));
  }
  if (found.size() == 1) return std::move(found.front());
  if (found.empty()) return absl::NotFoundError(absl::StrCat("no session has the id ", shown));
  return absl::InvalidArgumentError(absl::StrCat("several ids start with ", shown, ", such as ",
                                                 found[0].session().id(), " and ",
                                                 found[1].session().id()));
}

absl::StatusOr<std::vector<SessionRecord>> Journal::LoadUnfinished() const {
  PERCH_ASSIGN_OR_RETURN(const std::vector<std::string> ids, UnfinishedIds(database_));
  std::vector<SessionRecord> records;
  for (const std::string& id : ids) {
    absl::StatusOr<SessionRecord> record = Load(id);
    if (absl::IsNotFound(record.status())) continue;
    PERCH_RETURN_IF_ERROR(record.status());
    if (!IsTerminal(record->session().state())) records.push_back(*std::move(record));
  }
  return records;
}

absl::StatusOr<std::vector<std::string>> Journal::FindLaunchable() const {
  std::vector<std::string> ids;
  PERCH_RETURN_IF_ERROR(
      ScanMessages<SessionRecord>(database_, kSessionPrefix, "", [&](const SessionRecord& record) {
        const v1::Session& session = record.session();
        if (!IsTerminal(session.state()) || MayResubmit(session)) ids.push_back(session.id());
        return true;
      }));
  return ids;
}

absl::StatusOr<v1::ListSessionsResponse> Journal::List(
    const std::string& tenant, const v1::ListSessionsRequest& request) const {
  std::string last = request.page_token();
  if (!last.empty() && !IsPosition(last)) return BadPageToken();
  const size_t page_size = PageSize(request.page_size());
  v1::ListSessionsResponse page;
  size_t examined = 0;
  size_t bytes = 0;
  while (true) {
    PERCH_ASSIGN_OR_RETURN(
        const std::vector<std::string> positions,
        CandidatePositions(database_, tenant, request.filter(), last, page_size + 1));
    if (positions.empty()) return page;
    for (const std::string& position : positions) {
      if (static_cast<size_t>(page.sessions_size()) == page_size || bytes > kMaxPageBytes ||
          examined++ == kMaxExaminedPerPage) {
        page.set_next_page_token(last);
        return page;
      }
      last = position;
      absl::StatusOr<SessionRecord> record = Load(IdAt(position));
      if (absl::IsNotFound(record.status())) continue;
      PERCH_RETURN_IF_ERROR(record.status());
      v1::Session& session = *record->mutable_session();
      if (!Matches(request.filter(), session)) continue;
      session.clear_projection();
      session.clear_changed_files();
      bytes += session.ByteSizeLong();
      *page.add_sessions() = std::move(session);
    }
  }
}

ChatRecord Journal::NewChat(const std::string& tenant, const std::string& name) {
  ChatRecord chat;
  chat.set_tenant(tenant);
  chat.mutable_chat()->set_name(name);
  chat.mutable_chat()->set_id(RandomId());
  *chat.mutable_chat()->mutable_active_time() = ToProto(absl::Now());
  return chat;
}

void Journal::SaveChat(const ChatRecord& record, Batch& batch) {
  batch.Put(ChatKey(record.tenant(), record.chat().name()), record.SerializeAsString());
}

void Journal::CloseChat(const ChatRecord& record, Batch& batch) {
  batch.Delete(ChatKey(record.tenant(), record.chat().name()));
  batch.Put(kClosedChatPrefix + record.chat().id(), record.SerializeAsString());
}

void Journal::ForgetClosedChat(const ChatRecord& record, Batch& batch) {
  batch.Delete(kClosedChatPrefix + record.chat().id());
}

absl::StatusOr<std::optional<ChatRecord>> Journal::FindChat(const std::string& tenant,
                                                            const std::string& name) const {
  return LoadMessage<ChatRecord>(database_, ChatKey(tenant, name));
}

absl::StatusOr<v1::ListChatsResponse> Journal::ListChats(
    const std::string& tenant, const v1::ListChatsRequest& request) const {
  std::string first;
  if (!absl::WebSafeBase64Unescape(request.page_token(), &first)) return BadPageToken();
  v1::ListChatsResponse page;
  PERCH_RETURN_IF_ERROR(ScanMessages<ChatRecord>(
      database_, ChatKey(tenant, ""), first, [&](const ChatRecord& record) {
        if (static_cast<size_t>(page.chats_size()) == PageSize(request.page_size())) {
          page.set_next_page_token(absl::WebSafeBase64Escape(record.chat().name()));
          return false;
        }
        *page.add_chats() = record.chat();
        return true;
      }));
  return page;
}

absl::StatusOr<std::vector<ChatRecord>> Journal::LoadChats() const {
  return ChatsUnder(database_, kChatPrefix);
}

absl::StatusOr<std::vector<ChatRecord>> Journal::LoadClosedChats() const {
  return ChatsUnder(database_, kClosedChatPrefix);
}

void Journal::SaveQueue(const store::v1::QueueRecord& record, Batch& batch) {
  batch.Put(kQueueKey, record.SerializeAsString());
}

absl::StatusOr<store::v1::QueueRecord> Journal::LoadQueue() const {
  PERCH_ASSIGN_OR_RETURN(const auto record,
                         LoadMessage<store::v1::QueueRecord>(database_, kQueueKey));
  if (record) return *record;
  store::v1::QueueRecord open;
  open.set_mode(v1::QUEUE_MODE_OPEN);
  return open;
}

void Journal::SaveSpend(const std::string& tenant, const std::string& day, int64_t micros,
                        Batch& batch) {
  store::v1::SpendRecord record;
  record.set_charged_micros(micros);
  batch.Put(SpendKey(tenant, day), record.SerializeAsString());
}

absl::StatusOr<int64_t> Journal::LoadSpend(const std::string& tenant,
                                           const std::string& day) const {
  PERCH_ASSIGN_OR_RETURN(const auto record,
                         LoadMessage<store::v1::SpendRecord>(database_, SpendKey(tenant, day)));
  return record ? record->charged_micros() : 0;
}

}  // namespace perch
