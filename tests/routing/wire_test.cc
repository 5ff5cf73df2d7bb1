#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "routing/wire/reply.h"
#include "routing/wire/request.h"

namespace perch {
namespace {

using ::testing::ElementsAre;

uint64_t Fingerprint(const std::string& json) { return JsonDocument(json).root().Fingerprint(); }

TEST(JsonDocumentTest, FindsTheExactBytesOfEachValue) {
  const JsonDocument json(R"( { "a" : [ 1 , { } , "x\"]" ] , "\u0062" : null , "a" : -1.5e3 } )");

  std::vector<std::string> values;
  for (const JsonSpan value : json.root().all()) values.emplace_back(value.raw());

  EXPECT_THAT(values,
              ElementsAre(json.text().substr(1, json.text().size() - 2), R"([ 1 , { } , "x\"]" ])",
                          "1", "{ }", R"("x\"]")", "null", "-1.5e3"));
  EXPECT_EQ(json.root()["a"].raw(), "-1.5e3");
  EXPECT_EQ(json.root()["b"].raw(), "null");
  EXPECT_EQ(json.StringAt(json.text().find('x')).Text(), "x\"]");
  EXPECT_FALSE(json.StringAt(json.text().find('b')));
}

TEST(JsonDocumentTest, HasNoRootUnlessTheTextIsOneObject) {
  const std::string deep =
      absl::StrCat(R"({"a":)", std::string(9999, '['), std::string(9999, ']'), "}");
  for (const std::string& text : std::vector<std::string>{
           "", "[]", "1", "{", "{}{}", R"({"a"})", R"({"a":})", R"({"a":[1,]})", R"({"a":1,})",
           R"({"a":[1}})", "{\"a\":\"\xff\"}", deep}) {
    EXPECT_FALSE(JsonDocument(text).root()) << text.substr(0, 20);
  }
}

TEST(JsonSpanTest, FingerprintsMeaningAndNotSpelling) {
  const uint64_t plain = Fingerprint(R"({"a":"é<","b":[1,2]})");

  EXPECT_EQ(Fingerprint(R"({ "b": [1.0, 2e0], "a": "\u00e9\u003c" })"), plain);
  EXPECT_NE(Fingerprint(R"({"a":"é<","b":[2,1]})"), plain);
  EXPECT_NE(Fingerprint(R"({"a":"é<","b":["1",2]})"), plain);
  EXPECT_NE(Fingerprint(R"({"n":9007199254740993})"), Fingerprint(R"({"n":9007199254740992})"));
}

RC_GTEST_PROP(JsonQuoteTest, ReadsBackAsTheText, (const std::string& text)) {
  const JsonDocument json(absl::StrCat(R"({"a":)", JsonQuote(text), "}"));
  RC_ASSERT(json.root()["a"].Text() == ToValidUtf8(text));
}

RC_GTEST_PROP(JsonDocumentTest, KeepsEveryValueInsideItsParentWhateverTheText, ()) {
  const std::vector<std::string> tokens = {"{", "}",      "[",       "]", ",",
                                           ":", R"("k")", R"("k":)", "1", " "};
  std::string text = R"({"k":)";
  for (const std::string& token : *rc::gen::resize(
           8, rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(tokens)))) {
    text += token;
  }
  const JsonDocument json(text + "}");
  for (const JsonSpan value : json.root().all()) {
    RC_ASSERT(value.raw().end() <= json.text().data() + json.text().size());
    for (const JsonSpan child : value.children()) RC_ASSERT(child.raw().end() < value.raw().end());
  }
}

std::vector<std::string> Outline(ModelApi api, const std::string& body) {
  const ModelRequest request(api, body);
  std::vector<std::string> blocks;
  for (const RequestBlock& block : request.blocks()) {
    blocks.push_back(absl::StrCat(block.Describe(), ": ", block.Readable()));
  }
  return blocks;
}

TEST(ModelRequestTest, ReadsOneConversationAlikeInAllThreeApis) {
  const auto expected =
      ElementsAre("prompt: Go.", "tool call c (sh): {}", "tool result c (sh): ok");

  EXPECT_THAT(Outline(ModelApi::kMessages, R"({"messages":[{"role":"user","content":"Go."},
      {"role":"assistant","content":[{"type":"tool_use","id":"c","name":"sh","input":{}}]},
      {"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"ok"}]}]})"),
              expected);
  EXPECT_THAT(Outline(ModelApi::kResponses, R"({"input":[
      {"role":"user","content":[{"type":"input_text","text":"Go."}]},
      {"type":"custom_tool_call","call_id":"c","name":"sh","input":"{}"},
      {"type":"custom_tool_call_output","call_id":"c","output":[{"text":"ok"}]}]})"),
              expected);
  EXPECT_THAT(Outline(ModelApi::kChatCompletions, R"({"messages":[{"role":"user","content":"Go."},
      {"role":"assistant","content":null,
       "tool_calls":[{"id":"c","function":{"name":"sh","arguments":"{}"}}]},
      {"role":"tool","tool_call_id":"c","content":"ok"}]})"),
              expected);
}

TEST(ModelRequestTest, ABlockIsTheSameWithACacheMarkerAndAsAList) {
  const ModelRequest request(ModelApi::kMessages, R"({"messages":[{"role":"user","content":"a"},
      {"role":"user","content":[{"type":"text","text":"a","cache_control":{}}]}]})");

  EXPECT_EQ(request.blocks()[0].Fingerprint(), request.blocks()[1].Fingerprint());
}

RC_GTEST_PROP(ReplyReaderTest, ReadsTheSameHoweverTheStreamIsSplitAndEndsItsLines, ()) {
  const std::string end = *rc::gen::element<std::string>("\n", "\r\n", "\r");
  std::string stream;
  for (const char* data :
       {R"({"choices":[{"delta":{"content":"a\u00e9"}}]})",
        R"({"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"sh"}}]}}]})",
        R"({"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"{}"}}]}}]})",
        R"({"usage":{"prompt_tokens":9,"prompt_tokens_details":{"cached_tokens":4}}})", "[DONE]"}) {
    absl::StrAppend(&stream, ": note", end, "data: ", data, end, end);
  }
  ReplyReader reader(ModelApi::kChatCompletions, /*streamed=*/true);
  for (size_t fed = 0; fed < stream.size();) {
    const std::string piece = stream.substr(fed, *rc::gen::inRange(1, 40));
    reader.Feed(piece);
    fed += piece.size();
    RC_ASSERT(reader.pending_bytes() <= fed);
  }

  const ModelReply& reply = reader.reply();
  RC_ASSERT(reader.pending_bytes() == 0U);
  RC_ASSERT(reply.ended && reply.parts.size() == 2U);
  RC_ASSERT(reply.parts[0].content == "aé");
  RC_ASSERT(reply.parts[1].tool + reply.parts[1].content == "sh{}");
  RC_ASSERT(reply.tokens.input == 5U && reply.tokens.cache_read == 4U);
}

TEST(ReplyReaderTest, NoticesAnItemThatDiffersFromItsOwnDeltas) {
  ReplyReader reader(ModelApi::kResponses, /*streamed=*/true);
  reader.Feed(
      "data: "
      R"({"type":"response.output_text.delta","item_id":"m","delta":"yes"})"
      "\n\ndata: "
      R"({"type":"response.output_item.done","item":{"type":"message","id":"m",)"
      R"("content":[{"text":"no"}]}})"
      "\n\n");

  ASSERT_EQ(reader.reply().parts.size(), 1);
  EXPECT_TRUE(reader.reply().parts[0].contradicted);
}

}  // namespace
}  // namespace perch
