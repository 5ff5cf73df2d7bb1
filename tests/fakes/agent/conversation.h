#pragma once

#include <string>

#include "absl/status/status.h"
#include "tests/fakes/agent/invocation.h"
#include "tests/fakes/usage.h"

namespace perch::fakes {

// A conversation and what it has used. The totals outlive the launch in a small
// file under the temporary directory, because Claude Code and Codex include
// earlier launches in what they report.
class Conversation {
 public:
  // Resuming an id that has no file starts from zero.
  explicit Conversation(const Invocation& invocation);

  absl::Status Spend(const Usage& usage);

  const std::string& id() const { return id_; }
  Usage this_launch() const { return this_launch_; }
  Usage total() const { return earlier_ + this_launch_; }

 private:
  std::string id_;
  Usage earlier_;
  Usage this_launch_;
};

std::string RandomUuid();

}  // namespace perch::fakes
