// The fake agent's script. docs/fakes.md describes each step.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "tests/fakes/agent/process.h"
#include "tests/fakes/json.h"
#include "tests/fakes/usage.h"

namespace perch::fakes {

enum class Failure : uint8_t { kAuth, kNoCredentials, kRateLimit, kProvider };

namespace step {

struct Say {
  std::string text;
};
struct Run {
  std::string command;
};
struct Write {
  std::string path;
  std::string content;
};
struct Deny {
  std::string command;
};
struct Converse {
  // Without it, the prompt.
  std::optional<std::string> text;
};
struct Fail {
  Failure failure;
  bool hang;
};
struct Sleep {
  double seconds;
};
struct Hang {
  bool ignore_signals;
};
struct Crash {
  int signal;
};
struct Exit {
  int code;
};
struct Finish {};
struct Flood {
  uint64_t bytes;
  bool one_line;
};
struct Fork {
  Straggler straggler;
  std::string pid_file;
};
struct Raw {
  int fd;
  std::string bytes;
};
struct Record {
  std::string path;
};

}  // namespace step

using Step = std::variant<step::Say, step::Run, step::Write, step::Deny, step::Converse, Usage,
                          step::Fail, step::Sleep, step::Hang, step::Crash, step::Exit,
                          step::Finish, step::Flood, step::Fork, step::Raw, step::Record>;

// Checks the whole list, so that a bad script runs no step at all.
absl::StatusOr<std::vector<Step>> ParseSteps(const Json& list);

}  // namespace perch::fakes
