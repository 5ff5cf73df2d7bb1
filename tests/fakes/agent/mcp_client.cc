#include "tests/fakes/agent/mcp_client.h"

#include <sys/socket.h>

#include <cerrno>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/fakes/agent/process.h"

namespace perch::fakes {

absl::StatusOr<Json> McpClient::Connect() {
  if (server_.url.empty()) {
    std::vector<std::string> command = {"env"};
    for (const auto& variable : server_.environment.items()) {
      command.push_back(variable.key() + "=" + Text(variable.value()));
    }
    command.insert(command.end(), server_.command.begin(), server_.command.end());
    const absl::StatusOr<int> socket = StartOnSocket(std::move(command));
    if (!socket.ok()) return socket.status();
    child_.reset(fdopen(*socket, "r"));
  }
  absl::StatusOr<Json> result =
      Call("initialize", {{"protocolVersion", "2025-06-18"},
                          {"capabilities", Json::object()},
                          {"clientInfo", {{"name", "perch-fake-agent"}, {"version", "0.0.0"}}}});
  if (result.ok()) result = Send({{"jsonrpc", "2.0"}, {"method", "notifications/initialized"}});
  if (result.ok()) result = Call("tools/list", Json::object());
  if (!result.ok()) return result;
  return At(*result, "tools");
}

absl::StatusOr<Json> McpClient::Call(const std::string& method, const Json& params) {
  absl::StatusOr<Json> response =
      Send({{"jsonrpc", "2.0"}, {"id", ++calls_}, {"method", method}, {"params", params}});
  if (!response.ok()) return response;
  if (response->contains("result")) return At(*response, "result");
  return absl::UnknownError(absl::StrCat(method, ": ", Dump(At(*response, "error"))));
}

absl::StatusOr<Json> McpClient::Send(const Json& message) {
  if (child_ == nullptr) return Post(message);
  std::string line = Dump(message) + "\n";
  if (send(fileno(child_.get()), line.data(), line.size(), MSG_NOSIGNAL) < 0) {
    return absl::ErrnoToStatus(errno, "cannot write to the MCP server");
  }
  if (!message.contains("id")) return Json();
  line.clear();
  for (int byte = getc(child_.get()); byte != EOF; byte = getc(child_.get())) {
    line += static_cast<char>(byte);
    if (byte != '\n') continue;
    Json response = ParseOrDiscard(std::exchange(line, ""));
    if (At(response, "id") == At(message, "id")) return response;
  }
  return absl::UnavailableError("the MCP server ended");
}

absl::StatusOr<Json> McpClient::Post(const Json& message) {
  server_.headers["content-type"] = "application/json";
  server_.headers["accept"] = "application/json, text/event-stream";
  const absl::StatusOr<HttpResponse> response =
      FetchWhole({"POST", server_.url, server_.headers, Dump(message)});
  if (!response.ok()) return response.status();
  if (response->status >= 300)
    return absl::UnavailableError(absl::StrCat("HTTP ", response->status));
  if (const std::string id = Header(response->headers, "mcp-session-id"); !id.empty()) {
    server_.headers["mcp-session-id"] = id;
  }
  if (!message.contains("id")) return Json();
  for (const Json& event : EventData(response->body.front())) {
    if (At(event, "id") == At(message, "id")) return event;
  }
  return ParseOrDiscard(response->body.front());
}

}  // namespace perch::fakes
