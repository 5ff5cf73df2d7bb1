#include "routing/knowledge/mcp_endpoint.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/ids.h"
#include "routing/http/url.h"
#include "routing/knowledge/json_rpc.h"

namespace perch {
namespace {

constexpr size_t kMaxRequestBytes = 4 << 20;
constexpr int kInvalidRequest = -32600;

void Respond(HttpStream& client, HttpHead head, absl::string_view id, absl::string_view member) {
  head.Set("Content-Type", "application/json");
  client.SendResponse(std::move(head), RpcResponse(id, member)).IgnoreError();
}

void Reject(HttpStream& client, int status, int code, absl::string_view message) {
  Respond(client, {.status = status}, "null", RpcError(code, message));
}

bool IsFromElsewhere(const HttpHead& head) {
  if (!head.Has("origin")) return false;
  const absl::StatusOr<Url> origin = Url::Parse(std::string(head.Get("origin")));
  return !origin.ok() || !origin->IsLoopback();
}

std::string Greet(JsonSpan parameters) {
  const absl::string_view asked = parameters["protocolVersion"].word();
  return RpcResult(absl::Substitute(
      R"({"protocolVersion":"$0","capabilities":{"tools":{}},"serverInfo":{"name":"perch","version":"1"}})",
      IsKnownMcpVersion(asked) ? asked : kLatestMcpVersion));
}

}  // namespace

void McpEndpoint::Serve(HttpStream& client, const HttpHead& head) {
  if (IsFromElsewhere(head)) return Reject(client, 403, kInvalidRequest, "a web page may not call");
  if (head.method != "POST") {
    return client.SendResponse({.status = 405, .fields = {{"Allow", "POST"}}}, "").IgnoreError();
  }
  absl::StatusOr<std::string> body = client.ReadBody(kMaxRequestBytes);
  if (!body.ok()) return Reject(client, 413, kInvalidRequest, body.status().message());
  const JsonDocument document(*std::move(body));
  const JsonSpan message = document.root();
  if (!message) return Reject(client, 400, kParseError, "the body is not one JSON object");
  const std::string method = message["method"].Text();
  if (method.empty() && !message["id"])
    return Reject(client, 400, kInvalidRequest, "there is no method");
  if (head.Has("mcp-protocol-version") && method != "initialize" &&
      !IsKnownMcpVersion(head.Get("mcp-protocol-version"))) {
    return Reject(client, 400, kInvalidRequest, "unsupported version of MCP");
  }
  const std::string session(head.Get("mcp-session-id"));
  if (method == "notifications/cancelled") {
    Cancel({session, std::string(message["params"]["requestId"].raw())});
  }
  if (method.empty() || !message["id"])
    return client.SendResponse({.status = 202}, "").IgnoreError();

  const std::string member = Answer(session, message);
  HttpHead response{.status = 200};
  // It only tells one client's request ids from another's, so it never expires.
  if (method == "initialize") response.Set("Mcp-Session-Id", RandomId());
  if (!member.empty()) return Respond(client, std::move(response), message["id"].raw(), member);
  response.Set("Content-Type", "text/event-stream");
  client.SendResponse(std::move(response), "").IgnoreError();
}

std::string McpEndpoint::Answer(const std::string& session, JsonSpan request) {
  const std::string method = request["method"].Text();
  const JsonSpan parameters = request["params"];
  if (method == "initialize") return Greet(parameters);
  if (method == "ping") return RpcResult("{}");
  if (method == "tools/call") return Call({session, std::string(request["id"].raw())}, parameters);
  if (method != "tools/list") return RpcError(kMethodNotFound, "unknown method");
  if (parameters["cursor"]) return RpcError(kInvalidParameters, "the list has one page");
  return RpcResult(absl::StrCat(R"({"tools":)", tools_.ListTools(), "}"));
}

std::string McpEndpoint::Call(const CallKey& key, JsonSpan parameters) {
  const JsonSpan arguments = parameters["arguments"];
  if (arguments && !arguments.is_object()) {
    return RpcError(kInvalidParameters, "the arguments are not an object");
  }
  std::unique_lock lock(mutex_);
  const auto entry = cancelled_.emplace(key, false);
  lock.unlock();
  std::string member = tools_.CallTool(parameters["name"].Text(), arguments, entry->second);
  lock.lock();
  if (entry->second) member.clear();
  cancelled_.erase(entry);
  return member;
}

void McpEndpoint::Cancel(const CallKey& key) {
  const std::lock_guard lock(mutex_);
  const auto entry = cancelled_.find(key);
  if (entry != cancelled_.end()) entry->second = true;
}

void McpEndpoint::CancelAll() {
  const std::lock_guard lock(mutex_);
  for (auto& [key, cancelled] : cancelled_) cancelled = true;
}

}  // namespace perch
