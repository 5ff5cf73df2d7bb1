#include "supervisor/sessions/lifecycle.h"

namespace perch {

NextStep OnKeeperGone(const Findings& findings) {
  constexpr int kMaxFailedKeepers = 3;
  if (findings.has_exit_file) return NextStep::kSeal;
  // The executor may have run. Losing a session is better than running it twice. The marker counts
  // in any state, since the journal's last writes may not have survived a power loss.
  if (findings.has_start_marker || findings.state == v1::SESSION_STATE_RUNNING) {
    return NextStep::kDeclareLost;
  }
  if (findings.cancel_requested) return NextStep::kEndCancelled;
  if (findings.refused) return NextStep::kEndRefused;
  if (findings.environment_lost) return NextStep::kEndEnvironmentLost;
  if (findings.failed_keepers >= kMaxFailedKeepers) return NextStep::kEndKeeperFailed;
  const bool needs_keeper =
      findings.state == v1::SESSION_STATE_STARTING || findings.holds_environment;
  return needs_keeper ? NextStep::kSpawnKeeper : NextStep::kWait;
}

}  // namespace perch
