#include "executors/agents/event_stream.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/text.h"
#include "tests/executors/agents/reading.h"

namespace perch {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string FinalMessageOf(const std::string& line) {
  return Read(Agent::kCodex, {line}).transcript.final_message;
}

std::string MessageBeside(const std::string& json) {
  return R"({"extra":)" + json + "," + CodexMessage("kept").substr(1);
}

TEST(EventStreamTest, GivesEveryLineWithItsEndOffset) {
  std::vector<uint64_t> ends;
  const auto sink = [&ends](const ParsedLine&, uint64_t end) { ends.push_back(end); };
  EventStream stream(Agent::kCodex, 100);

  stream.Feed("{}\n\nnoise\nla", sink);
  stream.Feed("st", sink);
  stream.Finish(sink);
  stream.Finish(sink);

  EXPECT_THAT(ends, ElementsAre(103, 104, 110, 114));
}

TEST(EventStreamTest, SkipsWhatIsNoKnownEvent) {
  for (const Agent agent : {Agent::kClaude, Agent::kCodex, Agent::kOpenCode}) {
    const Reading reading =
        Read(agent, {"warning: old", "[1]", "{", R"({"a":"\)", R"({"a":"\ud8})", R"({"type":7})",
                     R"({"type":"novel"})", "{]]]}", std::string("{\0\xff}", 4)});
    EXPECT_THAT(reading.events, IsEmpty());
    EXPECT_FALSE(reading.transcript.turn_ended());
  }
}

TEST(EventStreamTest, TakesABomAndCrlf) {
  EXPECT_EQ(FinalMessageOf("\xEF\xBB\xBF" + CodexMessage("hi") + "\r"), "hi");
}

TEST(EventStreamTest, ReplacesInvalidUtf8AndLoneSurrogates) {
  EXPECT_EQ(FinalMessageOf(CodexMessage("a\xffz")), "a\uFFFDz");
  EXPECT_EQ(FinalMessageOf(CodexMessage(R"(a\udc00z)")), "a\uFFFDz");
  EXPECT_EQ(FinalMessageOf(CodexMessage(R"(\ud83d\ud83d\ude00 \\ud83d \"\ud83d)")),
            "\uFFFD😀 \\ud83d \"\uFFFD");
}

TEST(EventStreamTest, KeepsALineWithDeepNestingOrAHugeInteger) {
  EXPECT_EQ(FinalMessageOf(MessageBeside(std::string(100000, '[') + std::string(100000, ']'))),
            "kept");
  EXPECT_EQ(FinalMessageOf(MessageBeside("[100000000000000000000,-100000000000000000000]")),
            "kept");
}

TEST(EventStreamTest, CutsTheTextOfATwentyMegabyteLineAtACharacter) {
  const Reading reading = Read(
      Agent::kCodex,
      {CodexMessage(std::string(kMaxEventTextBytes - 1, 'a') + "é" + std::string(20 << 20, 'b'))});

  ASSERT_EQ(reading.events.size(), 1);
  EXPECT_TRUE(reading.events[0].truncated());
  EXPECT_EQ(reading.events[0].message().text().size(), kMaxEventTextBytes - 1);
  EXPECT_EQ(reading.transcript.final_message.size(), kMaxFinalMessageBytes);
}

TEST(EventStreamTest, ReportsAnOverlongLineAndGoesOn) {
  std::vector<v1::Event> events;
  uint64_t last_end = 0;
  const auto sink = [&](const ParsedLine& line, uint64_t end) {
    events.insert(events.end(), line.events.begin(), line.events.end());
    last_end = end;
  };
  EventStream stream(Agent::kCodex);
  const std::string piece(kMaxEventLineBytes / 64, 'x');
  const std::string rest = "\n" + CodexMessage("after") + "\n";

  for (int count = 0; count < 65; ++count) stream.Feed(piece, sink);
  stream.Feed(rest, sink);

  ASSERT_EQ(events.size(), 2);
  EXPECT_THAT(events[0].error().message(), HasSubstr("not parsed"));
  EXPECT_EQ(events[1].message().text(), "after");
  EXPECT_EQ(last_end, 65 * piece.size() + rest.size());
}

// Each line's end offset and events, with the stream fed in pieces of `sizes` and then the rest.
std::vector<std::string> ReadInPieces(Agent agent, absl::string_view bytes,
                                      const std::vector<uint8_t>& sizes) {
  std::vector<std::string> seen;
  const auto sink = [&seen](const ParsedLine& line, uint64_t end) {
    RC_ASSERT(IsValidUtf8(line.final_message));
    seen.push_back(absl::StrCat(end, ":", line.turn, ":", line.final_message));
    for (const v1::Event& event : line.events) {
      seen.push_back(event.SerializeAsString());
      // Protobuf refuses to parse a string that is not UTF-8.
      RC_ASSERT(v1::Event().ParseFromString(seen.back()));
    }
  };
  EventStream stream(agent);
  for (const uint8_t size : sizes) {
    const absl::string_view piece = bytes.substr(0, size);
    stream.Feed(piece, sink);
    bytes.remove_prefix(piece.size());
  }
  stream.Feed(bytes, sink);
  stream.Finish(sink);
  return seen;
}

TEST(EventStreamTest, AnyChunkingGivesTheSameValidEvents) {
  const std::vector<std::string> lines = {
      CodexMessage("héllo \\ud83d 😀"),
      CodexMessage("\xc3") + "\r",
      R"({"type":"turn.completed","usage":{"input_tokens":9,"output_tokens":2}})",
      R"({"type":"assistant","message":{"content":[{"type":"text","text":"ü"}]}})",
      R"({"type":"result","is_error":false,"result":"done"})",
      ClaudeRetry(401),
      R"({"type":"tool_use","part":{"tool":"bash","state":{"input":{"command":"ls ß"}}}})",
      OpenCodeFinish("stop"),
      ""};

  EXPECT_TRUE(rc::check([&lines](const std::vector<uint8_t>& sizes) {
    std::string bytes;
    for (int count = *rc::gen::inRange(0, 30); count > 0; --count) {
      std::string line = *rc::gen::elementOf(lines) + "\n";
      if (*rc::gen::inRange(0, 4) == 0) {
        line[*rc::gen::inRange<size_t>(0, line.size())] = *rc::gen::arbitrary<char>();
      }
      bytes += line;
    }
    for (const Agent agent : {Agent::kClaude, Agent::kCodex, Agent::kOpenCode}) {
      RC_ASSERT(ReadInPieces(agent, bytes, sizes) == ReadInPieces(agent, bytes, {}));
    }
  }));
}

}  // namespace
}  // namespace perch
