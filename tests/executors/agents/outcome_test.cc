#include "executors/agents/outcome.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "tests/executors/agents/reading.h"

namespace perch {
namespace {

using keeper::v1::StepExit;
using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr char kCompleted[] = R"({"type":"turn.completed"})";
constexpr char kInterrupted[] =
    R"({"type":"result","is_error":true,"terminal_reason":"aborted_streaming"})";

StepExit Exited(int code, int signal = 0) {
  StepExit exit;
  exit.set_wait_status(W_EXITCODE(code, signal));
  return exit;
}

StepExit Stopped(v1::ExitReason reason) {
  StepExit exit = Exited(0);
  exit.set_stop_reason(reason);
  return exit;
}

Outcome Judge(const StepExit& exit, Agent agent, const std::vector<std::string>& lines) {
  const Transcript transcript = Read(agent, lines).transcript;
  return JudgeExecutor(exit, &transcript);
}

TEST(OutcomeTest, ACommandIsJudgedByItsStatus) {
  EXPECT_EQ(JudgeExecutor(Exited(0), nullptr).reason, v1::EXIT_REASON_COMPLETED);
  EXPECT_EQ(JudgeExecutor(Exited(0), nullptr).detail, "");
  EXPECT_EQ(JudgeExecutor(Exited(9), nullptr).reason, v1::EXIT_REASON_NON_ZERO_EXIT);
  EXPECT_EQ(JudgeExecutor(Exited(0, SIGKILL), nullptr).reason, v1::EXIT_REASON_SIGNAL);
  EXPECT_THAT(JudgeExecutor(Exited(0, SIGKILL), nullptr).detail, HasSubstr("SIGKILL"));
}

TEST(OutcomeTest, AnEmptyRecordIsNoSuccess) {
  EXPECT_EQ(JudgeExecutor({}, nullptr).reason, v1::EXIT_REASON_KEEPER_LOST);
}

TEST(OutcomeTest, TellsAMissingProgramFromAFailedLaunch) {
  StepExit exit;
  for (const int error : {ENOENT, EACCES, ENOEXEC}) {
    exit.set_spawn_errno(error);
    EXPECT_EQ(JudgeExecutor(exit, nullptr).reason, v1::EXIT_REASON_EXECUTOR_MISSING);
  }
  exit.set_spawn_errno(EAGAIN);
  EXPECT_EQ(JudgeExecutor(exit, nullptr).reason, v1::EXIT_REASON_LAUNCH_FAILED);
}

TEST(OutcomeTest, AnAgentNeedsBothExitZeroAndACompletedTurn) {
  EXPECT_EQ(Judge(Exited(0), Agent::kCodex, {kCompleted}).reason, v1::EXIT_REASON_COMPLETED);
  EXPECT_EQ(Judge(Exited(1), Agent::kCodex, {kCompleted}).reason, v1::EXIT_REASON_NON_ZERO_EXIT);
  EXPECT_EQ(Judge(Exited(2), Agent::kCodex, {}).reason, v1::EXIT_REASON_NON_ZERO_EXIT);
  EXPECT_EQ(Judge(Exited(0), Agent::kCodex, {}).reason, v1::EXIT_REASON_INCOMPLETE_STREAM);
  EXPECT_EQ(Judge(Exited(0), Agent::kOpenCode, {OpenCodeFinish("tool-calls")}).reason,
            v1::EXIT_REASON_INCOMPLETE_STREAM);
}

TEST(OutcomeTest, AFailedTurnExplainsTheExitOnOneLineAndSaysWhatToDo) {
  const Outcome outcome = Judge(
      Exited(1), Agent::kCodex,
      {R"({"type":"turn.failed","error":{"message":"unexpected status 401:\n\u001b[31mbad key"}})"});

  EXPECT_EQ(outcome.reason, v1::EXIT_REASON_NO_AUTHENTICATION);
  EXPECT_THAT(outcome.detail, AllOf(HasSubstr("401: bad key"), HasSubstr("codex login")));
}

TEST(OutcomeTest, TheKeepersReasonComesFirst) {
  EXPECT_EQ(Judge(Stopped(v1::EXIT_REASON_CANCELLED), Agent::kCodex, {kCompleted}).reason,
            v1::EXIT_REASON_CANCELLED);
}

TEST(OutcomeTest, AStopNamesTheLastFaultAndNotTheInterruption) {
  for (const v1::ExitReason reason :
       {v1::EXIT_REASON_TIMEOUT, v1::EXIT_REASON_STALLED, v1::EXIT_REASON_NO_AUTHENTICATION}) {
    const Outcome outcome =
        Judge(Stopped(reason), Agent::kClaude, {ClaudeRetry(401), kInterrupted});
    EXPECT_EQ(outcome.reason, reason);
    EXPECT_THAT(outcome.detail, AllOf(HasSubstr("status 401"), HasSubstr("ANTHROPIC_API_KEY")));
  }
}

TEST(OutcomeTest, AnAgentThatLingeredIsJudgedByItsStream) {
  StepExit exit = Exited(0, SIGKILL);
  exit.set_lingered(true);

  EXPECT_EQ(Judge(exit, Agent::kCodex, {kCompleted}).reason, v1::EXIT_REASON_COMPLETED);
  EXPECT_EQ(Judge(exit, Agent::kCodex, {R"({"type":"turn.failed"})"}).reason,
            v1::EXIT_REASON_PROVIDER_ERROR);
}

TEST(OutcomeTest, WhatTheOperatorMustSupplyBlocks) {
  for (const v1::ExitReason reason :
       {v1::EXIT_REASON_NO_AUTHENTICATION, v1::EXIT_REASON_EXECUTOR_MISSING,
        v1::EXIT_REASON_ENVIRONMENT_LOST, v1::EXIT_REASON_BUDGET_EXHAUSTED}) {
    EXPECT_EQ(StateFor(reason), v1::SESSION_STATE_BLOCKED);
  }
  EXPECT_EQ(StateFor(v1::EXIT_REASON_COMPLETED), v1::SESSION_STATE_SUCCEEDED);
  EXPECT_EQ(StateFor(v1::EXIT_REASON_CANCELLED), v1::SESSION_STATE_CANCELLED);
  EXPECT_EQ(StateFor(v1::EXIT_REASON_KEEPER_LOST), v1::SESSION_STATE_LOST);
  EXPECT_EQ(StateFor(v1::EXIT_REASON_RATE_LIMITED), v1::SESSION_STATE_FAILED);
}

}  // namespace
}  // namespace perch
