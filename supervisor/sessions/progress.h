#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "perch/v1/session.pb.h"

namespace perch {

// A session as it is now, and how much of its output is durable.
struct Progress {
  static Progress OfEnded(const v1::Session& session) {
    return {std::make_shared<v1::Session>(session), session.stdout().size(),
            session.stderr().size(), true};
  }

  std::shared_ptr<const v1::Session> session;
  uint64_t stdout_bytes = 0;
  uint64_t stderr_bytes = 0;
  // False after a restart, until the keeper has said how much output there is.
  bool output_is_known = false;
};

// Runs on the loop's thread, so it must not block. The last call has a terminal state.
using Observer = std::function<void(const Progress&)>;

}  // namespace perch
