#include "policy/agent.h"

#include <array>

#include "absl/strings/match.h"

namespace perch {
namespace {

// In the order of `Agent`.
constexpr std::array<const char*, 3> kNames = {"claude", "codex", "opencode"};

}  // namespace

absl::string_view NameOf(Agent agent) { return kNames.at(static_cast<size_t>(agent)); }

std::optional<Agent> FindAgent(absl::string_view name) {
  for (size_t index = 0; index < kNames.size(); ++index) {
    if (absl::EqualsIgnoreCase(name, kNames[index])) return static_cast<Agent>(index);
  }
  return std::nullopt;
}

std::vector<std::string> AgentNames() { return {kNames.begin(), kNames.end()}; }

}  // namespace perch
