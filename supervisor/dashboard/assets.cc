#include "supervisor/dashboard/assets.h"

#include "absl/strings/match.h"

// NOLINTBEGIN(bugprone-macro-parentheses, readability-duplicate-include)
#define PERCH_ASSET(symbol, name, path)                                         \
  asm(".pushsection .rodata\nperch_" #symbol ":\n.incbin \"" path               \
      "\"\n"                                                                    \
      "perch_" #symbol "_end:\n.popsection");                                   \
  extern "C" __attribute__((visibility("hidden"))) const char perch_##symbol[], \
      perch_##symbol##_end[];
#include "assets.inc"
#undef PERCH_ASSET

namespace perch {
namespace {

absl::string_view TypeOf(absl::string_view name) {
  if (absl::EndsWith(name, ".js")) return "text/javascript; charset=utf-8";
  if (absl::EndsWith(name, ".css")) return "text/css; charset=utf-8";
  return absl::EndsWith(name, ".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

}  // namespace

std::optional<DashboardAsset> FindAsset(absl::string_view wanted) {
#define PERCH_ASSET(symbol, name, path) \
  if (wanted == name)                   \
    return DashboardAsset{              \
        TypeOf(name),                   \
        {perch_##symbol, static_cast<size_t>(perch_##symbol##_end - perch_##symbol)}};
#include "assets.inc"
  return std::nullopt;
}
// NOLINTEND(bugprone-macro-parentheses, readability-duplicate-include)

}  // namespace perch
