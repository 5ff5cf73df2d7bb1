// The coding agents that perch can run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch {

enum class Agent { kClaude, kCodex, kOpenCode };

// "claude", "codex" or "opencode": the name in requests and config, and of the program.
absl::string_view NameOf(Agent agent);
// Ignores case.
std::optional<Agent> FindAgent(absl::string_view name);
std::vector<std::string> AgentNames();

}  // namespace perch
