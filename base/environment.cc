#include "base/environment.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"

namespace perch {

Environment CurrentEnvironment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) AddEntry(*entry, environment);
  return environment;
}

std::string ValueOf(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

bool AddEntry(absl::string_view entry, Environment& environment) {
  const size_t equals = entry.find('=');
  if (equals == 0 || equals == absl::string_view::npos) return false;
  environment[std::string(entry.substr(0, equals))] = std::string(entry.substr(equals + 1));
  return true;
}

std::vector<std::string> ToEntries(const Environment& environment) {
  std::vector<std::string> entries;
  entries.reserve(environment.size());
  for (const auto& [name, value] : environment) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

}  // namespace perch
