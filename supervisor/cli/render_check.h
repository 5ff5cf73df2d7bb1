// The report of `perch canary check`, for people and for CI.
#pragma once

#include <string>

#include "perch/v1/check.pb.h"
#include "supervisor/cli/format.h"

namespace perch {

// One line without its line feed.
std::string RenderCheckProgress(const v1::CheckResult& result, Style style);
std::string RenderCheckReport(const v1::CheckReport& report, Style style);
// A test suite for each layer, in which a blocked check is an error.
std::string RenderJunit(const v1::CheckReport& report);

}  // namespace perch
