#include "supervisor/sessions/lifecycle.h"

#include <gtest/gtest.h>

namespace perch {
namespace {

TEST(KeeperGoneTest, NothingOutweighsAMarker) {
  for (const v1::SessionState state :
       {v1::SESSION_STATE_QUEUED, v1::SESSION_STATE_STARTING, v1::SESSION_STATE_RUNNING}) {
    for (int bits = 0; bits < 32; ++bits) {
      const Findings findings{.state = state,
                              .has_exit_file = (bits & 1) != 0,
                              .has_start_marker = true,
                              .cancel_requested = (bits & 2) != 0,
                              .refused = (bits & 4) != 0,
                              .holds_environment = (bits & 8) != 0,
                              .environment_lost = (bits & 16) != 0};
      EXPECT_EQ(OnKeeperGone(findings),
                findings.has_exit_file ? NextStep::kSeal : NextStep::kDeclareLost);
    }
  }
}

TEST(KeeperGoneTest, ARunningSessionWhoseDirectoryVanishedIsLost) {
  EXPECT_EQ(OnKeeperGone({.state = v1::SESSION_STATE_RUNNING}), NextStep::kDeclareLost);
}

TEST(KeeperGoneTest, SpawnsAgainOnlyAFewTimes) {
  Findings findings{.state = v1::SESSION_STATE_STARTING, .failed_keepers = 2};
  EXPECT_EQ(OnKeeperGone(findings), NextStep::kSpawnKeeper);
  findings.failed_keepers = 3;
  EXPECT_EQ(OnKeeperGone(findings), NextStep::kEndKeeperFailed);
}

TEST(KeeperGoneTest, AQueuedSessionNeedsAKeeperOnlyToHoldItsEnvironment) {
  EXPECT_EQ(OnKeeperGone({}), NextStep::kWait);
  EXPECT_EQ(OnKeeperGone({.holds_environment = true}), NextStep::kSpawnKeeper);
}

}  // namespace
}  // namespace perch
