// The format of `opencode run --format json`. Each model request is a step that
// a tool call or the end of the run closes.

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "tests/fakes/agent/stream.h"

namespace perch::fakes {
namespace {

Json ApiError(int status) {
  return {
      {"name", "APIError"},
      {"data",
       {{"message", "scripted failure"}, {"statusCode", status}, {"isRetryable", status != 401}}}};
}

Json Describe(Failure failure) {
  switch (failure) {
    case Failure::kAuth:
      return ApiError(401);
    case Failure::kRateLimit:
      return ApiError(429);
    case Failure::kProvider:
      return ApiError(500);
    case Failure::kNoCredentials:
      break;
  }
  return {{"name", "ProviderAuthError"},
          {"data", {{"providerID", "anthropic"}, {"message", "Anthropic API key is missing."}}}};
}

Json BashInput(const std::string& command) {
  return {{"command", command}, {"description", "Scripted command"}};
}

class OpenCodeStream final : public Stream {
 public:
  explicit OpenCodeStream(const Conversation& conversation) : conversation_(conversation) {}

  // OpenCode is silent until the provider answers, and while it retries.
  void Start() override {}
  void Retrying(Failure /*failure*/) override {}

  void Say(const std::string& text) override {
    OpenStep();
    PrintPart("text", {{"type", "text"}, {"text", text}});
  }

  // The call itself shows only once it has ended.
  void CommandStarted(const std::string& /*command*/) override { OpenStep(); }

  void CommandEnded(const std::string& command, const ShellResult& result) override {
    PrintTool("bash",
              {{"status", "completed"},
               {"input", BashInput(command)},
               {"output", result.output},
               {"metadata",
                {{"output", result.output}, {"exit", result.exit_code}, {"truncated", false}}},
               {"title", command}});
  }

  void CommandDenied(const std::string& command) override {
    PrintTool("bash", {{"status", "error"},
                       {"input", BashInput(command)},
                       {"error",
                        "The user has specified a rule which prevents you from "
                        "using this specific tool call."}});
  }

  void ToolCalled(const ToolCall& call, const ToolOutput& output) override {
    PrintTool(call.name, {{"status", output.failed ? "error" : "completed"},
                          {"input", call.input},
                          {output.failed ? "error" : "output", output.text}});
  }

  void FileWritten(const step::Write& file, bool existed) override {
    PrintTool("write", {{"status", "completed"},
                        {"input", {{"filePath", file.path}, {"content", file.content}}},
                        {"output", "Wrote file successfully."},
                        {"metadata", {{"filepath", file.path}, {"exists", existed}}},
                        {"title", file.path}});
  }

  void Fail(Failure failure) override { Print("error", "error", Describe(failure)); }

  void Finish() override {
    OpenStep();
    CloseStep("stop");
  }

  StopBehaviour Stop(int /*signal*/) override { return {.dies_by_signal = true}; }

 private:
  void Print(const char* type, const char* key, Json value) const {
    PrintLine({{"type", type},
               {"timestamp", absl::ToUnixMillis(absl::Now())},
               {"sessionID", conversation_.id()},
               {key, std::move(value)}});
  }

  void PrintPart(const char* type, Json part) {
    part["id"] = absl::StrCat("prt_fake", ++parts_);
    part["messageID"] = absl::StrCat("msg_fake", steps_);
    part["sessionID"] = conversation_.id();
    Print(type, "part", std::move(part));
  }

  void PrintTool(const std::string& name, const Json& state) {
    OpenStep();
    PrintPart("tool_use", {{"type", "tool"},
                           {"tool", name},
                           {"callID", TakeCallId(absl::StrCat("toolu_fake", steps_))},
                           {"state", state}});
    CloseStep("tool-calls");
  }

  void OpenStep() {
    if (std::exchange(in_step_, true)) return;
    ++steps_;
    PrintPart("step_start", {{"type", "step-start"}});
  }

  void CloseStep(const char* reason) {
    const Usage now = conversation_.this_launch();
    const Usage step{now.input - reported_.input, now.cache_read - reported_.cache_read,
                     now.cache_write - reported_.cache_write, now.output - reported_.output};
    const uint64_t reasoning = step.output / 4;
    PrintPart("step_finish",
              {{"type", "step-finish"},
               {"reason", reason},
               {"tokens",
                {{"total", step.InputWithCache() + step.output},
                 {"input", step.input},
                 {"output", step.output - reasoning},
                 {"reasoning", reasoning},
                 {"cache", {{"write", step.cache_write}, {"read", step.cache_read}}}}},
               {"cost", step.CostUsd()}});
    reported_ = now;
    in_step_ = false;
  }

  const Conversation& conversation_;
  Usage reported_;
  int steps_ = 0;
  int parts_ = 0;
  bool in_step_ = false;
};

}  // namespace

std::unique_ptr<Stream> NewOpenCodeStream(const Conversation& conversation) {
  return std::make_unique<OpenCodeStream>(conversation);
}

}  // namespace perch::fakes
