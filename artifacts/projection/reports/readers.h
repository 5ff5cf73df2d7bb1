// Each reader adds the findings of one kind of structure to a sheet, in time linear in its size.
// They run in this order, and most skip the rows that an earlier one knew.
#pragma once

#include "artifacts/projection/reports/sheet.h"

namespace perch::reports {

// Python, Java, JavaScript, Go and Rust traces, and sanitizers' reports.
void ReadStackTraces(Sheet& sheet);
void ReadPytest(Sheet& sheet);
// The other test runners, and every runner's passing tests and summary.
void ReadTestReports(Sheet& sheet);
// Linkers, build tools and git.
void ReadToolMessages(Sheet& sheet);
// Compilers and linters.
void ReadDiagnostics(Sheet& sheet);
// Severe and unusual lines among those that remain.
void ReadLogLines(Sheet& sheet);

}  // namespace perch::reports
