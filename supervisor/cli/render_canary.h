// A canary's report for people.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "perch/v1/canary_service.pb.h"
#include "supervisor/cli/format.h"

namespace perch {

// The first row is the header. Cells may hold any bytes.
using Rows = std::vector<std::vector<Table::Cell>>;

// What the text and the page both show.
std::string DescribeSpend(const v1::CanaryReport& report);
std::string Headline(const v1::CanaryReport& report);
Rows ArmRows(const v1::CanaryReport& report);
Rows CostRows(const v1::CanaryReport& report);
Rows GateRows(const v1::ArmReport& arm);
Rows TaskRows(const v1::CanaryReport& report);
// Sentences on what an arm's verdict belongs to, and on what it lacks.
std::vector<std::string> Remarks(const v1::ArmReport& arm, const v1::CanaryReport& report);
Colour ColourOf(v1::CanaryVerdict verdict);

// Safe to show on a terminal.
std::string RenderCanary(const v1::Canary& canary);
std::string RenderCanaryReport(const v1::CanaryReport& report, Style style);
std::string RenderCanaries(const v1::ListCanariesResponse& list, absl::Time now, Style style);

// One HTML file that loads nothing and runs no script.
std::string RenderCanaryPage(const v1::CanaryReport& report);

}  // namespace perch
