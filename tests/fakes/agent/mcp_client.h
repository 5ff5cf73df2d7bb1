#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "tests/fakes/agent/endpoint.h"
#include "tests/fakes/json.h"

namespace perch::fakes {

// Speaks to one MCP server, over HTTP or a child's stdio. Each call blocks.
class McpClient {
 public:
  explicit McpClient(McpServer server) : server_(std::move(server)) {}

  // Shakes hands and returns the server's list of tools.
  absl::StatusOr<Json> Connect();

  // Returns the call's "result".
  absl::StatusOr<Json> Call(const std::string& method, const Json& params);

 private:
  // Return the response, or null for a notification.
  absl::StatusOr<Json> Send(const Json& message);
  absl::StatusOr<Json> Post(const Json& message);

  McpServer server_;
  std::unique_ptr<FILE, int (*)(FILE*)> child_{nullptr, fclose};
  int calls_ = 0;
};

}  // namespace perch::fakes
