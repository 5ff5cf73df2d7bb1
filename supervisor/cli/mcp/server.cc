#include "supervisor/cli/mcp/server.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "artifacts/projection/masked_text.h"
#include "base/text.h"
#include "supervisor/cli/mcp/running_calls.h"
#include "supervisor/cli/mcp/schema.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

// What a client sent is never copied or printed whole, since both recurse on its depth.
using Json = nlohmann::json;

// Each request of this revision names it, and there is no handshake.
constexpr char kStatelessVersion[] = "2026-07-28";
// The revisions that open with `initialize`, newest first.
constexpr std::array<const char*, 4> kHandshakeVersions = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                           "2024-11-05"};
constexpr char kVersionKey[] = "io.modelcontextprotocol/protocolVersion";
constexpr char kServerInfoKey[] = "io.modelcontextprotocol/serverInfo";
constexpr int kCacheMillis = 3'600'000;

constexpr char kInstructions[] =
    "perch runs coding agents and commands in the background and stores all their output. Call "
    "start_session, then await_session. A result holds an excerpt and refs; read_artifact, "
    "grep_artifact and project_artifact get the rest from a ref.";

// The largest prompt fits, even with every byte escaped.
constexpr size_t kMaxMessageBytes = 8 << 20;
// Tools bound their own results, which masks and replaced bytes can then enlarge.
constexpr size_t kMaxResultBytes = 64 << 10;

enum ErrorCode {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParams = -32602,
  kUnsupportedVersion = -32022,
};

