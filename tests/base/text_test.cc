#include "base/text.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace perch {
namespace {

TEST(Utf8Test, RejectsOverlongFormsSurrogatesAndCutCharacters) {
  EXPECT_TRUE(IsValidUtf8("plain ascii, é, 日本, 😀"));
  for (const char* bad :
       {"\xc0\x80", "\xe0\x80\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe6\x97"}) {
    EXPECT_EQ(ValidUtf8Prefix(std::string("12345678") + bad), 8) << bad;
  }
}

TEST(Utf8Test, CutsBetweenCharacters) {
  EXPECT_EQ(Utf8Head("a日本", 6), "a日");
  EXPECT_EQ(Utf8Tail("日本a", 6), "本a");
}

TEST(StripControlCodesTest, KeepsOnlyText) {
  EXPECT_EQ(StripControlCodes("\x1b[1;31mred\x1b[0m\tok\r\n"), "red\tok\n");
  EXPECT_EQ(StripControlCodes("\x1b]0;title\a\x1b]8;;url\x1b\\link\xc2\x9b"), "link");
}

TEST(StripControlCodesTest, AnUnfinishedSequenceHidesNoLaterLine) {
  EXPECT_EQ(StripControlCodes("\x1b]oops\nerror\a"), "oops\nerror");
}

RC_GTEST_PROP(StripControlCodesTest, GivesValidUtf8WithoutEscapes, (const std::string& bytes)) {
  const std::string text = StripControlCodes(bytes);
  RC_ASSERT(IsValidUtf8(text));
  RC_ASSERT(text.find_first_of(std::string("\x1b\r\a\0", 4)) == std::string::npos);
}

RC_GTEST_PROP(OneLineTest, FitsAndIsValid, (const std::string& bytes, uint8_t limit)) {
  const std::string line = OneLine(bytes, limit);
  RC_ASSERT(line.size() <= limit);
  RC_ASSERT(IsValidUtf8(line));
  RC_ASSERT(line.find('\n') == std::string::npos);
}

TEST(NearestMatchTest, IgnoresCase) {
  EXPECT_EQ(NearestMatch("MAX_RUNING", {"max_queued", "max_running"}), "max_running");
}

}  // namespace
}  // namespace perch
