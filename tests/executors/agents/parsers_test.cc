#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/executors/agents/reading.h"

namespace perch {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

v1::ExitReason FailureOf(Agent agent, const std::string& line) {
  const Transcript transcript = Read(agent, {line}).transcript;
  return transcript.turn == ParsedLine::Turn::kFailed ? transcript.failure->reason()
                                                      : v1::EXIT_REASON_UNSPECIFIED;
}

TEST(ClaudeEventsTest, ReadsARunThatEdits) {
  const auto [events, transcript] = Read(
      Agent::kClaude,
      {R"({"type":"system","subtype":"init","session_id":"s1","model":"big"})",
       R"({"type":"assistant","message":{"content":[{"type":"text","text":"Testing."},
           {"type":"tool_use","id":"a","name":"Bash","input":{"command":"make"}}]}})",
       R"({"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"a",
           "is_error":true,"content":"Exit code 2\nno rule"}]}})",
       R"({"type":"user","tool_use_result":{"type":"create","filePath":"/w/Makefile"},"message":
           {"content":[{"type":"tool_result","content":[{"type":"text","text":"made"}]}]}})",
       R"({"type":"result","is_error":false,"result":"Fixed.","modelUsage":{
           "big":{"inputTokens":1,"cacheReadInputTokens":2,"cacheCreationInputTokens":3,
                  "outputTokens":4,"thinkingTokens":2},"small":{"inputTokens":10}}})"});

  ASSERT_EQ(events.size(), 6);
  EXPECT_EQ(events[0].message().text(), "Testing.");
  EXPECT_EQ(events[1].tool_call().command(), "make");
  EXPECT_EQ(events[1].tool_call().input_json(), R"({"command":"make"})");
  EXPECT_EQ(events[2].tool_result().exit_code(), 2);
  EXPECT_EQ(events[3].tool_result().output(), "made");
  EXPECT_EQ(events[4].file_change().kind(), v1::FILE_CHANGE_KIND_ADDED);
  EXPECT_THAT(Buckets(events[5].usage().usage()), ElementsAre(11, 2, 3, 4));
  EXPECT_THAT(Buckets(transcript.usage.at("big")), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(transcript.usage.at("small").basis(), v1::USAGE_BASIS_REPORTED);
  EXPECT_TRUE(transcript.usage_is_cumulative);
  EXPECT_EQ(transcript.turn, ParsedLine::Turn::kCompleted);
  EXPECT_EQ(transcript.final_message, "Fixed.");
  EXPECT_EQ(transcript.conversation_id, "s1");
  EXPECT_EQ(transcript.model, "big");
}

TEST(ClaudeEventsTest, NeitherASubagentNorAnApiErrorSpeaksForTheAgent) {
  const Transcript transcript =
      Read(Agent::kClaude, {R"({"type":"assistant","parent_tool_use_id":null,
                "message":{"model":"big","content":[{"type":"text","text":"mine"}]}})",
                            R"({"type":"assistant","parent_tool_use_id":"t",
                "message":{"model":"small","content":[{"type":"text","text":"theirs"}]}})",
                            R"({"type":"assistant","error":"server_error",
                "message":{"model":"<synthetic>","content":[{"type":"text","text":"500"}]}})"})
          .transcript;

  EXPECT_EQ(transcript.final_message, "mine");
  EXPECT_EQ(transcript.model, "big");
}

TEST(ClaudeEventsTest, ListsRefusedAndWithheldToolsOnce) {
  const Reading reading =
      Read(Agent::kClaude,
           {R"({"type":"system","subtype":"permission_denied","tool_name":"WebFetch"})",
            R"({"type":"user","message":{"content":[{"type":"tool_result","is_error":true,
                "content":"<tool_use_error>Error: No such tool available: Edit. Sorry"}]}})",
            R"({"type":"result","is_error":false,
                "permission_denials":[{"tool_name":"WebFetch"},{"tool_name":"Write"}]})"});

  EXPECT_THAT(reading.transcript.denied_tools, ElementsAre("WebFetch", "Edit", "Write"));
}

