// What the canary's commands share.
#pragma once

#include <string>

#include "supervisor/cli/context.h"

namespace perch {

Command CanaryBenchCommand();

// Prints the report, and writes it to `html_file` too if there is one.
absl::StatusOr<v1::CanaryReport> PrintCanaryReport(Context& context, const std::string& id,
                                                   const FlagValue& html_file);

}  // namespace perch
