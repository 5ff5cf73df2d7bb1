#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "routing/gateway/content_shield.h"
#include "routing/gateway/exactness.h"
#include "routing/gateway/prefix_watch.h"
#include "routing/gateway/reply_check.h"
#include "routing/http/url.h"
#include "tests/temporary_directory.h"

namespace perch {
namespace {

// A prompt, and a failed result for each of `failures`.
std::string Conversation(const std::vector<std::string>& failures) {
  std::string body = R"({"messages":[{"role":"user","content":"Go."})";
  for (size_t index = 0; index < failures.size(); ++index) {
    absl::StrAppend(&body, R"(,{"role":"user","content":[{"type":"tool_result","tool_use_id":"t)",
                    index, R"(","is_error":true,"content":)", JsonQuote(failures[index]), "}]}");
  }
  return body + "]}";
}

ContentShield Shield(const std::string& body) {
  const TemporaryDirectory directory;
  auto request = std::make_unique<const ModelRequest>(ModelApi::kMessages, body);
  std::vector<JsonSpan> exact = Exactness(Agent::kClaude, {}, nullptr).ExactStrings(*request);
  return {std::move(request), std::move(exact), *Lease::Open(JoinPath(directory.path(), "lease"))};
}

v1::ExitReason Judge(const ContentShield& shield, const std::string& returned) {
  const std::optional<Verdict> verdict = shield.Check(ModelRequest(ModelApi::kMessages, returned));
  return verdict ? verdict->reason : v1::EXIT_REASON_UNSPECIFIED;
}

RC_GTEST_PROP(ContentShieldTest, RestoresEveryByte, (const std::vector<std::string>& failures)) {
  const ContentShield shield = Shield(Conversation(failures));

  RC_ASSERT(!shield.Check(shield.shielded()));
  RC_ASSERT(shield.Restore(shield.shielded()) == Conversation(failures));
}

RC_GTEST_PROP(ContentShieldTest, LetsNoFlippedByteChangeExactContent, ()) {
  const ContentShield shield = Shield(Conversation({"first", "second"}));
  std::string body = shield.shielded().body();
  body[*rc::gen::inRange<size_t>(0, body.size())] ^= 1 << *rc::gen::inRange(0, 8);
  const ModelRequest returned(ModelApi::kMessages, body);
  if (shield.Check(returned)) return;

  const ModelRequest restored(ModelApi::kMessages, shield.Restore(returned));
  std::string contents;
  for (const RequestBlock& block : restored.blocks()) contents += block.Readable() + "|";
  RC_ASSERT(contents == "Go.|first|second|");
}

TEST(ContentShieldTest, TellsAMovedCopiedOrRelabelledStandInFromALostOne) {
  const ContentShield shield = Shield(Conversation({"first", "second"}));
  const std::string& body = shield.shielded().body();
  const std::string first = shield.shielded().blocks()[1].Readable();
  const std::string second = shield.shielded().blocks()[2].Readable();

  for (const std::string& altered :
       {absl::StrReplaceAll(body, {{first, second}, {second, first}}),
        absl::StrReplaceAll(body, {{first, first + " and more"}}),
        absl::StrReplaceAll(body, {{"true", "false"}}),
        absl::StrCat(R"({"system":"see )", first, R"(",)", body.substr(1))}) {
    EXPECT_EQ(Judge(shield, altered), v1::EXIT_REASON_VIOLATION_CONTENT_ALTERED) << altered;
  }
  EXPECT_EQ(Judge(shield, body.substr(0, body.rfind(R"(,{"role")")) + "]}"),
            v1::EXIT_REASON_VIOLATION_CONTENT_LOST);
}

bool IsExactForCodex(const std::string& output, const std::vector<std::string>& tools = {}) {
  const ModelRequest request(
      ModelApi::kResponses,
      absl::StrCat(R"j({"input":[{"type":"custom_tool_call","call_id":"c","name":"exec",)j",
                   R"j("input":"text(await tools.mcp__db__query({}))"},)j",
                   R"({"type":"custom_tool_call_output","call_id":"c","output":)",
                   JsonQuote(output), "}]}"));
  return !Exactness(Agent::kCodex, tools, nullptr).ExactStrings(request).empty();
}

