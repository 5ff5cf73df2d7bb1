// Reads a launch's settings from where the real CLI would.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tests/fakes/agent/invocation.h"
#include "tests/fakes/json.h"
#include "tests/fakes/wire/api.h"
#include "tests/fakes/wire/http.h"

namespace perch::fakes {

// Has a URL, a command, or neither if the launch configures no such server.
struct McpServer {
  std::string url;
  Headers headers;
  std::vector<std::string> command;
  // An object of variables to add for the command.
  Json environment;
};

struct Endpoint {
  const Api* api = nullptr;
  std::string url;
  std::string model;
  // With the credential, if there is one.
  Headers headers;
  // The one named "perch".
  McpServer mcp;
};

// Fails if the launch names no base URL.
absl::StatusOr<Endpoint> FindEndpoint(const Invocation& invocation);

}  // namespace perch::fakes
