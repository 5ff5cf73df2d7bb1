#include <map>
#include <memory>

#include "base/ids.h"
#include "base/proto_time.h"
#include "policy/limits.h"
#include "policy/style/levels.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/commands/style_files.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

using Chat = std::shared_ptr<FlagValue>;

absl::StatusOr<std::string> NameOf(const FlagValue& chat) {
  if (chat) return *chat;
  return absl::InvalidArgumentError(
      "--chat NAME is needed; `default` under [style] sets every session's level");
}

std::string Describe(const v1::ChatStyle& style) {
  return absl::StrCat(NameOfLevel(style.level()), " (", EnumWords(style.reason()), ")\n");
}

absl::StatusOr<v1::GetChatStyleResponse> Fetch(const FlagValue& chat, Context& context) {
  auto request = context.NewRequest<v1::GetChatStyleRequest>();
  PERCH_ASSIGN_OR_RETURN(*request.mutable_chat(), NameOf(chat));
  return context.client.Call(request);
}

absl::StatusOr<v1::ListChatStylesResponse> FetchAll(Context& context) {
  auto request = context.NewRequest<v1::ListChatStylesRequest>();
  request.set_page_size(kMaxPageSize);
  v1::ListChatStylesResponse list;
  do {
    PERCH_ASSIGN_OR_RETURN(const auto page, context.client.Call(request));
    list.mutable_styles()->MergeFrom(page.styles());
    MergeUnanswered(page.unanswered_nodes(), *list.mutable_unanswered_nodes());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  context.WarnOfUnanswered(list.unanswered_nodes(), "chats may be missing");
  return list;
}

absl::StatusOr<ExitCode> Get(const FlagValue& chat, Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto response, Fetch(chat, context));
  return context.Print(response, Describe(response.style()));
}

template <v1::StyleChange kChange>
absl::StatusOr<ExitCode> Change(const FlagValue& chat, Context& context) {
  auto request = context.NewRequest<v1::ChangeChatStyleRequest>();
  PERCH_ASSIGN_OR_RETURN(*request.mutable_chat(), NameOf(chat));
  request.set_change(kChange);
  request.set_request_id(RandomId());
  if (kChange == v1::STYLE_CHANGE_SET) {
    PERCH_ASSIGN_OR_RETURN(const v1::StyleLevel level, ParseLevel(context.operands.words[0]));
    request.set_level(level);
  }
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  return context.Print(response, Describe(response.style()));
}

absl::StatusOr<ExitCode> History(const FlagValue& chat, Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto response, Fetch(chat, context));
  Table table;
  table.AddHeader({"TIME", "FROM", "TO", "BY"});
  for (const v1::StyleTransition& change : response.style().history()) {
    table.AddRow(
        {{absl::FormatTime("%Y-%m-%d %H:%M:%S", FromProto(change.time()), absl::LocalTimeZone())},
         {NameOfLevel(change.from())},
         {NameOfLevel(change.to())},
         {change.session_id().empty() ? "a call" : "session " + change.session_id()}});
  }
  return context.Print(response, table.Render(context.out.style()));
}

absl::StatusOr<ExitCode> Stats(const FlagValue& chat, Context& context) {
  v1::ListChatStylesResponse list;
  if (chat) {
    PERCH_ASSIGN_OR_RETURN(const auto one, Fetch(chat, context));
    *list.add_styles() = one.style();
  } else {
    PERCH_ASSIGN_OR_RETURN(list, FetchAll(context));
  }
  std::map<v1::StyleLevel, std::pair<uint64_t, uint64_t>> sums;
  for (const v1::ChatStyle& style : list.styles()) {
    for (const v1::LevelObservation& seen : style.observations()) {
      sums[seen.level()].first += seen.turns();
      sums[seen.level()].second += seen.characters();
    }
  }
  Table table;
  table.AddHeader({"LEVEL", "TURNS", "CHARACTERS", "A TURN"});
  for (const auto& [level, sum] : sums) {
    table.AddRow({{NameOfLevel(level)},
                  {absl::StrCat(sum.first)},
                  {absl::StrCat(sum.second)},
                  {absl::StrCat(sum.second / std::max<uint64_t>(sum.first, 1))}});
  }
  return context.Print(
      list,
      table.Render(context.out.style()) +
          "\nThese are observations of final messages. Only `perch canary` measures a saving.\n");
}

