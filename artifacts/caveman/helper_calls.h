#pragma once

#include <string>

#include "artifacts/caveman/helper_process.h"
#include "base/status.h"

namespace perch {

// Opens an MCP session with `helper` and returns what its tool `caveman_compress` makes of `text`.
// Both are valid UTF-8. An error never repeats the helper's words, which may quote the text.
absl::StatusOr<std::string> CallCompress(HelperProcess& helper, std::string text);

// Likewise, gets back the original that a proxy's marker names. NOT_FOUND if there is none.
absl::StatusOr<std::string> CallRetrieve(HelperProcess& helper, const std::string& handle);

}  // namespace perch
