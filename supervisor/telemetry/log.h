// The daemon's log, on stderr. It holds ids, enums, sizes and the store's own errors: never a key,
// a prompt, a label, a command line or anything that an executor printed.
#pragma once

#include <initializer_list>
#include <utility>

#include "absl/strings/string_view.h"

namespace perch {

using LogFields = std::initializer_list<std::pair<absl::string_view, absl::string_view>>;

void LogInfo(absl::string_view event, LogFields fields = {});
void LogWarning(absl::string_view event, LogFields fields = {});

}  // namespace perch
