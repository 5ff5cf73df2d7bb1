// Durations and sizes as people write them.
#pragma once

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "base/status.h"

namespace perch {

// "90s", "30m", "1h30m", "500ms", "7d". A bare number is seconds. Never negative or infinite.
absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text);

// "4096", "64KiB", "1.5 GB". K, M, G and T alone are powers of 1,024. Case does not matter.
absl::StatusOr<uint64_t> ParseSize(absl::string_view text);

// "512 B", "1.5 MiB".
std::string FormatSize(uint64_t bytes);

}  // namespace perch
