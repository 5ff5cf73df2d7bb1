// The format of `claude -p --output-format stream-json --verbose`.

#include <csignal>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tests/fakes/agent/stream.h"

namespace perch::fakes {
namespace {

struct ApiError {
  int status;  // 0 if no request was made.
  const char* error;
  const char* type;
  const char* text;
};

ApiError Describe(Failure failure) {
  switch (failure) {
    case Failure::kAuth:
      return {401, "authentication_failed", "authentication_error",
              "Failed to authenticate. API Error: 401 scripted failure"};
    case Failure::kNoCredentials:
      return {0, "authentication_failed", "", "Not logged in · Please run /login"};
    case Failure::kRateLimit:
      return {429, "rate_limit", "rate_limit_error",
              "API Error: Request rejected (429) · scripted failure"};
    case Failure::kProvider:
      break;
  }
  return {500, "server_error", "api_error", "API Error: 500 scripted failure"};
}

Json ApiUsage(const Usage& usage) {
  return {{"input_tokens", usage.input},
          {"cache_creation_input_tokens", usage.cache_write},
          {"cache_read_input_tokens", usage.cache_read},
          {"output_tokens", usage.output}};
}

Json TextBlock(const std::string& text) { return {{"type", "text"}, {"text", text}}; }

class ClaudeStream final : public Stream {
 public:
  ClaudeStream(const Conversation& conversation, std::string model, std::string directory)
      : conversation_(conversation), model_(std::move(model)), directory_(std::move(directory)) {}

  void Start() override {
    Print({{"type", "system"},
           {"subtype", "init"},
           {"cwd", directory_},
           {"tools", {"Bash", "Edit", "Read", "Write"}},
           {"mcp_servers", Json::array()},
           {"model", model_},
           {"claude_code_version", "0.0.0"}});
  }

  void Say(const std::string& text) override {
    last_text_ = text;
    Print(Assistant(TextBlock(text)));
  }

  void CommandStarted(const std::string& command) override {
    CallTool("Bash", {{"command", command}});
  }

  void CommandEnded(const std::string& /*command*/, const ShellResult& result) override {
    const std::string output(absl::StripTrailingAsciiWhitespace(result.output));
    if (result.exit_code != 0) {
      ToolError(absl::StrCat("Exit code ", result.exit_code, "\n", output));
      return;
    }
    PrintToolResult(output, false, {{"stdout", output}, {"stderr", ""}, {"interrupted", false}});
  }

  void CommandDenied(const std::string& command) override {
    const std::string message = "Permission to use Bash has been denied.";
    CommandStarted(command);
    denials_.push_back({{"tool_name", "Bash"},
                        {"tool_use_id", open_call_},
                        {"tool_input", {{"command", command}}}});
    Print({{"type", "system"},
           {"subtype", "permission_denied"},
           {"tool_name", "Bash"},
           {"tool_use_id", open_call_},
           {"decision_reason_type", "mode"},
           {"message", message}});
    ToolError(message);
  }

  void ToolCalled(const ToolCall& call, const ToolOutput& output) override {
    CallTool(call.name, call.input);
    if (output.failed) {
      ToolError(output.text);
      return;
    }
    const Json blocks = Json::array({TextBlock(output.text)});
    PrintToolResult(blocks, false, blocks);
  }

  void FileWritten(const step::Write& file, bool existed) override {
    CallTool("Write", {{"file_path", file.path}, {"content", file.content}});
    PrintToolResult("Wrote " + file.path, false,
                    {{"type", existed ? "update" : "create"},
                     {"filePath", file.path},
                     {"content", file.content},
                     {"structuredPatch", Json::array()}});
  }

  void Retrying(Failure failure) override {
    constexpr int kRetries = 2;
    const ApiError error = Describe(failure);
    if (error.status == 0) return;
    for (int attempt = 1; attempt <= kRetries; ++attempt) {
      Print({{"type", "system"},
             {"subtype", "api_retry"},
             {"attempt", attempt},
             {"max_retries", kRetries},
             {"retry_delay_ms", 0},
             {"error_status", error.status},
             {"error", error.error}});
    }
  }