std::string TextOf(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

bool IsId(const Json& value) { return value.is_string() || value.is_number(); }

Json ServerInfo() { return {{"name", "perch"}, {"version", PERCH_VERSION}}; }

Json Introduction() {
  return {{"capabilities", {{"tools", Json::object()}}}, {"instructions", kInstructions}};
}

Json SupportedVersions() {
  Json versions = Json::array({kStatelessVersion});
  for (const char* version : kHandshakeVersions) versions.push_back(version);
  return versions;
}

bool IsHandshakeVersion(const std::string& version) {
  return std::count(kHandshakeVersions.begin(), kHandshakeVersions.end(), version) > 0;
}

Json ToolResult(const absl::StatusOr<std::string>& result) {
  // An error about a value starts with the name of its flag, which is also its argument's.
  const absl::string_view raw =
      result.ok() ? absl::string_view(*result) : absl::StripPrefix(result.status().message(), "--");
  std::string text = MaskedText(std::string(raw)).ShowAll().text;
  if (text.size() > kMaxResultBytes) {
    text = absl::StrCat(Utf8Head(text, kMaxResultBytes), "\n[Cut here. Ask for less.]\n");
  }
  const Json content = {{"type", "text"}, {"text", text}};
  return {{"content", Json::array({content})}, {"isError", !result.ok()}};
}

class Server {
 public:
  Server(const std::vector<Tool>& tools, Context& context)
      : tools_(tools), out_(context.out), calls_(context.home, context.client, context.tenant) {}

  void HandleLine(absl::string_view line) {
    if (line.size() > kMaxMessageBytes) {
      return Fail({}, kInvalidRequest,
                  absl::StrCat("the message is over the limit of ", kMaxMessageBytes, " bytes"));
    }
    if (absl::StripAsciiWhitespace(line).empty()) return;
    const Json message = Json::parse(line.begin(), line.end(), nullptr, /*allow_exceptions=*/false);
    if (message.is_discarded()) return Fail({}, kParseError, "the line is not JSON in UTF-8");
    if (!message.is_object()) {
      return Fail({}, kInvalidRequest, "a message is one JSON object; batches are not supported");
    }
    HandleMessage(message);
  }

  // The first failure to write.
  absl::Status status() {
    const std::lock_guard lock(mutex_);
    return status_;
  }

 private:
  struct Request {
    Json id;
    bool stateless = false;
  };

  void HandleMessage(const Json& message) {
    // This server sends no requests, so a response answers nothing.
    if (message.contains("result") || message.contains("error")) return;
    const Json& id = Member(message, "id");
    const Json& params = Member(message, "params");
    const std::string method = TextOf(Member(message, "method"));
    if (message.contains("id") && !IsId(id)) {
      return Fail({}, kInvalidRequest, "id must be a string or a number");
    }
    if (TextOf(Member(message, "jsonrpc")) != "2.0" || method.empty()) {
      return Fail(id, kInvalidRequest, R"(a message needs "jsonrpc": "2.0" and a method)");
    }
    if (id.is_null()) {
      const Json& cancelled = Member(params, "requestId");
      if (method == "notifications/cancelled" && IsId(cancelled)) calls_.Cancel(cancelled.dump());
      return;
    }
    if (!params.is_null() && !params.is_object()) {
      return Fail(id, kInvalidParams, "params must be an object");
    }
    const std::string version = TextOf(Member(Member(params, "_meta"), kVersionKey));
    if (!version.empty() && version != kStatelessVersion && !IsHandshakeVersion(version)) {
      return Fail(id, kUnsupportedVersion, "unsupported protocol version",
                  {{"supported", SupportedVersions()}, {"requested", version}});
    }
    HandleRequest({id, version == kStatelessVersion}, method, params);
  }

  void HandleRequest(const Request& request, const std::string& method, const Json& params) {
    if (method == "initialize") {
      const std::string wanted = TextOf(Member(params, "protocolVersion"));
      Json result = Introduction();
      result["protocolVersion"] = IsHandshakeVersion(wanted) ? wanted : kHandshakeVersions[0];
      result["serverInfo"] = ServerInfo();
      Answer({request.id}, result);
    } else if (method == "server/discover") {
      Json result = Introduction();
      result["supportedVersions"] = SupportedVersions();
      AnswerForCaching({request.id, /*stateless=*/true}, result);
    } else if (method == "ping") {
      Answer(request, Json::object());
    } else if (method == "tools/list") {
      Json result;
      for (const Tool& tool : tools_) result["tools"].push_back(DescribeTool(tool));
      AnswerForCaching(request, result);
    } else if (method == "tools/call") {
      CallTool(request, params);
    } else {
      Fail(request.id, kMethodNotFound, "unknown method " + Quoted(method));
    }
  }

  void CallTool(const Request& request, const Json& params) {
    const std::string name = TextOf(Member(params, "name"));
    const auto tool = std::find_if(tools_.begin(), tools_.end(),
                                   [&name](const Tool& known) { return known.name == name; });
    if (tool == tools_.end())
      return Fail(request.id, kInvalidParams, "unknown tool " + Quoted(name));
    const Json& given = Member(params, "arguments");
    if (!given.is_null() && !given.is_object()) {
      return Fail(request.id, kInvalidParams, "arguments must be an object");
    }
    const auto reply = [this, request](const absl::StatusOr<std::string>& result) {
      Answer(request, ToolResult(result));
    };
    // A wrong argument is the tool's error and not the protocol's, so that the model sees it.
    absl::StatusOr<ToolArguments> arguments = CheckArguments(*tool, given);
    const absl::Status started =
        arguments.ok() ? calls_.Start(request.id.dump(), *tool, *std::move(arguments), reply)
                       : arguments.status();
    if (!started.ok()) reply(started);
  }

  void AnswerForCaching(const Request& request, Json result) {
    if (request.stateless) {
      result["ttlMs"] = kCacheMillis;
      result["cacheScope"] = "public";
    }
    Answer(request, std::move(result));
  }

  void Answer(const Request& request, Json result) {
    if (request.stateless) {
      result["resultType"] = "complete";
      result["_meta"][kServerInfoKey] = ServerInfo();
    }
    Send({{"jsonrpc", "2.0"}, {"id", request.id}, {"result", std::move(result)}});
  }

  void Fail(const Json& id, ErrorCode code, const std::string& cause, const Json& data = {}) {
    Json error = {{"code", static_cast<int>(code)}, {"message", cause}};
    if (!data.is_null()) error["data"] = data;
    Send({{"jsonrpc", "2.0"}, {"id", id}, {"error", error}});
  }

  // From any thread.
  void Send(const Json& message) {
    const std::string line = message.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
    const std::lock_guard lock(mutex_);
    status_.Update(out_.Write(line));
  }

  const std::vector<Tool>& tools_;
  // Guards the two members below.
  std::mutex mutex_;
  Console& out_;
  absl::Status status_;
  // Last, since its threads reply through the rest until it is destroyed.
  RunningCalls calls_;
};

}  // namespace

absl::Status ServeMcp(const std::vector<Tool>& tools, int input_fd, Context& context) {
  Server server(tools, context);
  std::string buffer(kInputPieceBytes, '\0');
  std::string line;
  while (!context.out.closed() && server.status().ok()) {
    PERCH_ASSIGN_OR_RETURN(const std::string piece, ReadPiece("stdin", input_fd, buffer));
    if (piece.empty()) {
      server.HandleLine(line);
      break;
    }
    for (absl::string_view rest = piece; !rest.empty();) {
      const absl::string_view part = rest.substr(0, rest.find('\n'));
      // Of a line over the limit, only enough is kept to show that.
      if (line.size() <= kMaxMessageBytes) absl::StrAppend(&line, part);
      rest.remove_prefix(part.size());
      if (absl::ConsumePrefix(&rest, "\n")) server.HandleLine(std::exchange(line, ""));
    }
  }
  return server.status();
}

}  // namespace perch
