// A tool's parameters in JSON: as its schema, and as the arguments of a call.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "supervisor/cli/mcp/tools.h"

namespace perch {

// Null if `object` lacks it, or is no object.
const nlohmann::json& Member(const nlohmann::json& object, const std::string& name);

// Its entry in the answer to tools/list.
nlohmann::json DescribeTool(const Tool& tool);

// An argument that is null counts as absent.
absl::StatusOr<ToolArguments> CheckArguments(const Tool& tool, const nlohmann::json& given);

}  // namespace perch
