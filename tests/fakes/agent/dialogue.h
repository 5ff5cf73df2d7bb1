#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tests/fakes/agent/endpoint.h"
#include "tests/fakes/agent/mcp_client.h"
#include "tests/fakes/agent/process.h"
#include "tests/fakes/wire/api.h"

namespace perch::fakes {

// The outcome of a call of any tool but the shell.
struct ToolOutput {
  // The MCP server's own name for the tool, or empty if the tool is unknown.
  std::string mcp_tool;
  std::string text;
  bool failed = false;
};

// A launch's turns with its model, in one CLI's wire shape.
class Dialogue {
 public:
  Dialogue(Cli cli, Endpoint endpoint);

  void AddUserText(const std::string& text);

  // Sends the turns so far, and blocks. The error is UNAUTHENTICATED for 401 and 403,
  // RESOURCE_EXHAUSTED for 429, and FAILED_PRECONDITION if the CLI would send nothing without a
  // key.
  absl::StatusOr<Answer> Ask();

  // Empty unless the call is for this CLI's shell tool.
  std::optional<std::string> ShellCommand(const ToolCall& call) const;

  // Each of these answers one call of the last reply. CallTool() blocks.
  void AddShellResult(const ToolCall& call, const ShellResult& result);
  ToolOutput CallTool(const ToolCall& call);

 private:
  const char* ShellTool() const;
  const char* ShellArgument() const;
  // What the CLI puts before the name of an MCP tool.
  const char* McpPrefix() const;
  Json Tools();
  Json Request();
  // Moves the last reply and its results into the turns.
  void CloseRound();

  const Cli cli_;
  const Endpoint endpoint_;
  McpClient mcp_;
  Json tools_;
  Json turns_ = Json::array();
  Json reply_;
  std::vector<ToolResult> results_;
};

}  // namespace perch::fakes
