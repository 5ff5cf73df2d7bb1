#pragma once

#include <vector>

#include "artifacts/projection/window.h"

namespace perch {

// Corrects the ranker's `values`, one for each line, where a log holds something whose structure is
// known: compiler and linter diagnostics, test reports, stack traces and git's messages.
void WeighReports(const Window& window, std::vector<float>& values);

}  // namespace perch
