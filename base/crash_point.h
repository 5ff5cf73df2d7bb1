#pragma once

#include "absl/strings/string_view.h"

namespace perch {

// Marks a place where a crash is worth testing. The process kills itself here with SIGKILL if the
// variable PERCH_CRASH_AT says so: a comma-separated list of NAME (always) or NAME:N (for one
// `subject` in N, chosen by a hash of the name, the subject and PERCH_CRASH_SEED).
void CrashPoint(absl::string_view name, absl::string_view subject);

}  // namespace perch
