#pragma once

#include <chrono>

namespace perch {

// The keeper's deadlines do not move when the wall clock is set.
using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Millis = std::chrono::milliseconds;

inline constexpr Instant kNever = Instant::max();
inline constexpr Millis kFullDiskRetry(200);

// `milliseconds` after `start`, where zero means never.
inline Instant DeadlineAfter(Instant start, uint64_t milliseconds) {
  return milliseconds == 0 ? kNever : start + Millis(milliseconds);
}

}  // namespace perch
