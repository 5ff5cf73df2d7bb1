#include "executors/keeper/sweep.h"

#include <algorithm>
#include <csignal>

namespace perch {
namespace {

constexpr Millis kSettleTime(200);
constexpr Millis kKillInterval(20);
constexpr Millis kPatience(10'000);

}  // namespace

void Sweep::Begin(Instant now) {
  interrupt_at_ = std::min(interrupt_at_, now);
  terminate_at_ = std::min(terminate_at_, now + grace_);
  kill_at_ = std::min(kill_at_, now + 2 * grace_);
}

void Sweep::Kill(Instant now) {
  interrupted_ = terminated_ = true;
  kill_at_ = std::min(kill_at_, now);
}

void Sweep::OnLeaderExit(Instant now) {
  interrupt_at_ = std::min(interrupt_at_, now + kSettleTime);
  terminate_at_ = std::min(terminate_at_, now + kSettleTime);
  kill_at_ = std::min(kill_at_, now + kSettleTime + grace_);
}

std::vector<int> Sweep::Due(Instant now) {
  std::vector<int> signals;
  if (!interrupted_ && now >= interrupt_at_) {
    interrupted_ = true;
    signals.push_back(SIGINT);
  }
  if (!terminated_ && now >= terminate_at_) {
    terminated_ = true;
    signals.push_back(SIGTERM);
  }
  if (now >= kill_at_) {
    first_kill_ = std::min(first_kill_, now);
    kill_at_ = now + kKillInterval;
    signals.push_back(SIGKILL);
  }
  return signals;
}

Instant Sweep::next_due() const {
  return std::min(
      {interrupted_ ? kNever : interrupt_at_, terminated_ ? kNever : terminate_at_, kill_at_});
}

bool Sweep::gave_up(Instant now) const { return first_kill_ <= now - kPatience; }

}  // namespace perch
