#pragma once

#include <chrono>

#include "absl/time/time.h"

namespace perch {

// For measuring waits. It does not move when the wall clock is set, and tells no date.
inline absl::Time SteadyNow() {
  const std::chrono::nanoseconds since_boot = std::chrono::steady_clock::now().time_since_epoch();
  return absl::FromUnixNanos(since_boot.count());
}

}  // namespace perch
