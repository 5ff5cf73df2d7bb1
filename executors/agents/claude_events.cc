// The output of `claude -p --output-format stream-json --verbose`.

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "executors/agents/parsers.h"

namespace perch {
namespace {

// `kind` is Claude Code's own class of an API error, such as "authentication_failed".
v1::ExitReason ReasonOf(absl::string_view kind, JsonValue status, absl::string_view message) {
  if (kind == "authentication_failed" || kind == "no_credential") {
    return v1::EXIT_REASON_NO_AUTHENTICATION;
  }
  if (kind == "rate_limit" || kind == "billing_error") return v1::EXIT_REASON_RATE_LIMITED;
  return ClassifyFault(status.Int32(), message, v1::EXIT_REASON_PROVIDER_ERROR);
}

void ParseSystem(JsonValue event, LineBuilder& line) {
  const absl::string_view subtype = event["subtype"].Text();
  if (subtype == "init") {
    line.Open();
    line.SetModel(event["model"].Text());
  } else if (subtype == "permission_denied") {
    line.AddDeniedTool(event["tool_name"].Text());
  } else if (subtype == "api_retry") {
    const absl::string_view kind = event["error"].Text();
    const JsonValue status = event["error_status"];
    std::string message = status.Int32().has_value()
                              ? absl::StrCat("the provider answered with status ", *status.Int32())
                              : "the provider gave no complete answer";
    if (!kind.empty() && kind != "unknown") absl::StrAppend(&message, ": ", kind);
    line.AddError(ReasonOf(kind, status, ""), message);
  }
}

void ParseAssistant(JsonValue event, LineBuilder& line) {
  const JsonValue message = event["message"];
  const bool from_subagent = event["parent_tool_use_id"].IsSet();
  if (event["is_api_error_message"].IsTrue() || !event["error"].Text().empty()) {
    // Claude Code's own words, not the model's. The main agent's come again in its result.
    if (from_subagent) {
      const std::string text = ContentText(message["content"]);
      line.AddError(ReasonOf(event["error"].Text(), event["api_error_status"], text), text);
    }
    return;
  }
  line.Progress();
  const absl::string_view model = message["model"].Text();
  if (!from_subagent && model != "<synthetic>") line.SetModel(model);
  for (const JsonValue block : message["content"].Items()) {
    const absl::string_view type = block["type"].Text();
    if (type == "text" && !from_subagent) {
      line.AddMessage(block["text"].Text());
    } else if (type == "tool_use") {
      const absl::string_view tool = block["name"].Text();
      line.AddToolCall(block["id"].Text(), tool, block["input"],
                       tool == "Bash" ? block["input"]["command"].Text() : "");
    }
  }
}

// A failed shell command's output starts with the line "Exit code N".
std::optional<int32_t> ExitCodeIn(absl::string_view output) {
  int32_t code = 0;
  const bool found = absl::ConsumePrefix(&output, "Exit code ") &&
                     absl::SimpleAtoi(output.substr(0, output.find('\n')), &code);
  return found ? std::optional(code) : std::nullopt;
}

// The tool that the model called although it was not offered, as in a read-only run.
absl::string_view WithheldToolIn(absl::string_view output) {
  if (!absl::ConsumePrefix(&output, "<tool_use_error>Error: No such tool available: ")) return "";
  return output.substr(0, output.find_first_of(". <"));
}

void ParseUser(JsonValue event, LineBuilder& line) {
  bool succeeded = false;
  for (const JsonValue block : event["message"]["content"].Items()) {
    if (block["type"].Text() != "tool_result") continue;
    const std::string output = ContentText(block["content"]);
    const bool failed = block["is_error"].IsTrue();
    line.Progress();
    line.AddToolResult(block["tool_use_id"].Text(), output, failed,
                       failed ? ExitCodeIn(output) : std::nullopt);
    if (failed) line.AddDeniedTool(WithheldToolIn(output));
    succeeded = succeeded || !failed;
  }
  if (!succeeded) return;
  const JsonValue details = event["tool_use_result"];
  line.AddFileChange(details["filePath"].Text(), details["type"].Text() == "create"
                                                     ? v1::FILE_CHANGE_KIND_ADDED
                                                     : v1::FILE_CHANGE_KIND_MODIFIED);
  line.AddFileChange(details["notebook_path"].Text(), v1::FILE_CHANGE_KIND_MODIFIED);
}

void ParseFailedResult(JsonValue event, LineBuilder& line) {
  const absl::string_view subtype = event["subtype"].Text();
  const absl::string_view ending = event["terminal_reason"].Text();
  if (absl::StartsWith(ending, "aborted")) return line.Interrupt();

  std::string message(event["result"].Text());
  for (const JsonValue error : event["errors"].Items()) {
    absl::StrAppend(&message, message.empty() ? "" : "; ", error.Text());
  }
  const JsonValue status = event["api_error_status"];
  const absl::string_view kind = event["api_error"].Text();
  if (ending == "api_error" || status.IsSet() || !kind.empty()) {
    line.Fail(ReasonOf(kind, status, message), message);
  } else if (absl::StartsWith(subtype, "error_")) {
    line.Fail(v1::EXIT_REASON_AGENT_ERROR, message.empty() ? subtype : message);
  } else {
    line.Fail(ClassifyFault(std::nullopt, message, v1::EXIT_REASON_AGENT_ERROR), message);
  }
}

void ParseResult(JsonValue event, LineBuilder& line) {
  // `usage` leaves out subagents, so only `modelUsage` is the whole bill.
  for (const auto& [model, usage] : event["modelUsage"].Members()) {
    line.AddUsage({.input = usage["inputTokens"].Count(),
                   .cache_read = usage["cacheReadInputTokens"].Count(),
                   .cache_write = usage["cacheCreationInputTokens"].Count(),
                   .output = usage["outputTokens"].Count()},
                  /*cumulative=*/true, model);
  }
  for (const JsonValue denial : event["permission_denials"].Items()) {
    line.AddDeniedTool(denial["tool_name"].Text());
  }
  // Only a plain `false` is success: `subtype` says "success" after an API error too.
  if (!event["is_error"].IsFalse() || absl::StartsWith(event["subtype"].Text(), "error_")) {
    ParseFailedResult(event, line);
  } else if (event["num_turns"].Int32() == 0 && event["result_index"].Count() == 0) {
    const absl::string_view text = event["result"].Text();
    line.Fail(v1::EXIT_REASON_AGENT_ERROR,
              absl::StrCat("the prompt never reached the model", text.empty() ? "" : ": ", text));
  } else {
    line.SetFinalMessage(event["result"].Text());
    line.Complete();
  }
}

}  // namespace

void ParseClaudeEvent(JsonValue event, LineBuilder& line) {
  line.SetConversation(event["session_id"].Text());
  const absl::string_view type = event["type"].Text();
  if (type == "system") {
    ParseSystem(event, line);
  } else if (type == "assistant") {
    ParseAssistant(event, line);
  } else if (type == "user") {
    ParseUser(event, line);
  } else if (type == "result") {
    ParseResult(event, line);
  }
}

}  // namespace perch
