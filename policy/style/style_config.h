// The table [style] of the config. docs/style.md describes each key.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "perch/v1/style.pb.h"

namespace perch {

struct StyleConfig {
  // False also turns off `default_level` and projects' levels.
  std::optional<bool> enabled;
  v1::StyleLevel default_level = v1::STYLE_LEVEL_UNSPECIFIED;
  bool lean = false;
  bool auto_clarity = true;
  bool shrink_tools = false;
  bool sanitize_responses = false;
  // These are absolute paths. An empty checkout means the built-in texts.
  std::string checkout;
  std::vector<std::string> trusted_projects;
  std::vector<std::string> search_tools;
};

}  // namespace perch
