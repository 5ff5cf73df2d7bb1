#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/process.h"
#include "executors/keeper/channel.h"
#include "executors/keeper/leftovers.h"
#include "executors/keeper/session_directory.h"
#include "executors/keeper/sweep.h"
#include "executors/keeper/watchdog.h"
#include "tests/temporary_directory.h"

namespace perch {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Instant At(int milliseconds) { return Instant() + Millis(milliseconds); }

// A shell that runs itself again and again, and so spends much of its time where /proc shows no
// variables. It ends by itself at last.
class LeftoversTest : public testing::Test {
 protected:
  pid_t StartShell(absl::string_view suffix) {
    const std::string script = absl::StrCat(
        R"([ $1 = 0 ] && echo survived && exit; exec /bin/sh -c "$0" "$0" $(($1 - 1)))", suffix);
    Pipe pipe = MakePipe().value();
    output_ = std::move(pipe.read);
    return Spawn({{"/bin/sh", "-c", script, script, "20000"}, {{"PERCH_SESSION_ID", id_}}},
                 {-1, pipe.write.get(), -1})
        .value();
  }

  const std::string id_ = absl::StrCat("leftover-", getpid());
  UniqueFd output_;
};

TEST_F(LeftoversTest, KillsAProcessThatIsInsideExec) {
  for (int round = 0; round < 20; ++round) {
    const pid_t pid = StartShell("");

    KillLeftovers(id_, {});

    ASSERT_EQ(ReadAll(output_.get(), 100).value(), "");
    waitpid(pid, nullptr, 0);
  }
}

TEST_F(LeftoversTest, KillsProcessesThatKeepHandingOverToAChildAfterTheirLeaderIsGone) {
  for (int round = 0; round < 20; ++round) {
    keeper::v1::StartMarker marker;
    marker.set_pid(StartShell(" &"));
    waitpid(marker.pid(), nullptr, 0);

    KillLeftovers(id_, marker);

    ASSERT_EQ(ReadAll(output_.get(), 100).value(), "");
  }
}

TEST(SessionDirectoryTest, GivesTheRightToLaunchOnceAndThenLeavesTheOutputAlone) {
  const TemporaryDirectory root;
  const SessionDirectory directory(root.path());
  EXPECT_FALSE(directory.ReadStartMarker().value().has_value());
  ASSERT_TRUE(directory.CreateStartMarker().ok());
  ASSERT_TRUE(WriteFile(directory.stdout_file(), "output").ok());

  EXPECT_TRUE(absl::IsAlreadyExists(directory.CreateStartMarker()));
  EXPECT_EQ(ReadFile(directory.stdout_file(), 100).value(), "output");
}

TEST(SessionDirectoryTest, ADamagedMarkerStillCountsAndADamagedExitFileDoesNot) {
  const TemporaryDirectory root;
  ASSERT_TRUE(WriteFile(root / "started", "\xff\xff").ok());
  ASSERT_TRUE(WriteFile(root / "exit", "\xff\xff").ok());

  EXPECT_TRUE(SessionDirectory(root.path()).ReadStartMarker().value().has_value());
  EXPECT_FALSE(SessionDirectory(root.path()).ReadExit().value().has_value());
}

TEST(ChannelTest, CarriesAMessageLargerThanTheSocketAndThenItsEnd) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  std::optional<Channel> sender(UniqueFd{ends[0]});
  Channel receiver(UniqueFd{ends[1]});
  keeper::v1::Park sent;
  sent.set_environment(std::string(3 << 20, 'x'));
  sender->Send(sent);
  EXPECT_TRUE(sender->has_unsent());

  keeper::v1::Park received;
  while (!receiver.Receive(received) && !receiver.closed()) sender->Flush();
  EXPECT_TRUE(received.environment() == sent.environment());
  sender.reset();
  EXPECT_FALSE(receiver.Receive(received));
  EXPECT_TRUE(receiver.closed());
}

TEST(SweepTest, EscalatesAfterEachGraceAndRepeatsOnlyTheKill) {
  Sweep sweep(Millis(1000));
  EXPECT_EQ(sweep.next_due(), kNever);
  sweep.Begin(At(0));
  EXPECT_THAT(sweep.Due(At(0)), ElementsAre(SIGINT));
  EXPECT_THAT(sweep.Due(At(999)), IsEmpty());
  EXPECT_THAT(sweep.Due(At(1000)), ElementsAre(SIGTERM));
  EXPECT_THAT(sweep.Due(At(2000)), ElementsAre(SIGKILL));
  EXPECT_THAT(sweep.Due(sweep.next_due()), ElementsAre(SIGKILL));
  EXPECT_FALSE(sweep.gave_up(At(11'999)));
  EXPECT_TRUE(sweep.gave_up(At(12'000)));
}

TEST(SweepTest, LetsLeftoversFlushBeforeItSignalsThem) {
  Sweep sweep(Millis(1000));
  sweep.OnLeaderExit(At(0));
  EXPECT_THAT(sweep.Due(At(199)), IsEmpty());
  EXPECT_THAT(sweep.Due(At(200)), ElementsAre(SIGINT, SIGTERM));
  EXPECT_THAT(sweep.Due(At(1200)), ElementsAre(SIGKILL));
}

class WatchdogTest : public ::testing::Test {
 protected:
  static keeper::v1::Limits Limits() {
    keeper::v1::Limits limits;
    limits.set_timeout_ms(1000);
    limits.set_stall_ms(100);
    limits.set_linger_ms(10);
    return limits;
  }

  Transcript transcript_;
  bool runs_command_ = false;
  Watchdog watchdog_{Limits(), &transcript_, [this] { return runs_command_; }, At(0)};
};

TEST_F(WatchdogTest, CountsSilenceFromTheLastOutput) {
  watchdog_.OnActivity(At(50));
  EXPECT_FALSE(watchdog_.Check(At(149)));
  EXPECT_EQ(watchdog_.Check(At(150))->reason, v1::EXIT_REASON_STALLED);
}

TEST_F(WatchdogTest, OnlyTheDeadlineBoundsAToolCall) {
  transcript_.open_tool_calls.insert("call");
  EXPECT_EQ(watchdog_.next_check(), At(1000));
  EXPECT_FALSE(watchdog_.Check(At(999)));
  EXPECT_EQ(watchdog_.Check(At(1000))->reason, v1::EXIT_REASON_TIMEOUT);
}

TEST_F(WatchdogTest, ARunningCommandCountsAsLifeUntilItEnds) {
  runs_command_ = true;
  EXPECT_FALSE(watchdog_.Check(At(100)));
  runs_command_ = false;
  EXPECT_EQ(watchdog_.Check(At(200))->reason, v1::EXIT_REASON_STALLED);
}

TEST_F(WatchdogTest, ChatterDoesNotExtendTheLingerButANewTurnDoes) {
  transcript_.turn = ParsedLine::Turn::kCompleted;
  watchdog_.OnActivity(At(0));
  watchdog_.OnActivity(At(9));
  EXPECT_EQ(watchdog_.Check(At(10))->reason, v1::EXIT_REASON_UNSPECIFIED);

  transcript_.turn = ParsedLine::Turn::kOpen;
  watchdog_.OnActivity(At(10));
  EXPECT_FALSE(watchdog_.Check(At(50)));
}

}  // namespace
}  // namespace perch
