#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "policy/limits.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

absl::StatusOr<ExitCode> ListChats(Context& context) {
  auto request = context.NewRequest<v1::ListChatsRequest>();
  request.set_page_size(kMaxPageSize);
  v1::ListChatsResponse list;
  do {
    PERCH_ASSIGN_OR_RETURN(const auto page, context.client.Call(request));
    list.mutable_chats()->MergeFrom(page.chats());
    MergeUnanswered(page.unanswered_nodes(), *list.mutable_unanswered_nodes());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  context.WarnOfUnanswered(list.unanswered_nodes(), "chats may be missing");
  return context.Print(list, RenderChats(list, absl::Now(), context.out.style()));
}

absl::StatusOr<ExitCode> CloseChat(Context& context) {
  auto request = context.NewRequest<v1::CloseChatRequest>();
  request.set_name(context.operands.words[0]);
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  return context.Print(response, absl::StrCat("closed chat ", Quoted(request.name()), " after ",
                                              Counted(response.chat().turns(), "turn"), "\n"));
}

}  // namespace

Command ChatCommand() {
  return {
      .name = "chat",
      .summary = "List or close the conversations of `run --chat`",
      .examples = {"perch chat ls", "perch chat close review"},
      .subcommands = {{
                          .name = "ls",
                          .summary = "List the open chats",
                          .examples = {"perch chat ls"},
                          .run = ListChats,
                      },
                      {
                          .name = "close",
                          .summary = "Close a chat, so that its name starts a new conversation",
                          .usage = "NAME",
                          .min_operands = 1,
                          .max_operands = 1,
                          .examples = {"perch chat close review"},
                          .run = CloseChat,
                      }},
  };
}

}  // namespace perch
