#include "supervisor/sessions/chats.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "policy/git_url.h"
#include "supervisor/sessions/chat_styles.h"
#include "supervisor/sessions/session_path.h"
#include "supervisor/sessions/session_worktree.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

using store::v1::ChatRecord;

std::string Named(const std::string& name) {
  return absl::StrCat("the chat \"", OneLine(name, 80), "\"");
}

// Gives the chat the agent and the workspace of its first turn.
void Bind(const store::v1::SessionRecord& record, ChatRecord& chat) {
  const v1::SessionSpec& spec = record.session().spec();
  chat.mutable_chat()->set_agent(spec.agent().name());
  *chat.mutable_workspace() = spec.workspace();
  if (record.has_worktree()) {
    *chat.mutable_worktree() = record.worktree();
    chat.mutable_worktree()->set_name(chat.chat().id());
  }
}

absl::Status CheckFits(const v1::SessionSpec& spec, const ChatRecord& chat) {
  if (chat.chat().agent() != spec.agent().name()) {
    return absl::FailedPreconditionError(absl::StrCat(
        Named(spec.chat()), " is with ", chat.chat().agent(), ", not ", spec.agent().name()));
  }
  const v1::Workspace& workspace = chat.workspace();
  if (workspace.directory() != spec.workspace().directory() ||
      workspace.worktree_of() != spec.workspace().worktree_of() ||
      workspace.git_url() != spec.workspace().git_url() ||
      CleanSubdirectory(workspace.subdirectory()) !=
          CleanSubdirectory(spec.workspace().subdirectory()) ||
      workspace.revision() != spec.workspace().revision()) {
    return absl::FailedPreconditionError(absl::StrCat(
        Named(spec.chat()), " works in ", workspace.subdirectory(),
        workspace.subdirectory().empty() ? "" : " of ",
        workspace.has_directory() ? "" : "a worktree of ", workspace.directory(),
        workspace.worktree_of(), workspace.git_url(), workspace.revision().empty() ? "" : " at ",
        workspace.revision(), ", and so must each of its sessions"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Chats::Joined>> Chats::Join(
    store::v1::SessionRecord& record, const std::optional<Purposes>& parent) const {
  const v1::SessionSpec& spec = record.session().spec();
  if (spec.chat().empty()) {
    PERCH_RETURN_IF_ERROR(DecideBypass(parent, {}, *record.mutable_session()));
    return std::nullopt;
  }
  PERCH_ASSIGN_OR_RETURN(std::optional<ChatRecord> chat,
                         services_.journal.FindChat(record.session().tenant(), spec.chat()));
  if (!chat) chat = Journal::NewChat(record.session().tenant(), spec.chat());
  const bool is_new = chat->chat().agent().empty();
  const bool may_launch = record.user_fault().empty();
  if (record.sets_style() == v1::STYLE_LEVEL_UNSPECIFIED && may_launch) {
    if (is_new) Bind(record, *chat);
    PERCH_RETURN_IF_ERROR(CheckFits(spec, *chat));
  }
  if (may_launch && chat->has_worktree() && chat->worktree().owner().uid() != record.user().uid()) {
    return absl::FailedPreconditionError(absl::StrCat(
        Named(spec.chat()), " has a worktree from before its tenant's user changed: close it"));
  }
  PERCH_RETURN_IF_ERROR(DecideBypass(parent, {chat->purposes().begin(), chat->purposes().end()},
                                     *record.mutable_session()));
  *chat->mutable_purposes() = record.session().purposes();
  record.mutable_session()->set_chat_id(chat->chat().id());
  if (chat->has_worktree()) *record.mutable_worktree() = chat->worktree();
  return Joined{*std::move(chat), is_new};
}

absl::Status Chats::EndTurn(const Result& result, Batch& batch) const {
  const v1::Session& session = result.record.session();
  if (session.spec().chat().empty()) return absl::OkStatus();
  PERCH_ASSIGN_OR_RETURN(std::optional<ChatRecord> record,
                         services_.journal.FindChat(session.tenant(), session.spec().chat()));
  if (!record) return absl::OkStatus();
  v1::Chat& chat = *record->mutable_chat();
  *chat.mutable_active_time() = ToProto(absl::Now());
  if (session.launched()) {
    if (chat.last_session_id() != session.id()) chat.set_turns(chat.turns() + 1);
    chat.set_last_session_id(session.id());
    // A resume that fails can print the id of a conversation that does not exist.
    if (!session.conversation_id().empty() &&
        (record->conversation_id().empty() || session.executor_succeeded())) {
      record->set_conversation_id(session.conversation_id());
    }
    const std::string& injected = session.style().injected_sha256();
    if (injected != record->injected_sha256()) {
      // A turn that failed may or may not have reached the conversation.
      record->set_injected_sha256(session.executor_succeeded() ? injected : "?");
    }
    for (const auto& [model, usage] : result.cumulative_usage) {
      (*record->mutable_cumulative_usage())[model] = usage;
    }
    if (result.record.has_worktree()) *record->mutable_worktree() = result.record.worktree();
  }
  Journal::SaveChat(*record, batch);
  return ChatStyles(services_).NoteResult(result.record, batch);
}

absl::StatusOr<v1::Chat> Chats::Close(const std::string& tenant, const std::string& name) {
  PERCH_ASSIGN_OR_RETURN(const std::optional<ChatRecord> chat,
                         services_.journal.FindChat(tenant, name));
  if (!chat) return absl::NotFoundError(absl::StrCat(Named(name), " is not open"));
  if (scheduler_.ChatIsBusy(tenant, name)) {
    return absl::FailedPreconditionError(
        absl::StrCat(Named(name), " has a session that has not ended"));
  }
  PERCH_RETURN_IF_ERROR(CloseAll({*chat}));
  return chat->chat();
}

absl::Status Chats::CloseAll(const std::vector<ChatRecord>& chats) {
  if (chats.empty()) return absl::OkStatus();
  Batch batch;
  for (const ChatRecord& chat : chats) {
    Journal::CloseChat(chat, batch);
    ChatStyles::Forget(chat.tenant(), chat.chat().name(), batch);
  }
  PERCH_RETURN_IF_ERROR(services_.database->Write(batch, Durability::kSynced));
  for (const ChatRecord& chat : chats) {
    LogInfo("chat closed", {{"id", chat.chat().id()}});
    CleanUpInBackground(chat);
  }
  return absl::OkStatus();
}

void Chats::CleanUpClosedChats() {
  for (const ChatRecord& chat :
       services_.journal.LoadClosedChats().value_or(std::vector<ChatRecord>())) {
    CleanUpInBackground(chat);
  }
}

void Chats::CleanUpInBackground(const ChatRecord& chat) {
  services_.results.Post([&services = services_, chat] {
    absl::Status status = RemoveTree(LeaseDirectory(services.home, chat.chat().id()));
    if (chat.has_worktree()) status.Update(ReleaseWorktree(services, chat));
    if (!status.ok()) return;
    Batch batch;
    Journal::ForgetClosedChat(chat, batch);
    services.database->Write(batch, Durability::kBuffered).IgnoreError();
  });
}

void Chats::CloseIdleChats() {
  const absl::Duration timeout = services_.config().chat_idle_timeout;
  if (timeout == absl::ZeroDuration()) return;
  // A chat that falls idle from now on cannot expire sooner than this.
  absl::Duration wait = timeout;
  std::vector<ChatRecord> expired;
  for (const ChatRecord& chat : services_.journal.LoadChats().value_or(std::vector<ChatRecord>())) {
    if (scheduler_.ChatIsBusy(chat.tenant(), chat.chat().name())) continue;
    const absl::Duration left = FromProto(chat.chat().active_time()) + timeout - absl::Now();
    if (left > absl::ZeroDuration()) {
      wait = std::min(wait, left);
    } else {
      expired.push_back(chat);
    }
  }
  // A sweep reads every chat, so there must not be one for each expiry.
  wait = std::max(wait, timeout / 100);
  if (!CloseAll(expired).ok()) wait = std::min(wait, absl::Seconds(10));
  next_sweep_ = services_.loop.After(wait, [this] { CloseIdleChats(); });
}

}  // namespace perch
