// The Model Context Protocol on stdio. nlohmann/json stays behind this header.
#pragma once

#include <vector>

#include "supervisor/cli/context.h"
#include "supervisor/cli/mcp/tools.h"

namespace perch {

// Answers the lines of `input_fd` on `context.out`, until the input ends or nobody reads the
// output.
absl::Status ServeMcp(const std::vector<Tool>& tools, int input_fd, Context& context);

}  // namespace perch
