// The format of `codex exec --json`.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/fakes/agent/stream.h"

namespace perch::fakes {
namespace {

const char* Describe(Failure failure) {
  switch (failure) {
    // Without credentials Codex sends its request anyway.
    case Failure::kAuth:
    case Failure::kNoCredentials:
      return "unexpected status 401 Unauthorized: scripted failure, "
             "url: http://127.0.0.1/v1/responses";
    case Failure::kRateLimit:
      return "exceeded retry limit, last status: 429 Too Many Requests";
    case Failure::kProvider:
      break;
  }
  return "We’re currently experiencing high demand, which may cause temporary "
         "errors.";
}

Json CommandItem(const std::string& command, const std::string& output, const Json& exit_code,
                 const char* status) {
  const std::string quoted = absl::StrReplaceAll(command, {{"'", R"('\'')"}});
  return {{"type", "command_execution"},
          {"command", absl::StrCat("/bin/bash -lc '", quoted, "'")},
          {"aggregated_output", output},
          {"exit_code", exit_code},
          {"status", status}};
}

class CodexStream final : public Stream {
 public:
  explicit CodexStream(const Conversation& conversation) : conversation_(conversation) {}

  void Start() override {
    PrintLine({{"type", "thread.started"}, {"thread_id", conversation_.id()}});
    PrintLine({{"type", "turn.started"}});
  }

  void Say(const std::string& text) override {
    CompleteItem({{"type", "agent_message"}, {"text", text}});
  }

  void CommandStarted(const std::string& command) override {
    PrintItem("item.started", CommandItem(command, "", nullptr, "in_progress"));
  }

  void CommandEnded(const std::string& command, const ShellResult& result) override {
    CompleteItem(CommandItem(command, result.output, result.exit_code,
                             result.exit_code == 0 ? "completed" : "failed"));
  }

  void CommandDenied(const std::string& command) override {
    CommandStarted(command);
    CompleteItem(CommandItem(command, "", nullptr, "declined"));
  }

  // A call of an unknown tool leaves no item.
  void ToolCalled(const ToolCall& call, const ToolOutput& output) override {
    if (output.mcp_tool.empty()) return;
    Json item = {{"type", "mcp_tool_call"}, {"server", "perch"}, {"tool", output.mcp_tool},
                 {"arguments", call.input}, {"result", nullptr}, {"error", nullptr},
                 {"status", "in_progress"}};
    PrintItem("item.started", item);
    item["result"]["content"].push_back({{"type", "text"}, {"text", output.text}});
    item["status"] = output.failed ? "failed" : "completed";
    CompleteItem(item);
  }

  void FileWritten(const step::Write& file, bool existed) override {
    const Json change = {{"path", file.path}, {"kind", existed ? "update" : "add"}};
    Json item = {
        {"type", "file_change"}, {"changes", Json::array({change})}, {"status", "in_progress"}};
    PrintItem("item.started", item);
    item["status"] = "completed";
    CompleteItem(item);
  }

  void Retrying(Failure failure) override {
    constexpr int kRetries = 5;
    if (failure == Failure::kRateLimit) return;
    for (int attempt = 1; attempt <= kRetries; ++attempt) {
      PrintLine({{"type", "error"},
                 {"message", absl::StrCat("Reconnecting... ", attempt, "/", kRetries, " (",
                                          Describe(failure), ")")}});
    }
  }

  void Fail(Failure failure) override {
    PrintLine({{"type", "error"}, {"message", Describe(failure)}});
    PrintLine({{"type", "turn.failed"}, {"error", {{"message", Describe(failure)}}}});
  }

  void Finish() override {
    const Usage total = conversation_.total();
    PrintLine({{"type", "turn.completed"},
               {"usage",
                {{"input_tokens", total.InputWithCache()},
                 {"cached_input_tokens", total.cache_read},
                 {"cache_write_input_tokens", total.cache_write},
                 {"output_tokens", total.output},
                 {"reasoning_output_tokens", total.output / 4}}}});
  }

  StopBehaviour Stop(int /*signal*/) override { return {.kills_tool = true, .exit_code = 1}; }

 private:
  void PrintItem(const char* type, const Json& fields) const {
    Json item = {{"id", absl::StrCat("item_", item_number_)}};
    item.update(fields);
    PrintLine({{"type", type}, {"item", item}});
  }

  void CompleteItem(const Json& fields) {
    PrintItem("item.completed", fields);
    ++item_number_;
  }

  const Conversation& conversation_;
  int item_number_ = 0;
};

}  // namespace

std::unique_ptr<Stream> NewCodexStream(const Conversation& conversation) {
  return std::make_unique<CodexStream>(conversation);
}

}  // namespace perch::fakes
