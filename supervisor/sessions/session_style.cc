#include "supervisor/sessions/session_style.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "base/sha256.h"
#include "executors/keeper/user_message.h"
#include "policy/style/levels.h"
#include "policy/style/style_choice.h"
#include "supervisor/sessions/chat_styles.h"
#include "supervisor/workspace/checkout.h"

namespace perch {
namespace {

using store::v1::SessionRecord;

constexpr int kMaxSkills = 16;
constexpr size_t kMaxProjectFileBytes = 256 << 10;
constexpr v1::StyleLevel kUnset = v1::STYLE_LEVEL_UNSPECIFIED;

absl::StatusOr<std::string> TextFor(const Services& services, v1::StyleLevel level,
                                    const v1::AgentTask& task) {
  return services.style_texts().Compose(level, {task.skills().begin(), task.skills().end()},
                                        task.profile());
}

absl::StatusOr<v1::StyleLevel> ReadProjectFile(const std::string& directory) {
  const std::string path = JoinPath(directory, "AGENTS.md");
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return kUnset;
  PERCH_ASSIGN_OR_RETURN(const std::string text, ReadUntrusted(path, kMaxProjectFileBytes));
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff")) {
    return absl::InvalidArgumentError("it is UTF-16; save it as UTF-8");
  }
  return LevelInProjectFile(text);
}

// From the nearest file that names one, up to the root that is trusted.
absl::StatusOr<v1::StyleLevel> LevelOfProject(const Services& services,
                                              const SessionRecord& record) {
  const v1::Workspace& workspace = record.session().spec().workspace();
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(record.user()));
  std::vector<std::string> roots;
  for (const std::string& project : services.config().style.trusted_projects) {
    if (const absl::StatusOr<std::string> root = RealPath(project); root.ok())
      roots.push_back(*root);
  }
  const auto is_trusted = [&roots](const std::string& directory) {
    return std::ranges::any_of(
        roots, [&](const std::string& root) { return PathWithin(root, directory).has_value(); });
  };
  const bool reads_worktree = record.has_worktree() && record.sets_style() == kUnset;
  std::string directory =
      RealPath(workspace.has_worktree_of() ? workspace.worktree_of() : workspace.directory())
          .value_or("");
  for (; directory.size() > 1 && is_trusted(directory); directory = ParentOf(directory)) {
    const auto inside =
        reads_worktree ? PathWithin(record.worktree().repository(), directory) : std::nullopt;
    PERCH_ASSIGN_OR_RETURN(
        const v1::StyleLevel level,
        ReadProjectFile(inside ? JoinPath(services.worktrees.RootOf(record.worktree()), *inside)
                               : directory));
    if (level != kUnset) return level;
  }
  return kUnset;
}

void Warn(absl::string_view warning, v1::Session& session) {
  const std::string line = OneLine(warning, 500);
  if (std::ranges::count(session.warnings(), line) == 0) session.add_warnings(line);
}

// A chat's diff has its earlier turns' changes too.
bool InheritsChanges(const Services& services, const v1::Session& session) {
  if (session.spec().chat().empty() || !session.worktree().has_diff()) return false;
  const auto chat = services.journal.FindChat(session.tenant(), session.spec().chat());
  if (!chat.ok() || !*chat || (*chat)->chat().turns() == 0) return false;
  const auto before = services.journal.Load((*chat)->chat().last_session_id());
  // With nothing to compare, the agent is not blamed.
  return !before.ok() || !before->session().worktree().has_diff() ||
         before->session().worktree().diff().sha256() == session.worktree().diff().sha256();
}

}  // namespace

