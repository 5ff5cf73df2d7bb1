#include <gmock/gmock.h>

#include "base/files.h"
#include "supervisor/cli/console.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/render_event.h"
#include "supervisor/cli/text_filter.h"

namespace perch {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr char kHostile[] = "a\x1b]0;title\a\x1b[2J\rb";

TEST(TextFilterTest, TheTextIsTheSameWhereverChunksEnd) {
  const absl::string_view bytes = "é\x1b[1;31m€\x1b[0m\x1b]0;ü\a😀\x1b]8;;x\x1b\\\xc2\x9b.\r\n";
  for (size_t first = 0; first <= bytes.size(); ++first) {
    for (size_t second = first; second <= bytes.size(); ++second) {
      TextFilter filter;
      std::string text = filter.Push(bytes.substr(0, first));
      text += filter.Push(bytes.substr(first, second - first));
      text += filter.Push(bytes.substr(second));
      ASSERT_EQ(text, "é€😀.\n") << first << " " << second;
    }
  }
}

TEST(TextFilterTest, HoldsBackOnlyWhatIsIncomplete) {
  TextFilter filter;
  EXPECT_EQ(filter.Push("\x1b[32m50%\xe2\x82"), "50%");
  EXPECT_EQ(filter.Finish(), "\ufffd\ufffd");
  EXPECT_THAT(filter.Push("\x1b]" + std::string(5000, 'x')), HasSubstr("xxx"));
}

TEST(ConsoleTest, AFileGetsExactBytesAndNoColour) {
  const UniqueFd file = MemoryFile("").value();
  Console console(file.get(), {});
  ASSERT_TRUE(console.WriteBytes("\x1b[1m\xff").ok());
  EXPECT_EQ(ReadAt(file.get(), 0, 100).value(), "\x1b[1m\xff");
  EXPECT_FALSE(console.style().coloured);
}

TEST(ConsoleTest, JsonHasProtoNamesAndDefaultsOnOneLine) {
  const UniqueFd file = MemoryFile("").value();
  ASSERT_TRUE(Console(file.get(), {}).WriteJson(v1::ShutdownResponse()).ok());
  EXPECT_EQ(ReadAt(file.get(), 0, 100).value(), "{\"pid\":0,\"active_sessions\":0}\n");
}

TEST(TableTest, AlignsByCharactersWhateverTheColour) {
  Table table;
  table.AddRow({{"éé", Colour::kRed}, {"x"}});
  table.AddRow({{"abc"}, {"y\nz"}, {""}});
  EXPECT_EQ(table.Render({}), "éé   x\nabc  y z\n");
  EXPECT_EQ(table.Render({.coloured = true}), "\x1b[31méé\x1b[0m   x\nabc  y z\n");
}

TEST(RenderTest, AResultHasItsReasonProjectionAndRefs) {
  v1::Session session;
  session.set_id("abc");
  session.set_state(v1::SESSION_STATE_FAILED);
  session.set_exit_reason(v1::EXIT_REASON_NON_ZERO_EXIT);
  session.set_exit_code(2);
  session.mutable_projection()->set_text("no rule\n");
  session.mutable_stdout()->set_ref("r1");
  session.mutable_stdout()->set_size(2048);
  EXPECT_EQ(RenderResult(session, {}),
            "FAILED (exit code 2)\n\nno rule\n\n"
            "session  abc\nstdout   r1 (2.0 KiB)\n");
}

TEST(RenderTest, UnknownUsageAndCostAreNeverShownAsZero) {
  v1::Session session;
  session.mutable_usage();
  session.mutable_cost()->set_basis(v1::COST_BASIS_UNPRICED_MODEL);
  session.mutable_cost()->set_charged_usd(5);
  const std::string text = RenderResult(session, {});
  EXPECT_THAT(text, HasSubstr("usage  unknown\n"));
  EXPECT_THAT(text, HasSubstr("the model has no price; give --model"));
  EXPECT_THAT(text, Not(HasSubstr("$")));
  session.set_model("m");
  EXPECT_THAT(RenderResult(session, {}), HasSubstr("add [prices.\"m\"] to config.toml"));
}

TEST(RenderTest, AHeadlineSaysNothingTwice) {
  v1::Session session;
  session.set_state(v1::SESSION_STATE_CANCELLED);
  session.set_exit_reason(v1::EXIT_REASON_CANCELLED);
  EXPECT_EQ(RenderState(session, {}), "CANCELLED");
  session.set_state(v1::SESSION_STATE_FAILED);
  session.set_exit_reason(v1::EXIT_REASON_SIGNAL);
  session.set_signal(11);
  EXPECT_EQ(RenderState(session, {}), "FAILED (signal 11)");
  session.set_exit_reason(v1::EXIT_REASON_TIMEOUT);
  EXPECT_EQ(RenderState(session, {}), "FAILED (timeout, signal 11)");
}

TEST(RenderTest, AnOpenSessionSaysWhatItWaitsFor) {
  v1::Session queued;
  queued.set_state(v1::SESSION_STATE_QUEUED);
  queued.set_queue_reason(v1::QUEUE_REASON_PAUSED);
  queued.set_wait_detail(kHostile);
  EXPECT_THAT(RenderDetails(queued, {}), HasSubstr("QUEUED (the queue is paused; ab)"));

  v1::Session running;
  running.set_state(v1::SESSION_STATE_RUNNING);
  running.set_verifying(true);
  EXPECT_EQ(RenderState(running, {}), "RUNNING (the check is running)");
}

TEST(RenderTest, ProgressNamesWhatACallIsAboutAndLogsKeepItsArguments) {
  v1::Event event;
  event.mutable_tool_call()->set_tool("Write");
  event.mutable_tool_call()->set_input_json(R"({"file_path":"a.txt","content":"hi"})");
  EXPECT_EQ(RenderEventBriefly(event, {}), "tool   Write a.txt");
  EXPECT_THAT(RenderEvent(event, {}), HasSubstr(R"("content":"hi")"));
}

TEST(FormatTest, DollarsHaveNoNeedlessZeros) {
  EXPECT_EQ(FormatUsd(0.5), "$0.50");
  EXPECT_EQ(FormatUsd(0.0042), "$0.0042");
  EXPECT_EQ(FormatUsd(0), "$0.00");
  EXPECT_EQ(FormatUsd(100), "$100.00");
}

TEST(TableTest, CutsTheLastCellToTheWidth) {
  Table table;
  for (const char* title : {"12345", "123456", "日本語"}) table.AddRow({{"a"}, {title}});
  EXPECT_EQ(table.Render({}, 8), "a  12345\na  1234…\na  日本…\n");
}

TEST(ConsoleTest, EachWarningIsOneSafeLine) {
  const UniqueFd file = MemoryFile("").value();
  v1::StartSessionResponse response;
  response.add_warnings(kHostile);
  response.add_warnings("c\nd");
  Console(file.get(), {}).Warn(response.warnings());
  EXPECT_EQ(ReadAt(file.get(), 0, 100).value(), "perch: warning: ab\nperch: warning: c d\n");
}

TEST(RenderTest, NoFieldOfASessionCanControlTheTerminal) {
  v1::ListSessionsResponse list;
  v1::Session& session = *list.add_sessions();
  session.set_key(kHostile);
  session.set_title(kHostile);
  session.set_exit_detail(kHostile);
  session.mutable_projection()->set_text(kHostile);
  session.add_denied_tools(kHostile);
  session.add_changed_files()->set_path(kHostile);
  (*session.mutable_spec()->mutable_labels())[kHostile] = kHostile;
  const std::string text = RenderDetails(session, {}) + RenderSessions(list, absl::UnixEpoch(), {});
  EXPECT_THAT(text, HasSubstr("ab=ab"));
  EXPECT_THAT(text, Not(testing::ContainsRegex("[\x1b\a\r]")));
}

TEST(RenderTest, ChangedFilesAreListedOnce) {
  v1::Session session;
  session.add_changed_files()->set_path("first.txt");
  session.add_changed_files()->set_path("second.txt");
  EXPECT_THAT(RenderResult(session, {}), HasSubstr("second.txt"));

  session.mutable_projection()->set_text("[changed files]\nM first.txt\n[… 1 more]\n");
  const std::string result = RenderResult(session, {});
  EXPECT_EQ(result.find("first.txt"), result.rfind("first.txt"));
  EXPECT_THAT(RenderDetails(session, {}), HasSubstr("second.txt"));
}

TEST(RenderTest, AnAgentsTextCannotPassForAnotherEvent) {
  v1::Event event;
  event.mutable_message()->set_text("ok\x1b[2J\nerror  fake\n");
  EXPECT_EQ(RenderEventBriefly(event, {}), "agent  ok error fake");
  EXPECT_EQ(RenderEvent(event, {}), "agent  ok\n       error  fake");
  EXPECT_EQ(RenderEvent(v1::Event(), {}), "");
}

}  // namespace
}  // namespace perch
