#include "supervisor/sessions/chat_styles.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "base/stored_message.h"
#include "policy/limits.h"
#include "policy/style/levels.h"
#include "policy/style/style_choice.h"
#include "supervisor/sessions/request.h"

namespace perch {
namespace {

constexpr int kMaxHistory = 100;

std::string StyleKey(const std::string& tenant, const std::string& chat) {
  return absl::StrCat("chat-style/", tenant, "/", chat);
}

v1::StyleLevel LevelAfter(v1::StyleLevel level) {
  const size_t position = std::ranges::find(kStyleLevels, level) - kStyleLevels.begin();
  return kStyleLevels[position + 1 < kStyleLevels.size() ? position + 1 : 0];
}

bool IsBlank(const v1::ChatStyle& style) {
  return style.stored_level() == v1::STYLE_LEVEL_UNSPECIFIED && style.history().empty() &&
         style.observations().empty();
}

void Observe(const v1::SessionStyle& turn, v1::ChatStyle& style) {
  auto& all = *style.mutable_observations();
  if (std::ranges::count(all, turn.level(), &v1::LevelObservation::level) == 0) {
    all.Add()->set_level(turn.level());
    std::sort(all.pointer_begin(), all.pointer_end(),
              [](auto* a, auto* b) { return a->level() < b->level(); });
  }
  v1::LevelObservation& seen = *std::ranges::find(all, turn.level(), &v1::LevelObservation::level);
  seen.set_turns(seen.turns() + 1);
  seen.set_characters(seen.characters() + turn.reply_characters());
}

}  // namespace

absl::StatusOr<ChatStyles::Record> ChatStyles::Load(const std::string& tenant,
                                                    const std::string& chat) const {
  if (chat.empty()) return absl::InvalidArgumentError("the chat's name is empty");
  PERCH_RETURN_IF_ERROR(CheckName("the chat's name", chat));
  PERCH_ASSIGN_OR_RETURN(const auto stored,
                         LoadMessage<Record>(*services_.database, StyleKey(tenant, chat)));
  Record record = stored.value_or(Record());
  record.mutable_style()->set_chat(chat);
  return record;
}

v1::ChatStyle ChatStyles::Shown(v1::ChatStyle style) const {
  const v1::SessionStyle next =
      ResolveStyle({.chat = style.stored_level()}, services_.config().style);
  const bool is_available =
      services_.style_texts().Compose(next.level(), {}, v1::PROFILE_UNSPECIFIED).ok();
  style.set_level(is_available ? next.level() : v1::STYLE_LEVEL_OFF);
  style.set_reason(is_available ? next.reason() : v1::STYLE_REASON_UNAVAILABLE);
  return style;
}

void ChatStyles::Store(v1::StyleLevel level, const std::string& session_id,
                       v1::ChatStyle& style) const {
  const v1::StyleLevel before = Shown(style).level();
  style.set_stored_level(level);
  const v1::StyleLevel after = Shown(style).level();
  if (before == after) return;
  if (style.history_size() == kMaxHistory) style.mutable_history()->DeleteSubrange(0, 1);
  v1::StyleTransition& transition = *style.add_history();
  *transition.mutable_time() = ToProto(absl::Now());
  transition.set_from(before);
  transition.set_to(after);
  transition.set_session_id(session_id);
}

absl::StatusOr<v1::ChatStyle> ChatStyles::Get(const std::string& tenant,
                                              const std::string& chat) const {
  PERCH_ASSIGN_OR_RETURN(const Record record, Load(tenant, chat));
  return Shown(record.style());
}

absl::StatusOr<v1::ListChatStylesResponse> ChatStyles::List(
    const std::string& tenant, const v1::ListChatStylesRequest& request) const {
  std::string first;
  if (!absl::WebSafeBase64Unescape(request.page_token(), &first)) {
    return absl::InvalidArgumentError("the page token is not one that this call returned");
  }
  v1::ListChatStylesResponse page;
  PERCH_RETURN_IF_ERROR(
      ScanMessages<Record>(*services_.database, StyleKey(tenant, ""), first, [&](Record record) {
        if (IsBlank(record.style())) return true;
        if (static_cast<size_t>(page.styles_size()) == PageSize(request.page_size())) {
          page.set_next_page_token(absl::WebSafeBase64Escape(record.style().chat()));
          return false;
        }
        record.mutable_style()->clear_history();
        *page.add_styles() = Shown(record.style());
        return true;
      }));
  return page;
}

absl::StatusOr<v1::ChatStyle> ChatStyles::Change(const std::string& tenant,
                                                 const v1::ChangeChatStyleRequest& request) const {
  PERCH_RETURN_IF_ERROR(CheckName("the request id", request.request_id()));
  PERCH_ASSIGN_OR_RETURN(Record record, Load(tenant, request.chat()));
  v1::ChatStyle& style = *record.mutable_style();
  if (!request.request_id().empty() && request.request_id() == record.last_request_id())
    return Shown(style);
  record.set_last_request_id(request.request_id());
  if (request.change() == v1::STYLE_CHANGE_RESET) {
    style.Clear();
    style.set_chat(request.chat());
  } else {
    v1::StyleLevel level = request.level();
    if (request.change() == v1::STYLE_CHANGE_CYCLE) {
      level = LevelAfter(Shown(style).level());
    } else if (request.change() == v1::STYLE_CHANGE_CLEAR) {
      level = v1::STYLE_LEVEL_UNSPECIFIED;
    } else if (request.change() != v1::STYLE_CHANGE_SET || level == v1::STYLE_LEVEL_UNSPECIFIED ||
               !v1::StyleLevel_IsValid(level)) {
      return absl::InvalidArgumentError(
          "the change must be CYCLE, CLEAR, RESET, or SET with a level");
    }
    if (level != v1::STYLE_LEVEL_UNSPECIFIED) {
      PERCH_RETURN_IF_ERROR(
          services_.style_texts().Compose(level, {}, v1::PROFILE_UNSPECIFIED).status());
    }
    Store(level, "", style);
  }
  PERCH_ASSIGN_OR_RETURN(const auto chat, services_.journal.FindChat(tenant, request.chat()));
  if (!chat && IsBlank(style)) return Shown(style);
  Batch batch;
  // The record goes when its chat closes, so there has to be one.
  if (!chat) Journal::SaveChat(Journal::NewChat(tenant, request.chat()), batch);
  batch.Put(StyleKey(tenant, request.chat()), record.SerializeAsString());
  PERCH_RETURN_IF_ERROR(services_.database->Write(batch, Durability::kSynced));
  return Shown(style);
}

absl::Status ChatStyles::NoteResult(const store::v1::SessionRecord& ended, Batch& batch) const {
  const v1::Session& session = ended.session();
  const std::string& chat = session.spec().chat();
  const bool sets_level = session.exit_reason() == v1::EXIT_REASON_STYLE_SET;
  if (chat.empty() || !(sets_level || (session.executor_succeeded() && session.has_style())))
    return absl::OkStatus();
  PERCH_ASSIGN_OR_RETURN(Record record, Load(session.tenant(), chat));
  if (record.last_session_id() == session.id()) return absl::OkStatus();
  record.set_last_session_id(session.id());
  if (sets_level) {
    Store(ended.sets_style(), session.id(), *record.mutable_style());
  } else {
    Observe(session.style(), *record.mutable_style());
  }
  batch.Put(StyleKey(session.tenant(), chat), record.SerializeAsString());
  return absl::OkStatus();
}

void ChatStyles::Forget(const std::string& tenant, const std::string& chat, Batch& batch) {
  batch.Delete(StyleKey(tenant, chat));
}

}  // namespace perch