TEST(ClaudeEventsTest, TellsFailuresApart) {
  const auto failure = [](const std::string& fields) {
    return FailureOf(Agent::kClaude, R"({"type":"result","is_error":true,)" + fields + "}");
  };
  EXPECT_EQ(failure(R"("subtype":"success","api_error_status":401)"),
            v1::EXIT_REASON_NO_AUTHENTICATION);
  EXPECT_EQ(failure(R"("api_error":"no_credential")"), v1::EXIT_REASON_NO_AUTHENTICATION);
  EXPECT_EQ(failure(R"("api_error_status":429)"), v1::EXIT_REASON_RATE_LIMITED);
  EXPECT_EQ(failure(R"("api_error_status":400,"result":"Credit balance is too low")"),
            v1::EXIT_REASON_RATE_LIMITED);
  EXPECT_EQ(failure(R"("api_error_status":529)"), v1::EXIT_REASON_PROVIDER_ERROR);
  EXPECT_EQ(failure(R"("terminal_reason":"api_error")"), v1::EXIT_REASON_PROVIDER_ERROR);
  EXPECT_EQ(failure(R"("subtype":"error_max_turns")"), v1::EXIT_REASON_AGENT_ERROR);
  EXPECT_EQ(failure(R"("terminal_reason":"aborted_tools")"), v1::EXIT_REASON_INCOMPLETE_STREAM);
}

TEST(ClaudeEventsTest, AResultThatShowsNoWorkIsNoSuccess) {
  EXPECT_EQ(FailureOf(Agent::kClaude, R"({"type":"result","is_error":false,"num_turns":0})"),
            v1::EXIT_REASON_AGENT_ERROR);
  EXPECT_EQ(FailureOf(Agent::kClaude, R"({"type":"result","is_error":"no"})"),
            v1::EXIT_REASON_AGENT_ERROR);
}

TEST(CodexEventsTest, ReadsARunThatEdits) {
  const auto [events, transcript] = Read(
      Agent::kCodex,
      {R"({"type":"thread.started","thread_id":"t1"})",
       R"({"type":"item.completed","item":{"type":"error","message":"odd model"}})",
       R"({"type":"item.started","item":{"id":"a","type":"command_execution","command":"ls"}})",
       R"({"type":"item.completed","item":{"id":"a","type":"command_execution",
           "aggregated_output":"x","exit_code":0}})",
       R"({"type":"item.completed","item":{"type":"file_change","status":"completed",
           "changes":[{"path":"/w/x","kind":"delete"}]}})",
       CodexMessage("Gone."),
       R"({"type":"turn.completed","usage":{"input_tokens":100,"cached_input_tokens":30,
           "cache_write_input_tokens":5,"output_tokens":20,"reasoning_output_tokens":8}})"});

  ASSERT_EQ(events.size(), 7);
  EXPECT_EQ(events[1].tool_call().command(), "ls");
  EXPECT_TRUE(events[2].tool_result().has_exit_code());
  EXPECT_FALSE(events[2].tool_result().failed());
  EXPECT_EQ(events[4].file_change().kind(), v1::FILE_CHANGE_KIND_DELETED);
  EXPECT_THAT(Buckets(transcript.usage.at("")), ElementsAre(65, 30, 5, 20));
  EXPECT_EQ(transcript.turn, ParsedLine::Turn::kCompleted);
  EXPECT_FALSE(transcript.failure.has_value());
  EXPECT_EQ(transcript.final_message, "Gone.");
  EXPECT_EQ(transcript.conversation_id, "t1");
}

TEST(CodexEventsTest, ARefusedToolChangesNoFile) {
  const Reading reading =
      Read(Agent::kCodex, {R"({"type":"item.completed","item":{"type":"file_change",
                               "status":"declined","changes":[{"path":"/w/x","kind":"add"}]}})",
                           R"({"type":"item.completed","item":{"type":"mcp_tool_call","server":"s",
                               "tool":"t","status":"failed","error":{"message":"needs approval"}}})"});

  EXPECT_THAT(reading.transcript.changed_files, IsEmpty());
  EXPECT_THAT(reading.transcript.denied_tools, ElementsAre("file_change", "mcp__s__t"));
}

TEST(CodexEventsTest, FindsTheStatusInTheMessage) {
  const auto failure = [](const std::string& message) {
    return FailureOf(Agent::kCodex,
                     R"({"type":"turn.failed","error":{"message":")" + message + "\"}}");
  };
  EXPECT_EQ(failure("unexpected status 401 Unauthorized"), v1::EXIT_REASON_NO_AUTHENTICATION);
  EXPECT_EQ(failure("exceeded retry limit, last status: 429"), v1::EXIT_REASON_RATE_LIMITED);
  EXPECT_EQ(failure("You've hit your usage limit."), v1::EXIT_REASON_RATE_LIMITED);
  EXPECT_EQ(failure("no answer from http://127.0.0.1:4010"), v1::EXIT_REASON_PROVIDER_ERROR);
}

