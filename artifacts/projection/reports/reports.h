#pragma once

#include <vector>

#include "artifacts/projection/window.h"

namespace perch {

// A line that means nothing without a diagnostic's message. Both are in `Window::lines`.
struct ContextLine {
  uint32_t line = 0;
  uint32_t message = 0;
};

// Corrects the ranker's `values`, one for each line, where a log holds something whose structure is
// known: compiler and linter diagnostics, test reports, stack traces and git's messages.
// Returns the lines that are context, in order.
std::vector<ContextLine> WeighReports(const Window& window, std::vector<float>& values);

}  // namespace perch
