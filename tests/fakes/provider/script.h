// The fake provider's script. docs/fakes.md describes each field.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tests/fakes/json.h"
#include "tests/fakes/usage.h"
#include "tests/fakes/wire/api.h"

namespace perch::fakes {

enum class Cut : uint8_t { kNone, kClean, kDrop };

struct Reply {
  std::optional<std::string> text;
  // A command for the shell tool of whichever CLI asks.
  std::optional<std::string> shell;
  std::optional<ToolCall> tool;
  // An HTTP error in place of an answer, with `text` as its message.
  std::optional<unsigned> status;
  std::map<std::string, std::string> headers;
  std::optional<std::string> stop_reason;
  Cut cut = Cut::kNone;
  double delay_seconds = 0;
  Usage usage = kDefaultUsage;
};

// Returns at least one reply. Errors name the file and the entry.
absl::StatusOr<std::vector<Reply>> LoadReplies(const std::string& path);

}  // namespace perch::fakes
