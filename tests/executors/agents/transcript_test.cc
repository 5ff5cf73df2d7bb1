#include "executors/agents/transcript.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/executors/agents/reading.h"

namespace perch {
namespace {

using ::testing::ElementsAre;

constexpr char kClaudeWorks[] = R"({"type":"assistant","message":{"content":[]}})";

std::string CodexChange(const std::string& path, const std::string& kind) {
  return absl::StrCat(R"({"type":"item.completed","item":{"type":"file_change","changes":[)",
                      R"({"path":")", path, R"(","kind":")", kind, R"("}]}})");
}

std::string CodexCommand(const std::string& stage, size_t id) {
  return absl::StrCat(R"({"type":"item.)", stage, R"(","item":{"type":"command_execution","id":")",
                      id, R"("}})");
}

TEST(TranscriptTest, ThreeRejectionsInARowAreHopeless) {
  const auto hopeless = [](const std::vector<std::string>& lines) {
    return Read(Agent::kClaude, lines).transcript.hopeless;
  };
  const std::string rejected = ClaudeRetry(401);

  EXPECT_EQ(hopeless({rejected, rejected, rejected}), v1::EXIT_REASON_NO_AUTHENTICATION);
  EXPECT_EQ(hopeless({rejected, rejected, kClaudeWorks, rejected}), v1::EXIT_REASON_UNSPECIFIED);
  EXPECT_EQ(hopeless({rejected, rejected, ClaudeRetry(500), rejected}),
            v1::EXIT_REASON_UNSPECIFIED);
}

TEST(TranscriptTest, RepliesThatKeepEndingEarlyAreHopelessThoughEachHasText) {
  std::vector<std::string> lines;
  for (int count = 0; count < Transcript::kMaxCutReplies; ++count) {
    EXPECT_EQ(Read(Agent::kOpenCode, lines).transcript.hopeless, v1::EXIT_REASON_UNSPECIFIED);
    lines.insert(lines.end(), {R"({"type":"step_start"})", R"({"type":"text","part":{"text":"I"}})",
                               OpenCodeFinish("unknown")});
  }
  EXPECT_EQ(Read(Agent::kOpenCode, lines).transcript.hopeless, v1::EXIT_REASON_INCOMPLETE_STREAM);

  lines.insert(lines.begin() + 3, OpenCodeFinish("tool-calls"));
  EXPECT_EQ(Read(Agent::kOpenCode, lines).transcript.hopeless, v1::EXIT_REASON_UNSPECIFIED);
}

TEST(TranscriptTest, ProgressClearsAFault) {
  EXPECT_TRUE(Read(Agent::kClaude, {ClaudeRetry(500)}).transcript.failure.has_value());
  EXPECT_FALSE(
      Read(Agent::kClaude, {ClaudeRetry(500), kClaudeWorks}).transcript.failure.has_value());
}

TEST(TranscriptTest, ASecondTurnUndoesTheEndingAndReplacesCumulativeUsage) {
  const auto result = [](int tokens) {
    return absl::StrCat(R"({"type":"result","is_error":false,"modelUsage":{"m":{"inputTokens":)",
                        tokens, "}}}");
  };
  const std::string init = R"({"type":"system","subtype":"init"})";

  EXPECT_FALSE(Read(Agent::kClaude, {result(5), init}).transcript.turn_ended());
  EXPECT_EQ(
      Read(Agent::kClaude, {result(5), init, result(8)}).transcript.usage.at("m").input_tokens(),
      8);
}

TEST(TranscriptTest, KnowsWhichToolsStillRun) {
  const Transcript transcript =
      Read(Agent::kCodex,
           {CodexCommand("started", 1), CodexCommand("started", 2), CodexCommand("completed", 1)})
          .transcript;

  EXPECT_THAT(transcript.open_tool_calls, ElementsAre("2"));
  EXPECT_EQ(transcript.tool_results, 1);
}

TEST(TranscriptTest, ListsAFileOnceWithWhatItsChangesAmountTo) {
  const auto files = Read(Agent::kCodex, {CodexChange("a", "add"), CodexChange("b", "delete"),
                                          CodexChange("a", "update"), CodexChange("b", "add")})
                         .transcript.changed_files;

  ASSERT_EQ(files.size(), 2);
  EXPECT_EQ(files[0].kind(), v1::FILE_CHANGE_KIND_ADDED);
  EXPECT_EQ(files[1].kind(), v1::FILE_CHANGE_KIND_MODIFIED);
}

TEST(TranscriptTest, StaysBounded) {
  std::vector<std::string> lines;
  for (size_t id = 0; id < Transcript::kMaxListed + 10; ++id) {
    lines.insert(lines.end(), {CodexCommand("started", id), CodexChange(absl::StrCat(id), "add")});
  }

  const Transcript transcript = Read(Agent::kCodex, lines).transcript;

  EXPECT_EQ(transcript.open_tool_calls.size(), Transcript::kMaxListed);
  EXPECT_EQ(transcript.changed_files.size(), Transcript::kMaxListed);
}

}  // namespace
}  // namespace perch
