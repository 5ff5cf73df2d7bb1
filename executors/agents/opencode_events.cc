// The output of `opencode run --format json`.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "executors/agents/parsers.h"

namespace perch {
namespace {

void AddFileChanges(absl::string_view tool, JsonValue state, LineBuilder& line) {
  const JsonValue metadata = state["metadata"];
  if (tool == "write" || tool == "edit") {
    line.AddFileChange(state["input"]["filePath"].Text(), metadata["exists"].IsFalse()
                                                              ? v1::FILE_CHANGE_KIND_ADDED
                                                              : v1::FILE_CHANGE_KIND_MODIFIED);
  }
  // OpenAI's models get this tool in place of those two.
  if (tool != "apply_patch") return;
  for (const JsonValue file : metadata["files"].Items()) {
    const absl::string_view type = file["type"].Text();
    line.AddFileChange(file["filePath"].Text(), type == "add"      ? v1::FILE_CHANGE_KIND_ADDED
                                                : type == "update" ? v1::FILE_CHANGE_KIND_MODIFIED
                                                                   : v1::FILE_CHANGE_KIND_DELETED);
    line.AddFileChange(file["movePath"].Text(), v1::FILE_CHANGE_KIND_ADDED);
  }
}

bool IsRefusal(absl::string_view error) {
  return absl::StartsWith(error, "The user rejected permission") ||
         absl::StartsWith(error, "The user has specified a rule") ||
         absl::StartsWith(error, "Model tried to call unavailable tool");
}

void ParseTool(JsonValue part, LineBuilder& line) {
  const JsonValue state = part["state"];
  const JsonValue input = state["input"];
  const absl::string_view id = part["callID"].Text();
  // OpenCode hands a call that it cannot make, as of a withheld tool, to a tool named "invalid".
  const bool invalid = part["tool"].Text() == "invalid";
  const absl::string_view tool = (invalid ? input : part)["tool"].Text();
  const absl::string_view error = (invalid ? input : state)["error"].Text();
  const bool failed = invalid || state["status"].Text() == "error";

  line.Progress();
  line.AddToolCall(id, tool, input, tool == "bash" ? input["command"].Text() : "");
  line.AddToolResult(id, failed ? error : state["output"].Text(), failed,
                     state["metadata"]["exit"].Int32());
  if (!failed) {
    AddFileChanges(tool, state, line);
  } else if (IsRefusal(error)) {
    line.AddDeniedTool(tool);
  }
}

void ParseStepFinish(JsonValue part, LineBuilder& line) {
  const JsonValue tokens = part["tokens"];
  line.AddUsage({.input = tokens["input"].Count(),
                 .cache_read = tokens["cache"]["read"].Count(),
                 .cache_write = tokens["cache"]["write"].Count(),
                 .output = tokens["output"].Count() + tokens["reasoning"].Count()},
                /*cumulative=*/false);
  const absl::string_view reason = part["reason"].Text();
  if (reason == "stop") {
    line.Complete();
  } else if (reason == "tool-calls") {
    line.Progress();
  } else if (reason == "length") {
    line.Fail(v1::EXIT_REASON_INCOMPLETE_STREAM, "the model reached its output limit");
  } else if (reason == "content-filter" || reason == "error") {
    line.Fail(v1::EXIT_REASON_PROVIDER_ERROR,
              absl::StrCat("the provider ended its reply with the reason \"", reason, "\""));
  } else {
    line.CutShort();
  }
}

void ParseError(JsonValue error, LineBuilder& line) {
  const absl::string_view name = error["name"].Text();
  const std::optional<int32_t> status = error["data"]["statusCode"].Int32();
  std::string message(error["data"]["message"].Text());
  if (message.empty()) message = std::string(name);
  if (status.has_value()) absl::StrAppend(&message, " (status ", *status, ")");
  if (absl::StartsWith(message, "Unexpected server error")) {
    absl::StrAppend(&message, " (a model that `opencode models` does not list causes this)");
  }

  if (name == "ProviderAuthError") {
    line.Fail(v1::EXIT_REASON_NO_AUTHENTICATION, message);
  } else if (name == "MessageAbortedError") {
    line.Interrupt();
  } else if (name == "MessageOutputLengthError") {
    line.Fail(v1::EXIT_REASON_INCOMPLETE_STREAM, message);
  } else if (name == "ContextOverflowError") {
    // OpenCode may compact the conversation and go on.
    line.AddError(v1::EXIT_REASON_PROVIDER_ERROR, message);
  } else {
    const v1::ExitReason otherwise =
        name == "APIError" ? v1::EXIT_REASON_PROVIDER_ERROR : v1::EXIT_REASON_AGENT_ERROR;
    line.Fail(ClassifyFault(status, message, otherwise), message);
  }
}

}  // namespace

void ParseOpenCodeEvent(JsonValue event, LineBuilder& line) {
  line.SetConversation(event["sessionID"].Text());
  const absl::string_view type = event["type"].Text();
  // A reply that breaks off has a start and may have text, so neither is progress.
  if (type == "step_start") {
    line.Open();
  } else if (type == "text") {
    line.AddMessage(event["part"]["text"].Text());
  } else if (type == "tool_use") {
    ParseTool(event["part"], line);
  } else if (type == "step_finish") {
    ParseStepFinish(event["part"], line);
  } else if (type == "error") {
    ParseError(event["error"], line);
  }
}

}  // namespace perch
