#include "executors/keeper/watchdog.h"

#include <algorithm>

namespace perch {

Watchdog::Watchdog(const keeper::v1::Limits& limits, const Transcript* transcript,
                   std::function<bool()> runs_command, Instant start)
    : limits_(limits),
      transcript_(transcript),
      runs_command_(std::move(runs_command)),
      deadline_(DeadlineAfter(start, limits.timeout_ms())),
      last_activity_(start) {}

void Watchdog::OnActivity(Instant now) {
  last_activity_ = now;
  // Chatter after the final event does not extend the grace. Only a new turn does.
  const bool ended = transcript_ != nullptr && transcript_->turn_ended();
  linger_deadline_ =
      ended ? std::min(linger_deadline_, DeadlineAfter(now, limits_.linger_ms())) : kNever;
}

std::optional<Watchdog::Verdict> Watchdog::Check(Instant now) {
  if (transcript_ != nullptr && transcript_->turn_ended()) {
    if (now >= std::min(linger_deadline_, deadline_)) return Verdict{};
    return std::nullopt;
  }
  if (transcript_ != nullptr && transcript_->hopeless != v1::EXIT_REASON_UNSPECIFIED) {
    return Verdict{transcript_->hopeless};
  }
  if (now >= deadline_) return Verdict{v1::EXIT_REASON_TIMEOUT};
  if (now >= stall_deadline()) {
    if (!runs_command_()) return Verdict{v1::EXIT_REASON_STALLED};
    last_activity_ = now;
  }
  return std::nullopt;
}

Instant Watchdog::next_check() const {
  return std::min({deadline_, linger_deadline_, stall_deadline()});
}

Instant Watchdog::stall_deadline() const {
  const bool silence_is_expected =
      transcript_ != nullptr &&
      (transcript_->turn_ended() || !transcript_->open_tool_calls.empty());
  return silence_is_expected ? kNever : DeadlineAfter(last_activity_, limits_.stall_ms());
}

}  // namespace perch
