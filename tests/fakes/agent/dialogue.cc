#include "tests/fakes/agent/dialogue.h"

#include <iostream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace perch::fakes {
namespace {

constexpr const char* kInstructions = "You are perch-fake-agent.";
constexpr const char* kCodexNamespace = "mcp__perch";

absl::Status HttpError(const HttpResponse& response) {
  const std::string message = absl::StrCat("HTTP ", response.status, ": ", response.body.front());
  if (response.status == 401 || response.status == 403) return absl::UnauthenticatedError(message);
  if (response.status == 429) return absl::ResourceExhaustedError(message);
  return absl::UnavailableError(message);
}

Json Part(const char* type, const std::string& text) { return {{"type", type}, {"text", text}}; }

}  // namespace

Dialogue::Dialogue(Cli cli, Endpoint endpoint)
    : cli_(cli), endpoint_(std::move(endpoint)), mcp_(endpoint_.mcp) {}

void Dialogue::AddUserText(const std::string& text) {
  CloseRound();
  turns_.push_back(endpoint_.api->UserTurn(text));
}

absl::StatusOr<Answer> Dialogue::Ask() {
  Headers headers = endpoint_.headers;
  if (cli_ != Cli::kCodex && !headers.contains("x-api-key") && !headers.contains("authorization")) {
    return absl::FailedPreconditionError("no key");
  }
  CloseRound();
  headers["content-type"] = "application/json";
  const absl::StatusOr<HttpResponse> response =
      FetchWhole({"POST", endpoint_.url, headers, Dump(Request())});
  if (!response.ok()) return response.status();
  if (response->status != 200) return HttpError(*response);
  reply_ = endpoint_.api->FromEvents(response->body.front());
  if (reply_.is_null()) return absl::UnavailableError("the stream lacks its final event");
  return endpoint_.api->Read(reply_);
}

std::optional<std::string> Dialogue::ShellCommand(const ToolCall& call) const {
  if (call.name != ShellTool()) return std::nullopt;
  return Text(At(call.input, ShellArgument()));
}

void Dialogue::AddShellResult(const ToolCall& call, const ShellResult& result) {
  std::string text = result.output;
  const bool marks_failure = cli_ == Cli::kClaude && result.exit_code != 0;
  if (cli_ == Cli::kClaude) {
    if (marks_failure) text = absl::StrCat("Exit code ", result.exit_code, "\n", text);
    absl::StripTrailingAsciiWhitespace(&text);
    if (text.empty()) text = "(Bash completed with no output)";
  } else if (cli_ == Cli::kCodex) {
    text = absl::StrCat("Chunk ID: 000000\nWall time: 0.0000 seconds\nProcess exited with code ",
                        result.exit_code, "\nOriginal token count: ", text.size() / 4,
                        "\nOutput:\n", text);
  } else if (text.empty()) {
    text = "(no output)";
  }
  results_.push_back({call, text, marks_failure});
}

ToolOutput Dialogue::CallTool(const ToolCall& call) {
  const std::string prefix = McpPrefix();
  if (cli_ == Cli::kCodex ? call.name_space != kCodexNamespace : !call.name.starts_with(prefix)) {
    ToolOutput unknown{.text = "unsupported call: " + call.name, .failed = true};
    results_.push_back({call, unknown.text, true});
    return unknown;
  }
  ToolOutput output{.mcp_tool = call.name.substr(prefix.size())};
  const absl::StatusOr<Json> result =
      mcp_.Call("tools/call", {{"name", output.mcp_tool}, {"arguments", call.input}});
  output.failed = !result.ok() || At(*result, "isError") == true;
  if (result.ok()) {
    for (const Json& part : At(*result, "content")) output.text += Text(At(part, "text"));
  } else {
    output.text = std::string(result.status().message());
  }
  Json content = output.text;
  if (cli_ == Cli::kCodex) {
    content = Json::array({Part("input_text", "Wall time: 0.0000 seconds\nOutput:"),
                           Part("input_text", output.text)});
  } else if (cli_ == Cli::kClaude && !output.failed) {
    content = Json::array({Part("text", output.text)});
  }
  results_.push_back({call, content, output.failed});
  return output;
}

const char* Dialogue::ShellTool() const {
  if (cli_ == Cli::kCodex) return "exec_command";
  return cli_ == Cli::kClaude ? "Bash" : "bash";
}

const char* Dialogue::ShellArgument() const { return cli_ == Cli::kCodex ? "cmd" : "command"; }

const char* Dialogue::McpPrefix() const {
  if (cli_ == Cli::kCodex) return "";
  return cli_ == Cli::kClaude ? "mcp__perch__" : "perch_";
}

Json Dialogue::Tools() {
  const Api& api = *endpoint_.api;
  Json schema = {{"type", "object"}};
  schema["properties"][ShellArgument()]["type"] = "string";
  Json tools = Json::array({api.Tool(ShellTool(), schema)});
  if (endpoint_.mcp.url.empty() && endpoint_.mcp.command.empty()) return tools;
  const absl::StatusOr<Json> listed = mcp_.Connect();
  if (!listed.ok()) {
    std::cerr << "perch-fake-agent: MCP server perch: " << listed.status().message() << '\n';
    return tools;
  }
  if (cli_ == Cli::kCodex) {
    tools.push_back({{"type", "namespace"}, {"name", kCodexNamespace}, {"tools", Json::array()}});
  }
  Json& list = cli_ == Cli::kCodex ? tools.back()["tools"] : tools;
  for (const Json& tool : *listed) {
    list.push_back(api.Tool(McpPrefix() + Text(At(tool, "name")), At(tool, "inputSchema")));
  }
  return tools;
}

Json Dialogue::Request() {
  if (tools_.is_null()) tools_ = Tools();
  Json request = {{"model", endpoint_.model}, {"stream", true}, {"tools", tools_}};
  Json turns = turns_;
  if (endpoint_.api == &MessagesApi()) {
    request["max_tokens"] = 32000;
    request["system"] = Json::array({Part("text", kInstructions)});
    turns.back()["content"].back()["cache_control"]["type"] = "ephemeral";
  } else if (endpoint_.api == &ResponsesApi()) {
    request["instructions"] = kInstructions;
    request["store"] = false;
  } else {
    request["stream_options"]["include_usage"] = true;
    const Json system = {{"role", "system"}, {"content", kInstructions}};
    turns.insert(turns.begin(), system);
  }
  request[endpoint_.api->TurnsField()] = std::move(turns);
  return request;
}

void Dialogue::CloseRound() {
  if (!reply_.is_null()) endpoint_.api->AddRound(reply_, results_, turns_);
  reply_ = nullptr;
  results_.clear();
}

}  // namespace perch::fakes
