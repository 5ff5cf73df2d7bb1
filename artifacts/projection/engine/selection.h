#pragma once

#include "artifacts/projection/engine/layout.h"

namespace perch {

// Adds to an empty `layout` the most value that it can find within `budget`, and spends what is
// left on the neighbours of that.
void Select(const Material& material, int64_t budget, Layout& layout);

}  // namespace perch
