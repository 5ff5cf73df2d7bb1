#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/agent.h"
#include "routing/gateway/tool_outcomes.h"
#include "routing/wire/request.h"

namespace perch {

// Decides which parts of a request are exact-required. Safe to call from any thread.
class Exactness {
 public:
  // `agent` is absent for a command. `exact_tools` are shell patterns, which match in any case.
  // OpenCode needs `outcomes`, which must outlive this.
  Exactness(std::optional<Agent> agent, std::vector<std::string> exact_tools,
            ToolOutcomes* outcomes);

  // The strings that no proxy may see.
  std::vector<JsonSpan> ExactStrings(const ModelRequest& request) const;

 private:
  bool IsExact(const RequestBlock& block, absl::Time deadline) const;
  bool IsOfExactTool(const RequestBlock& result) const;
  bool MayHaveFailed(const RequestBlock& result, absl::Time deadline) const;

  std::optional<Agent> agent_;
  std::vector<std::string> exact_tools_;
  ToolOutcomes* outcomes_;
};

}  // namespace perch
