// Programs that may hang on the network, and must end with whoever wants them.
#pragma once

#include <stop_token>
#include <string>

#include "base/process.h"

namespace perch {

// How long some work may go on, over all its steps.
class Allowance {
 public:
  // A `timeout` of zero is none.
  Allowance(absl::Duration timeout, std::stop_token stop);

  // CANCELLED or DEADLINE_EXCEEDED once it has run out.
  absl::Status Check() const;

  // How often a step that waits calls Check.
  static constexpr absl::Duration kInterval = absl::Milliseconds(20);

 private:
  absl::Duration timeout_;
  absl::Time deadline_;
  std::stop_token stop_;
};

// Runs `program` as RunTool does. Its process group is killed when `allowance` runs out or this
// process dies, and until then a flock on `lock_fd`, which may be -1, stays held.
absl::StatusOr<std::string> RunTethered(Program program, int lock_fd, const Allowance& allowance);

}  // namespace perch
