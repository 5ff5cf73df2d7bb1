#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "policy/limits.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int32_t>::max();

struct ListFlags {
  std::vector<std::string> states;
  FlagValue agent;
  FlagValue chat;
  std::vector<std::string> labels;
  FlagValue association;
  FlagValue parent;
  FlagValue limit;
  bool all = false;
  FlagValue page_token;
};

absl::StatusOr<v1::SessionFilter> MakeFilter(const ListFlags& flags) {
  v1::SessionFilter filter;
  for (const std::string& names : flags.states) {
    for (const absl::string_view name : absl::StrSplit(names, ',')) {
      PERCH_ASSIGN_OR_RETURN(const int state,
                             ParseEnum("--state", name, v1::SessionState_descriptor()));
      filter.add_states(static_cast<v1::SessionState>(state));
    }
  }
  PERCH_ASSIGN_OR_RETURN(const auto labels, ParseLabels(flags.labels));
  filter.mutable_labels()->insert(labels.begin(), labels.end());
  filter.set_agent(flags.agent.value_or(""));
  filter.set_chat(flags.chat.value_or(""));
  filter.set_association_id(flags.association.value_or(""));
  filter.set_parent_id(flags.parent.value_or(""));
  return filter;
}

absl::StatusOr<int64_t> LimitOf(const ListFlags& flags) {
  if (!flags.limit) return flags.all ? kNoLimit : kDefaultPageSize;
  if (flags.all) return absl::InvalidArgumentError("give --limit or --all, not both");
  return ParseInteger("--limit", *flags.limit, 1, kNoLimit);
}

absl::StatusOr<ExitCode> List(const ListFlags& flags, Context& context) {
  auto request = context.NewRequest<v1::ListSessionsRequest>();
  PERCH_ASSIGN_OR_RETURN(*request.mutable_filter(), MakeFilter(flags));
  PERCH_ASSIGN_OR_RETURN(const int64_t limit, LimitOf(flags));
  request.set_page_token(flags.page_token.value_or(""));

  v1::ListSessionsResponse list;
  do {
    request.set_page_size(std::min<int64_t>(limit - list.sessions_size(), kMaxPageSize));
    PERCH_ASSIGN_OR_RETURN(auto page, context.client.Call(request));
    for (v1::Session& session : *page.mutable_sessions()) *list.add_sessions() = std::move(session);
    MergeUnanswered(page.unanswered_nodes(), *list.mutable_unanswered_nodes());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty() && list.sessions_size() < limit);
  list.set_next_page_token(request.page_token());
  context.WarnOfUnanswered(list.unanswered_nodes(), "sessions may be missing");

  PERCH_ASSIGN_OR_RETURN(const ExitCode code,
                         context.Print(list, RenderSessions(list, absl::Now(), context.out.style(),
                                                            context.out.columns())));
  if (!context.json && !context.out.closed() && !list.next_page_token().empty()) {
    context.err.Note("for older sessions, add --all or --page-token " + list.next_page_token());
  }
  return code;
}

}  // namespace

Command ListCommand() {
  const auto flags = std::make_shared<ListFlags>();
  return {
      .name = "ls",
      .summary = "List sessions, newest first",
      .flags =
          {
              {"--state", "STATE", "In any of these states, such as queued,running",
               &flags->states},
              {"--agent", "NAME", "Of this agent, or \"command\"", &flags->agent},
              {"--chat", "NAME", "Of this chat", &flags->chat},
              {"--label", "NAME=VALUE", "With this label; repeatable", &flags->labels},
              {"--association", "ID", "With this association id", &flags->association},
              {"--parent", "ID", "That work for this session", &flags->parent},
              {"--limit", "N", "At most this many (default: 50)", &flags->limit},
              {"--all", "", "Every one that matches", &flags->all},
              {"--page-token", "TOKEN", "Go on where an earlier list ended", &flags->page_token},
          },
      .examples = {"perch ls --state queued,running", "perch ls --label team=web --all --json"},
      .run = [flags](Context& context) { return List(*flags, context); },
  };
}

}  // namespace perch
