#pragma once

#include <functional>
#include <optional>

#include "executors/agents/transcript.h"
#include "executors/keeper/clock.h"
#include "perch/keeper/v1/keeper.pb.h"

namespace perch {

// Decides when a step has had enough time. It is told the time, and does nothing itself.
class Watchdog {
 public:
  struct Verdict {
    // UNSPECIFIED for an agent that only lingers.
    v1::ExitReason reason = v1::EXIT_REASON_UNSPECIFIED;
  };

  // `transcript` is null for a plain command, and otherwise must outlive this. `runs_command` tells
  // whether the agent is in a tool call that its stream does not show.
  Watchdog(const keeper::v1::Limits& limits, const Transcript* transcript,
           std::function<bool()> runs_command, Instant start);

  // Call it after the transcript has taken in the output.
  void OnActivity(Instant now);

  // Nothing while the step may go on.
  std::optional<Verdict> Check(Instant now);
  // Until then, Check's answer changes only through activity.
  Instant next_check() const;

 private:
  Instant stall_deadline() const;

  keeper::v1::Limits limits_;
  const Transcript* transcript_;
  std::function<bool()> runs_command_;
  Instant deadline_;
  Instant last_activity_;
  Instant linger_deadline_ = kNever;
};

}  // namespace perch
