#include "artifacts/projection/credentials.h"

#include <re2/re2.h>

namespace perch {

std::string MaskCredentials(absl::string_view text) {
  // In each, the first group is context that stays.
  static const LazyRE2 kByPrefix = {
      R"((^|[^A-Za-z0-9])(?:sk-[\w-]{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|xox[abprs]-[\w-]{10,})"
      R"(|AKIA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}))"};
  static const LazyRE2 kByName = {
      R"((?i)((?:api[_-]?key|_token|_secret|password)["']?\s?[=:]\s?["']?|bearer )[\w./+=~-]{12,})"};
  std::string masked(text);
  RE2::GlobalReplace(&masked, *kByPrefix, R"(\1[masked])");
  RE2::GlobalReplace(&masked, *kByName, R"(\1[masked])");
  return masked;
}

}  // namespace perch
