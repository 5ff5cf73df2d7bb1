#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch {

// A process's variables, by name. Values may be any bytes but NUL.
using Environment = std::map<std::string, std::string>;

Environment CurrentEnvironment();

// The variable's value, or "" if it is not set.
std::string ValueOf(const Environment& environment, const std::string& name);

// Adds "NAME=value". Returns false, and adds nothing, if `entry` is not of that form.
bool AddEntry(absl::string_view entry, Environment& environment);

// As "NAME=value".
std::vector<std::string> ToEntries(const Environment& environment);

}  // namespace perch
