// The output of `codex exec --json`.

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "executors/agents/parsers.h"

namespace perch {
namespace {

// Codex gives the HTTP status only in words: "unexpected status 401 …" or "last status: 429 …".
std::optional<int32_t> StatusIn(absl::string_view message) {
  for (const absl::string_view lead : {"unexpected status ", "last status: "}) {
    const size_t start = message.find(lead);
    int32_t status = 0;
    if (start != absl::string_view::npos &&
        absl::SimpleAtoi(message.substr(start + lead.size(), 3), &status)) {
      return status;
    }
  }
  return std::nullopt;
}

// A 500 has no status and a 400 is the provider's bare body, so the provider is the default.
v1::ExitReason ReasonOf(absl::string_view message) {
  return ClassifyFault(StatusIn(message), message, v1::EXIT_REASON_PROVIDER_ERROR);
}

// The cause alone, out of "Reconnecting... 1/5 (CAUSE)" or out of the provider's JSON body.
std::string CauseIn(absl::string_view message) {
  const size_t open = message.find('(');
  if (absl::StartsWith(message, "Reconnecting") && open != absl::string_view::npos &&
      absl::EndsWith(message, ")")) {
    message = message.substr(open + 1, message.size() - open - 2);
  }
  const JsonLine body(message);
  const absl::string_view inner = body.root()["error"]["message"].Text();
  return std::string(inner.empty() ? message : inner);
}

// Empty for an item that is no tool call.
std::string ToolOf(JsonValue item) {
  const absl::string_view type = item["type"].Text();
  if (type == "mcp_tool_call") {
    return absl::StrCat("mcp__", item["server"].Text(), "__", item["tool"].Text());
  }
  if (type == "collab_tool_call" && !item["tool"].Text().empty()) {
    return std::string(item["tool"].Text());
  }
  const bool is_tool = type == "command_execution" || type == "file_change" || type == "web_search";
  return is_tool ? std::string(type) : "";
}

v1::FileChangeKind KindOf(absl::string_view kind) {
  if (kind == "add") return v1::FILE_CHANGE_KIND_ADDED;
  if (kind == "delete") return v1::FILE_CHANGE_KIND_DELETED;
  return v1::FILE_CHANGE_KIND_MODIFIED;
}

void ParseStartedItem(JsonValue item, LineBuilder& line) {
  const std::string tool = ToolOf(item);
  if (tool.empty()) return;
  line.Progress();
  // Only an MCP call sets its arguments apart. The others' are fields of the item.
  const JsonValue arguments = item["arguments"];
  line.AddToolCall(item["id"].Text(), tool, arguments.IsSet() ? arguments : item,
                   item["command"].Text());
}

void ParseEndedTool(JsonValue item, const std::string& tool, LineBuilder& line) {
  const absl::string_view status = item["status"].Text();
  const absl::string_view error = item["error"]["message"].Text();
  const bool failed = status == "failed" || status == "declined" || !error.empty();
  line.Progress();
  line.AddToolResult(
      item["id"].Text(),
      absl::StrCat(item["aggregated_output"].Text(), ContentText(item["result"]["content"]), error),
      failed, item["exit_code"].Int32());
  if (status == "declined" || absl::StrContains(error, "approval")) line.AddDeniedTool(tool);
  if (failed) return;
  for (const JsonValue change : item["changes"].Items()) {
    line.AddFileChange(change["path"].Text(), KindOf(change["kind"].Text()));
  }
}

void ParseCompletedItem(JsonValue item, LineBuilder& line) {
  const absl::string_view type = item["type"].Text();
  if (type == "agent_message") {
    line.Progress();
    line.AddMessage(item["text"].Text());
  } else if (type == "reasoning") {
    line.Progress();
  } else if (type == "error") {
    // A warning, such as one about an unknown model or setting.
    line.AddError(v1::EXIT_REASON_AGENT_ERROR, item["message"].Text());
  } else if (const std::string tool = ToolOf(item); !tool.empty()) {
    ParseEndedTool(item, tool, line);
  }
}

// Codex counts cached tokens as input too, and reasoning as output.
Tokens TokensOf(JsonValue usage) {
  const uint64_t all_input = usage["input_tokens"].Count();
  const uint64_t cache_read = usage["cached_input_tokens"].Count();
  const uint64_t cache_write = usage["cache_write_input_tokens"].Count();
  return {.input = all_input - std::min(all_input, cache_read + cache_write),
          .cache_read = cache_read,
          .cache_write = cache_write,
          .output = usage["output_tokens"].Count()};
}

}  // namespace

void ParseCodexEvent(JsonValue event, LineBuilder& line) {
  const absl::string_view type = event["type"].Text();
  if (type == "thread.started") {
    line.SetConversation(event["thread_id"].Text());
  } else if (type == "turn.started") {
    line.Open();
  } else if (type == "item.started") {
    ParseStartedItem(event["item"], line);
  } else if (type == "item.completed") {
    ParseCompletedItem(event["item"], line);
  } else if (type == "error") {
    const absl::string_view message = event["message"].Text();
    line.AddError(ReasonOf(message), CauseIn(message));
  } else if (type == "turn.completed") {
    line.AddUsage(TokensOf(event["usage"]), /*cumulative=*/true);
    line.Complete();
  } else if (type == "turn.failed") {
    const absl::string_view message = event["error"]["message"].Text();
    line.Fail(ReasonOf(message), CauseIn(message));
  }
}

}  // namespace perch
