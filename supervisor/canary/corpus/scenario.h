// The outputs on which `perch canary check` tests storage and projection.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace perch {

// One output of a tool, with what a reader must still find in a small projection of it.
struct Scenario {
  enum class Ending { kSucceeded, kFailed, kCancelled };

  std::string name;
  std::string output;
  // How the command that prints it ends.
  Ending ending = Ending::kSucceeded;
  // Nothing may shorten it: a projection has all of it or only its ref. It then has no facts.
  bool exact_required = false;
  // Each is in `output`, and must be in the projection verbatim.
  std::vector<std::string> facts;
};

// The same on every call and every machine: about 1 MB in all, and at least 16 KiB each.
std::vector<Scenario> BuiltInScenarios();

// Those of a user's TOML file; docs/canary-check.md has its keys. An error is INVALID_ARGUMENT, and
// names the file and the cause.
absl::StatusOr<std::vector<Scenario>> LoadScenarios(const std::string& path);

}  // namespace perch
