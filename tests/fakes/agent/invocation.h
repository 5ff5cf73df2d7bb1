#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace perch::fakes {

enum class Cli : uint8_t { kClaude, kCodex, kOpenCode };

// What the fake agent takes from a command line meant for a real CLI.
struct Invocation {
  Cli cli = Cli::kClaude;
  std::vector<std::string> argv;
  std::string model = "fake-model";
  // Empty unless a flag names the conversation.
  std::string conversation_id;
  bool resumes = false;
  // Empty unless a flag names the working directory.
  std::string directory;
  // Claude Code's --settings and --mcp-config, each a file or JSON.
  std::string settings;
  std::vector<std::string> mcp_configs;
  // Codex's -c.
  std::vector<std::string> overrides;
};

// `argv` starts with the program's name. Flags that do not matter are ignored.
absl::StatusOr<Invocation> ParseInvocation(std::vector<std::string> argv);

}  // namespace perch::fakes