  void Fail(Failure failure) override {
    const ApiError error = Describe(failure);
    const Json cause = error.status == 0 ? Json{{"api_error", "no_credential"}}
                                         : Json{{"api_error_status", error.status},
                                                {"api_error_type", error.type}};
    Json message = Assistant(TextBlock(error.text));
    message["message"]["model"] = "<synthetic>";
    message["error"] = error.error;
    message["is_api_error_message"] = true;
    message.update(cause);
    Print(std::move(message));

    // The real CLI leaves the subtype at "success" here too.
    Json result = {{"is_error", true},
                   {"stop_reason", "stop_sequence"},
                   {"terminal_reason", "api_error"},
                   {"result", error.text}};
    result.update(cause);
    PrintResult(result);
  }

  void Finish() override {
    PrintResult({{"is_error", false},
                 {"stop_reason", "end_turn"},
                 {"terminal_reason", "completed"},
                 {"result", last_text_}});
  }

  StopBehaviour Stop(int signal) override {
    if (signal != SIGINT) return {.kills_tool = true, .exit_code = 143};
    if (!printed_result_) {
      const bool in_tool = !open_call_.empty();
      if (in_tool) ToolError("The tool use was rejected.");
      Print(User(TextBlock("[Request interrupted by user]")));
      PrintResult({{"subtype", "error_during_execution"},
                   {"is_error", true},
                   {"terminal_reason", in_tool ? "aborted_tools" : "aborted_streaming"},
                   {"errors", Json::array({"interrupted"})}});
    }
    return {.kills_tool = true, .exit_code = 0};
  }

 private:
  void Print(Json event) const {
    event["session_id"] = conversation_.id();
    event["uuid"] = RandomUuid();
    PrintLine(event);
  }

  Json Assistant(const Json& block) const {
    // As in the real stream, this usage repeats and its output count is stale.
    Usage usage = conversation_.this_launch();
    usage.output = 1;
    return {{"type", "assistant"},
            {"message",
             {{"id", absl::StrCat("msg_fake", turn_)},
              {"type", "message"},
              {"role", "assistant"},
              {"model", model_},
              {"content", Json::array({block})},
              {"stop_reason", nullptr},
              {"usage", ApiUsage(usage)}}},
            {"parent_tool_use_id", nullptr}};
  }

  static Json User(const Json& block) {
    return {{"type", "user"},
            {"message", {{"role", "user"}, {"content", Json::array({block})}}},
            {"parent_tool_use_id", nullptr}};
  }

  void CallTool(const std::string& name, const Json& input) {
    open_call_ = TakeCallId(absl::StrCat("toolu_fake", turn_));
    Print(Assistant({{"type", "tool_use"}, {"id", open_call_}, {"name", name}, {"input", input}}));
  }

  void PrintToolResult(const Json& content, bool is_error, const Json& details) {
    Json event = User({{"tool_use_id", open_call_},
                       {"type", "tool_result"},
                       {"content", content},
                       {"is_error", is_error}});
    event["tool_use_result"] = details;
    Print(std::move(event));
    open_call_.clear();
    ++turn_;
  }

  void ToolError(const std::string& message) {
    PrintToolResult(message, true, "Error: " + message);
  }

  void PrintResult(const Json& outcome) {
    const Usage total = conversation_.total();
    Json by_model = Json::object();
    if (total.InputWithCache() + total.output > 0) {
      by_model[model_] = {{"inputTokens", total.input},
                          {"outputTokens", total.output},
                          {"cacheReadInputTokens", total.cache_read},
                          {"cacheCreationInputTokens", total.cache_write},
                          {"thinkingTokens", 0},
                          {"costUSD", total.CostUsd()}};
    }
    // "type" is not the first key of the real event either.
    Json result = {{"total_cost_usd", total.CostUsd()},
                   {"usage", ApiUsage(conversation_.this_launch())},
                   {"modelUsage", by_model},
                   {"permission_denials", denials_},
                   {"num_turns", turn_},
                   {"subtype", "success"},
                   {"api_error_status", nullptr},
                   {"type", "result"}};
    result.update(outcome);
    Print(std::move(result));
    printed_result_ = true;
  }

  const Conversation& conversation_;
  const std::string model_;
  const std::string directory_;
  std::string last_text_;
  std::string open_call_;
  Json denials_ = Json::array();
  int turn_ = 1;
  bool printed_result_ = false;
};

}  // namespace

std::unique_ptr<Stream> NewClaudeStream(const Conversation& conversation, std::string model,
                                        std::string directory) {
  return std::make_unique<ClaudeStream>(conversation, std::move(model), std::move(directory));
}

}  // namespace perch::fakes