absl::StatusOr<ExitCode> List(Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto list, FetchAll(context));
  Table table;
  table.AddHeader({"CHAT", "LEVEL", "REASON"});
  for (const v1::ChatStyle& style : list.styles()) {
    table.AddRow({{style.chat()}, {NameOfLevel(style.level())}, {EnumWords(style.reason())}});
  }
  return context.Print(list, table.Render(context.out.style()));
}

absl::StatusOr<ExitCode> Skills(Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto catalogue, context.client.Call(v1::GetStyleCatalogueRequest()));
  if (!catalogue.error().empty()) return absl::FailedPreconditionError(catalogue.error());
  Table table;
  table.AddHeader({"SKILL", "DESCRIPTION"});
  for (const v1::Skill& skill : catalogue.skills())
    table.AddRow({{skill.name()}, {skill.description()}});
  return context.Print(catalogue, table.Render(context.out.style(), context.out.columns()));
}

struct ShowFlags {
  std::vector<std::string> skills;
  FlagValue profile;
};

absl::StatusOr<ExitCode> Show(const ShowFlags& flags, Context& context) {
  v1::PreviewStyleRequest request;
  PERCH_ASSIGN_OR_RETURN(const v1::StyleLevel level, ParseLevel(context.operands.words[0]));
  request.set_level(level);
  request.mutable_skills()->Assign(flags.skills.begin(), flags.skills.end());
  if (flags.profile) {
    PERCH_ASSIGN_OR_RETURN(const int profile,
                           ParseEnum("--profile", *flags.profile, v1::Profile_descriptor()));
    request.set_profile(static_cast<v1::Profile>(profile));
  }
  PERCH_ASSIGN_OR_RETURN(const auto preview, context.client.Call(request));
  return context.Print(preview, preview.text().empty() ? "" : Paragraph(preview.text()) + "\n");
}

Command ShowTextCommand() {
  const auto flags = std::make_shared<ShowFlags>();
  return {.name = "show",
          .summary = "Print the text that an agent is given at a level",
          .usage = "LEVEL",
          .min_operands = 1,
          .max_operands = 1,
          .flags = {{"--skill", "NAME", "With this skill; repeatable", &flags->skills},
                    {"--profile", "NAME", "With this profile", &flags->profile}},
          .examples = {"perch style show ultra", "perch style show off --skill commit"},
          .run = [flags](Context& context) { return Show(*flags, context); }};
}

Command OfChat(const std::string& name, std::string summary,
               absl::StatusOr<ExitCode> (*run)(const FlagValue&, Context&),
               bool takes_level = false) {
  const Chat chat = std::make_shared<FlagValue>();
  return {.name = name,
          .summary = std::move(summary),
          .usage = takes_level ? "LEVEL" : "",
          .min_operands = takes_level ? 1U : 0U,
          .max_operands = takes_level ? 1U : 0U,
          .flags = {{"--chat", "NAME", "The chat", chat.get()}},
          .examples = {absl::StrCat("perch style ", name, takes_level ? " ultra" : "",
                                    " --chat review")},
          .run = [chat, run](Context& context) { return run(*chat, context); }};
}

}  // namespace

Command StyleCommand() {
  return {
      .name = "style",
      .summary = "Have agents answer briefly: off, lite, full, ultra, micro or a wenyan level",
      .examples = {"perch run --style lite \"Explain this project\"",
                   "perch style set ultra --chat review"},
      .subcommands =
          {
              OfChat("get", "Print a chat's level, and what chose it", Get),
              OfChat("set", "Set a chat's level", Change<v1::STYLE_CHANGE_SET>,
                     /*takes_level=*/true),
              OfChat("cycle", "Move a chat to the next level", Change<v1::STYLE_CHANGE_CYCLE>),
              OfChat("clear", "Let a chat follow the default again",
                     Change<v1::STYLE_CHANGE_CLEAR>),
              OfChat("reset", "The same, and forget its history and its counts",
                     Change<v1::STYLE_CHANGE_RESET>),
              OfChat("history", "List the changes of a chat's level", History),
              OfChat("stats", "Count turns and characters by level, in one open chat or in all",
                     Stats),
              {.name = "list",
               .summary = "List the chats' levels",
               .examples = {"perch style list"},
               .run = List},
              {.name = "skills",
               .summary = "List the skills that `run --skill` can load",
               .examples = {"perch style skills"},
               .run = Skills},
              ShowTextCommand(),
              StyleCompressCommand(),
              StyleImportCommand(),
          },
  };
}

}  // namespace perch
