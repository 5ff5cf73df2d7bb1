#pragma once

#include <vector>

#include "artifacts/projection/window.h"

namespace perch {

// For each line of a log, its value as a `Pick`. It knows no formats.
std::vector<float> RankLines(const Window& window);

}  // namespace perch
