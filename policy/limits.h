// The stated limits on a request. docs/limits.md repeats them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace perch {

// Codex takes no longer prompt.
inline constexpr size_t kMaxPromptBytes = 1 << 20;
// Codex takes it as one argument, and Linux limits those to 128 KiB after quoting.
inline constexpr size_t kMaxSystemTextBytes = 32 << 10;
// Keys, chat names, association ids, models, and the names and values of labels.
inline constexpr size_t kMaxNameBytes = 256;
inline constexpr size_t kMaxLabels = 32;
// A command line, an agent's extra arguments or a check.
inline constexpr size_t kMaxArgumentBytes = 100 << 10;
inline constexpr size_t kMaxEnvironmentBytes = 1 << 20;
// As NAME=value. Linux takes no longer one.
inline constexpr size_t kMaxVariableBytes = (128 << 10) - 1;

inline constexpr size_t kMaxQueryBytes = 1024;
inline constexpr uint32_t kDefaultProjectionBytes = 4096;
inline constexpr uint32_t kMaxProjectionBytes = 1 << 20;

inline constexpr uint32_t kDefaultPageSize = 50;
inline constexpr uint32_t kMaxPageSize = 1000;

constexpr size_t PageSize(uint32_t requested) {
  return requested == 0 ? kDefaultPageSize : std::min(requested, kMaxPageSize);
}

}  // namespace perch
