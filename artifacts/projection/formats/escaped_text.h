// Text inside a JSON string, as MCP results carry logs and more JSON.
#pragma once

#include <vector>

#include "artifacts/projection/window.h"

namespace perch::formats {

// Projects the text that `escaped` stands for, and picks the bytes that spell each of its picks.
// `escaped` is part of `window.raw`, without its quotes. Values are multiplied by `weight`.
void ProjectEscapedText(const Window& window, absl::string_view escaped, float weight, int nesting,
                        std::vector<Pick>& picks);

}  // namespace perch::formats
