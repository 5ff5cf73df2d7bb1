#pragma once

#include <optional>

#include "absl/strings/string_view.h"

namespace perch {

struct DashboardAsset {
  absl::string_view content_type;
  absl::string_view content;
};

// By its file's name, such as "index.html".
std::optional<DashboardAsset> FindAsset(absl::string_view name);

}  // namespace perch