absl::Status DraftStyle(const Services& services, SessionRecord& record) {
  const v1::SessionSpec& spec = record.session().spec();
  if (!spec.has_agent()) return absl::OkStatus();
  const v1::AgentTask& task = spec.agent();
  if (!v1::StyleLevel_IsValid(task.style()) || !v1::Profile_IsValid(task.profile()) ||
      task.skills_size() > kMaxSkills) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the style and the profile must be known, and the skills at most ", kMaxSkills));
  }
  PERCH_ASSIGN_OR_RETURN(const std::optional<v1::StyleLevel> sets,
                         LevelSetBy(task.prompt(), services.config().style));
  if (sets && !spec.chat().empty()) {
    if (!spec.verify().empty() || WantsStructuredOutput(task)) {
      return absl::InvalidArgumentError(
          "this message only sets the chat's level, so it takes no check and no structured output");
    }
    record.set_sets_style(*sets);
  } else if (sets && absl::StartsWith(absl::StripLeadingAsciiWhitespace(task.prompt()), "/")) {
    return absl::InvalidArgumentError(
        "/caveman sets a chat's level, so it needs a chat; for one session, ask for a style");
  }
  const v1::StyleLevel wanted = record.sets_style() != kUnset ? record.sets_style() : task.style();
  const absl::Status usable =
      TextFor(services, wanted == kUnset ? v1::STYLE_LEVEL_OFF : wanted, task).status();
  return absl::IsNotFound(usable) ? absl::InvalidArgumentError(usable.message()) : usable;
}

absl::StatusOr<std::string> PlanStyle(const Services& services, SessionRecord& record) {
  v1::Session& session = *record.mutable_session();
  const StyleConfig& config = services.config().style;
  StyleWishes wishes = WishesOf(session, config);
  if (record.sets_style() != kUnset) {
    wishes = {.chat = record.sets_style()};
  } else if (!session.spec().chat().empty()) {
    PERCH_ASSIGN_OR_RETURN(const v1::ChatStyle chat,
                           ChatStyles(services).Get(session.tenant(), session.spec().chat()));
    wishes.chat = chat.stored_level();
  }
  const absl::StatusOr<v1::StyleLevel> project = LevelOfProject(services, record);
  if (!project.ok())
    Warn(absl::StrCat("the style in AGENTS.md is ignored: ", project.status().message()), session);
  wishes.project = project.value_or(kUnset);

  v1::SessionStyle& style = *session.mutable_style() = ResolveStyle(wishes, config);
  if (const absl::Status usable = TextFor(services, style.level(), {}).status(); !usable.ok()) {
    Warn(absl::StrCat("it has no style: ", usable.message()), session);
    style.Clear();
    style.set_level(v1::STYLE_LEVEL_OFF);
    style.set_reason(v1::STYLE_REASON_UNAVAILABLE);
  }
  if (record.sets_style() != kUnset) return "";
  PERCH_ASSIGN_OR_RETURN(std::string text,
                         TextFor(services, style.level(), session.spec().agent()));
  style.set_injected_bytes(text.size());
  if (!text.empty()) style.set_injected_sha256(Sha256Hex(text));
  return text;
}

std::string JudgeProfile(const Services& services, const SessionRecord& record,
                         absl::string_view final_message) {
  const v1::Session& session = record.session();
  if (session.spec().agent().profile() == v1::PROFILE_UNSPECIFIED) return "";
  const std::filesystem::path directory =
      record.has_worktree()
          ? JoinPath(services.worktrees.RootOf(record.worktree()), record.worktree().subdirectory())
          : session.spec().workspace().directory();
  const auto is_file = [&](const std::string& path) {
    const absl::StatusOr<ActingAs> acting = ActAs(record.user());
    std::error_code ignored;
    return acting.ok() && std::filesystem::is_regular_file(directory / path, ignored);
  };
  return FindProfileBreach(session, {final_message, InheritsChanges(services, session), is_file});
}

std::string AnswerStyleMessage(const SessionRecord& record) {
  const v1::SessionStyle& style = record.session().style();
  std::string answer =
      absl::StrCat("This chat's style is now ", NameOfLevel(record.sets_style()), ".");
  if (style.level() == record.sets_style()) return answer;
  return absl::StrCat(answer, " The project's AGENTS.md comes first, and asks for ",
                      NameOfLevel(style.level()), ".");
}

}  // namespace perch