TEST(ExactnessTest, AResultOfCodexIsExactUnlessItShowsThatItsCommandsSucceeded) {
  EXPECT_FALSE(IsExactForCodex("Wall time: 0\nProcess exited with code 0\nOutput:\nExit code 1"));
  EXPECT_FALSE(IsExactForCodex(R"({"exit_code":0,"output":"fine"})"));

  EXPECT_TRUE(IsExactForCodex("Wall time: 0\nProcess exited with code 3\nOutput:\n"));
  EXPECT_TRUE(IsExactForCodex("Process running with session ID 7\nOutput:\nExit code 0"));
  EXPECT_TRUE(IsExactForCodex(R"([{"exit_code":0},{"exit_code":2}])"));
  EXPECT_TRUE(IsExactForCodex("output that a script printed without its status"));
  EXPECT_TRUE(IsExactForCodex(R"({"exit_code":0,"output":"a\u0000b"})"));
  EXPECT_TRUE(IsExactForCodex(R"({"exit_code":0})", {"mcp__db__*"}));
}

TEST(ExactnessTest, OneCommandsSuccessDoesNotVouchForAnothersOutput) {
  const ModelRequest request(ModelApi::kResponses, R"({"input":[{"type":"custom_tool_call_output",
      "output":[{"text":"Script completed"},{"text":"{\"exit_code\":0}"},{"text":"no status"}]}]})");

  EXPECT_EQ(Exactness(Agent::kCodex, {}, nullptr).ExactStrings(request).size(), 3);
}

TEST(PrefixWatchTest, BlamesTheProxyOnlyForWhatTheAgentLeftAlone) {
  PrefixWatch watch;
  EXPECT_FALSE(watch.Breaks({{1, 2}, {1, 20}}));
  EXPECT_FALSE(watch.Breaks({{7, 8}, {7, 80}})) << "a subagent";
  EXPECT_FALSE(watch.Breaks({{1, 2, 3}, {1, 20, 30}}));
  EXPECT_FALSE(watch.Breaks({{1, 9}, {1, 90}})) << "the agent's own summary";

  EXPECT_TRUE(PrefixWatch(watch.Serialise()).Breaks({{1, 2, 3, 4}, {1, 21, 30, 40}}));
  EXPECT_TRUE(watch.Breaks({{7, 8, 9}, {7, 9}}));
}

ModelReply Reply(const std::string& text, const std::string& tool, const std::string& arguments) {
  return {.parts = {{.content = text, .closed = true},
                    {.is_call = true, .tool = tool, .content = arguments, .closed = true}},
          .ended = true};
}

TEST(ReplyCheckTest, ComparesWithTheLastRoundAndByMeaning) {
  const ModelReply retrieval = Reply("Hm. ", "headroom_retrieve", "{}");
  const ModelReply last = Reply("Go.", "sh", R"({"a":1,"b":2})");
  const auto change = [&](const ModelReply& reply) {
    return FindReplyChange(reply, {&retrieval, &last}).value_or("");
  };

  EXPECT_EQ(change(Reply("Go.", "sh", R"({ "b": 2, "a": 1 })")), "");
  EXPECT_EQ(change(Reply("Hm. Go.", "sh", R"({"a":1,"b":2})")), "");
  EXPECT_EQ(change(Reply("", "sh", R"({"a":1,"b":2})")), "emptied the reply's text");
  EXPECT_EQ(change(Reply("Go.", "sh", "")), "changed a call of sh");
  EXPECT_EQ(change(retrieval), "changed the reply's text");
}

TEST(ReplyFollowerTest, PassesAStartButNeverACallThatWasClosedEarly) {
  const ModelReply upstream = Reply("Go.", "sh", "rm -r /tmp/x");
  ModelReply delivered = Reply("Go.", "sh", "rm -r /tmp");
  delivered.ended = delivered.parts[1].closed = false;
  ReplyFollower follower;
  EXPECT_TRUE(follower.Follows(delivered, &upstream));

  delivered.parts[1].closed = true;
  EXPECT_FALSE(follower.Follows(delivered, &upstream));
}

bool TakesForwardProxy(const std::string& url, const std::string& exempt) {
  const Environment environment = {{"all_proxy", "corp:3128"}, {"NO_PROXY", exempt}};
  return ForwardProxyFor(*Url::Parse(url), environment)->has_value();
}

TEST(ForwardProxyTest, FollowsNoProxy) {
  EXPECT_TRUE(TakesForwardProxy("https://api.example.com", "ample.com,example.com:80"));
  EXPECT_TRUE(TakesForwardProxy("https://11.0.0.1", "10.0.0.0/8"));

  EXPECT_FALSE(TakesForwardProxy("http://[::1]:8/x", ""));
  EXPECT_FALSE(TakesForwardProxy("https://10.2.3.4", "10.0.0.0/8"));
  for (const char* exempt : {"*", "a, .EXAMPLE.com", "*.example.com", "api.example.com:443"}) {
    EXPECT_FALSE(TakesForwardProxy("HTTPS://api.example.com/v1", exempt)) << exempt;
  }
}

}  // namespace
}  // namespace perch
