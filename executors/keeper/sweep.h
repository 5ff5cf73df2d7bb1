#pragma once

#include <vector>

#include "executors/keeper/clock.h"

namespace perch {

// The order and timing of the signals that end a step's processes: SIGINT, SIGTERM, then SIGKILL
// until none is left. It is told the time, and sends nothing itself.
class Sweep {
 public:
  explicit Sweep(Millis grace) : grace_(grace) {}

  // Starts with SIGINT now, unless it has started.
  void Begin(Instant now);
  // Goes straight to SIGKILL, for a session that is harming its machine.
  void Kill(Instant now);
  // The step's first process has exited. What it left gets a moment to flush its output and then
  // SIGINT and SIGTERM together, since shells start background jobs with SIGINT ignored.
  void OnLeaderExit(Instant now);

  // The signals to send to every process now.
  std::vector<int> Due(Instant now);
  Instant next_due() const;
  // SIGKILL has not worked for so long that waiting is pointless: what is left is stuck in the
  // kernel or belongs to another user.
  bool gave_up(Instant now) const;

 private:
  Millis grace_;
  Instant interrupt_at_ = kNever;
  Instant terminate_at_ = kNever;
  Instant kill_at_ = kNever;
  Instant first_kill_ = kNever;
  bool interrupted_ = false;
  bool terminated_ = false;
};

}  // namespace perch
