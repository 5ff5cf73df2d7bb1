#include <unistd.h>

#include <utility>

#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/mcp/server.h"
#include "supervisor/cli/mcp/tools.h"
#include "supervisor/cli/run_request.h"
#include "supervisor/client/daemon_process.h"

namespace perch {
namespace {

absl::StatusOr<ExitCode> Mcp(Context& context) {
  std::vector<Tool> tools =
      SessionTools(CallersEnvironment(context), EnclosingSession(context.home));
  for (Tool& tool : ArtifactTools()) tools.push_back(std::move(tool));
  PERCH_RETURN_IF_ERROR(ServeMcp(tools, STDIN_FILENO, context));
  return ExitCode::kOk;
}

}  // namespace

Command McpCommand() {
  return {
      .name = "mcp",
      .summary = "Serve sessions and stored output to an agent, as an MCP server on stdio",
      .examples = {"claude mcp add perch -- perch mcp", "codex mcp add perch -- perch mcp"},
      .run = Mcp,
  };
}

}  // namespace perch
