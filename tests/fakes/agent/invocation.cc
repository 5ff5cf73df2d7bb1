#include "tests/fakes/agent/invocation.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

namespace perch::fakes {
namespace {

// Throws what CLI11 throws.
absl::Status ReadFlags(Invocation& invocation) {
  const std::vector<std::string>& argv = invocation.argv;
  const std::string command = argv.size() > 1 ? argv[1] : "";
  std::string resumed_id;
  bool print = false;

  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  app.option_defaults()->take_last();
  app.add_option("-m,--model", invocation.model);
  if (command == "exec") {
    invocation.cli = Cli::kCodex;
    app.add_option("-C,--cd", invocation.directory);
    app.add_option("-c,--config", invocation.overrides)->allow_extra_args(false)->take_all();
    app.add_subcommand("resume")->fallthrough()->add_option("id", resumed_id);
  } else if (command == "run") {
    invocation.cli = Cli::kOpenCode;
    app.add_option("--dir", invocation.directory);
    app.add_option("-s,--session", resumed_id);
  } else {
    app.add_flag("-p,--print", print);
    app.add_option("-r,--resume", resumed_id);
    app.add_option("--settings", invocation.settings);
    app.add_option("--mcp-config", invocation.mcp_configs)->take_all();
    app.add_option("--session-id", invocation.conversation_id);
  }
  // CLI11 takes the arguments last to first, without the program's name.
  app.parse(std::vector<std::string>(argv.rbegin(), argv.rend() - 1));

  if (invocation.cli == Cli::kClaude && !print) {
    return absl::InvalidArgumentError(
        "expected -p (Claude Code), exec (Codex) or run (OpenCode); "
        "see --help");
  }
  invocation.resumes = !resumed_id.empty();
  if (invocation.resumes) invocation.conversation_id = resumed_id;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Invocation> ParseInvocation(std::vector<std::string> argv) {
  Invocation invocation;
  invocation.argv = std::move(argv);
  try {
    if (absl::Status status = ReadFlags(invocation); !status.ok()) return status;
  } catch (const CLI::Error& error) {
    return absl::InvalidArgumentError(error.what());
  }
  return invocation;
}

}  // namespace perch::fakes
