#include "base/crash_point.h"

#include <csignal>
#include <cstdlib>
#include <functional>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace perch {

void CrashPoint(absl::string_view name, absl::string_view subject) {
  static const char* const kPlan = std::getenv("PERCH_CRASH_AT");
  if (kPlan == nullptr) return;
  static const char* const kSeed = std::getenv("PERCH_CRASH_SEED");
  for (const absl::string_view entry : absl::StrSplit(kPlan, ',')) {
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(entry, ':');
    if (parts.first != name) continue;
    size_t one_in = 0;
    if (!absl::SimpleAtoi(parts.second, &one_in) || one_in == 0) one_in = 1;
    const std::string draw = absl::StrCat(name, subject, kSeed == nullptr ? "" : kSeed);
    if (std::hash<std::string>()(draw) % one_in == 0) raise(SIGKILL);
  }
}

}  // namespace perch