TEST(CodexEventsTest, AnErrorGivesItsCauseAlone) {
  const Reading reading = Read(
      Agent::kCodex, {R"json({"type":"error","message":"Reconnecting... 2/5 (no (route))"})json",
                      R"({"type":"error","message":"{\"error\":{\"message\":\"too long\"}}"})"});

  ASSERT_EQ(reading.events.size(), 2);
  EXPECT_EQ(reading.events[0].error().message(), "no (route)");
  EXPECT_EQ(reading.events[1].error().message(), "too long");
}

TEST(CodexEventsTest, NonsenseIsNotCounted) {
  const auto usage = [](const std::string& json) {
    return Read(Agent::kCodex, {R"({"type":"turn.completed","usage":)" + json + "}"})
        .transcript.usage;
  };
  EXPECT_THAT(usage("[]"), IsEmpty());
  EXPECT_THAT(usage(R"({"input_tokens":0,"output_tokens":0})"), IsEmpty());
  EXPECT_THAT(usage(R"({"input_tokens":-4,"cached_input_tokens":"9","output_tokens":1e30})"),
              IsEmpty());
  EXPECT_THAT(Buckets(usage(R"({"input_tokens":3,"cached_input_tokens":7})").at("")),
              ElementsAre(0, 7, 0, 0));
}

TEST(OpenCodeEventsTest, ReadsARunThatEditsAndSumsItsRequests) {
  const std::string tokens =
      R"("tokens":{"input":10,"output":4,"reasoning":3,"cache":{"read":2,"write":1}}}})";
  const auto [events, transcript] = Read(
      Agent::kOpenCode,
      {R"({"type":"tool_use","sessionID":"o1","part":{"tool":"bash","callID":"a","state":{"status":
           "completed","input":{"command":"false"},"output":"","metadata":{"exit":1}}}})",
       R"({"type":"tool_use","part":{"tool":"write","state":{"status":"completed",
           "input":{"filePath":"/w/a"},"metadata":{"exists":false}}}})",
       R"({"type":"tool_use","part":{"tool":"apply_patch","state":{"status":"completed",
           "metadata":{"files":[{"filePath":"/w/b","type":"update"}]}}}})",
       R"({"type":"step_finish","part":{"reason":"tool-calls",)" + tokens,
       R"({"type":"text","part":{"text":"Written."}})",
       R"({"type":"step_finish","part":{"reason":"stop",)" + tokens});

  ASSERT_EQ(events.size(), 11);
  EXPECT_EQ(events[0].tool_call().command(), "false");
  EXPECT_TRUE(events[1].tool_result().failed());
  EXPECT_EQ(events[4].file_change().kind(), v1::FILE_CHANGE_KIND_ADDED);
  EXPECT_EQ(events[7].file_change().path(), "/w/b");
  EXPECT_THAT(Buckets(transcript.usage.at("")), ElementsAre(20, 4, 2, 14));
  EXPECT_FALSE(transcript.usage_is_cumulative);
  EXPECT_EQ(transcript.turn, ParsedLine::Turn::kCompleted);
  EXPECT_EQ(transcript.final_message, "Written.");
  EXPECT_EQ(transcript.conversation_id, "o1");
}

TEST(OpenCodeEventsTest, ListsRefusedAndWithheldToolsButNotFailedOnes) {
  const Reading reading =
      Read(Agent::kOpenCode,
           {R"({"type":"tool_use","part":{"tool":"read","state":{"status":"error",
           "error":"The user rejected permission."}}})",
            R"({"type":"tool_use","part":{"tool":"invalid","state":{"status":"completed","input":
           {"tool":"write","error":"Model tried to call unavailable tool 'write'."}}}})",
            R"({"type":"tool_use","part":{"tool":"edit","state":{"status":"error",
           "input":{"filePath":"/w/a"},"error":"No such file"}}})"});

  EXPECT_THAT(reading.transcript.denied_tools, ElementsAre("read", "write"));
  EXPECT_THAT(reading.transcript.changed_files, IsEmpty());
}

TEST(OpenCodeEventsTest, TellsFailuresApart) {
  const auto failure = [](const std::string& error) {
    return FailureOf(Agent::kOpenCode, R"({"type":"error","error":)" + error + "}");
  };
  EXPECT_EQ(failure(R"({"name":"ProviderAuthError"})"), v1::EXIT_REASON_NO_AUTHENTICATION);
  EXPECT_EQ(failure(R"({"name":"APIError","data":{"statusCode":401}})"),
            v1::EXIT_REASON_NO_AUTHENTICATION);
  EXPECT_EQ(failure(R"({"name":"APIError","data":{"statusCode":429}})"),
            v1::EXIT_REASON_RATE_LIMITED);
  EXPECT_EQ(failure(R"({"name":"APIError"})"), v1::EXIT_REASON_PROVIDER_ERROR);
  EXPECT_EQ(failure("12"), v1::EXIT_REASON_AGENT_ERROR);
  EXPECT_EQ(FailureOf(Agent::kOpenCode, OpenCodeFinish("length")),
            v1::EXIT_REASON_INCOMPLETE_STREAM);
}

}  // namespace
}  // namespace perch
