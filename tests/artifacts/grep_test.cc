#include "artifacts/store/grep.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/artifacts/temporary_store.h"

namespace perch {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class GrepTest : public ::testing::Test {
 protected:
  std::vector<v1::GrepLine> Search(const std::string& content, const std::string& pattern) {
    request_.set_pattern(pattern);
    const std::unique_ptr<Grep> grep = Grep::Create(store_.Put(content), request_).value();
    std::vector<v1::GrepLine> lines;
    while (!grep->done()) {
      const v1::GrepArtifactResponse response = grep->Next().value();
      lines.insert(lines.end(), response.lines().begin(), response.lines().end());
    }
    for (const v1::GrepLine& line : lines) {
      EXPECT_EQ(content.substr(line.offset(), line.text().size()), line.text());
    }
    return lines;
  }

  // As grep prints them.
  std::vector<std::string> Printed(const std::string& content, const std::string& pattern) {
    std::vector<std::string> printed;
    for (const v1::GrepLine& line : Search(content, pattern)) {
      printed.push_back(absl::StrCat(line.number(), line.matched() ? ":" : "-", line.text()));
    }
    return printed;
  }

  TemporaryStore store_;
  v1::GrepArtifactRequest request_;
};

TEST_F(GrepTest, GivesOverlappingContextOnce) {
  request_.set_before(1);
  request_.set_after(1);
  EXPECT_THAT(Printed("a\nb\nx\nc\nx\nd\ne\nf\nx", "x"),
              ElementsAre("2-b", "3:x", "4-c", "5:x", "6-d", "8-f", "9:x"));
}

TEST_F(GrepTest, StopsAfterTheLastMatchsContext) {
  request_.set_max_matches(1);
  request_.set_after(1);
  EXPECT_THAT(Printed("x\nx\nx\n", "x"), ElementsAre("1:x", "2-x"));
}

TEST_F(GrepTest, AnchorsIgnoreACarriageReturnAndInvalidBytesDoNoHarm) {
  EXPECT_THAT(Printed("\xff ok\r\n\nnot ok!\n", "ok$|^$"), ElementsAre("1:\xff ok\r", "2:"));
}

TEST_F(GrepTest, FindsAMatchThatStraddlesFramesInAHugeLine) {
  for (const size_t at : {(1 << 20) - 3, (2 << 20) - 3, (3 << 20) - 3}) {
    const std::string line = std::string(at, '.') + "needle" + std::string(2 << 20, '.');
    const std::vector<v1::GrepLine> lines = Search(line + "\nneedle", "needle");
    ASSERT_EQ(lines.size(), 2);
    EXPECT_THAT(lines[0].text(), HasSubstr(".needle."));
    EXPECT_TRUE(lines[0].truncated());
    EXPECT_EQ(lines[1].number(), 2);
  }
}

TEST_F(GrepTest, AnchorsDoNotMatchWhereAHugeLineWasCut) {
  EXPECT_TRUE(Search("a" + std::string(5 << 20, 'b') + "c", "^b|b$").empty());
}

TEST_F(GrepTest, FindsWhatIsShownAsWellAsWhatIsStored) {
  for (const char* line : {"\x1b[1;31merror\x1b[0m: caf\xc3\xa9 closed", "error: caf\xe9 closed",
                           "\357\273\277error: cafe closed", "50%\rerror: cafe closed\r60%"}) {
    EXPECT_EQ(Search(line, "^error: caf. closed$").size(), 1) << line;
  }
  EXPECT_EQ(Search("\x1b[31mred", R"(\x1b\[31m)").size(), 1);
  EXPECT_TRUE(Search("one\rtwo", "onetwo").empty());
}

TEST_F(GrepTest, ShowsTheMatchInALongColouredLine) {
  std::string filler;
  for (int count = 0; count < 10'000; ++count) filler += "\x1b[1m.\x1b[0m";
  const auto lines = Search(filler + "nee\x1b[0mdle" + filler, "needle");
  ASSERT_EQ(lines.size(), 1);
  EXPECT_THAT(lines[0].text(), HasSubstr("nee\x1b[0mdle"));
}

TEST_F(GrepTest, SearchesLittleAtATimeWithACostlyPatternAndRefusesAHugeOne) {
  EXPECT_EQ(
      Search(std::string(300'000, 'x') + "a" + std::string(100, 'x') + "c", "a.{100}c").size(), 1);
  request_.set_pattern("a.{1000}.{1000}c");
  EXPECT_THAT(std::string(Grep::Create(store_.Put(""), request_).status().message()),
              HasSubstr("instructions"));
}

RC_GTEST_PROP(GrepProperty, AgreesWithASearchOfEachLine, (bool invert)) {
  static TemporaryStore store(kTinyFrames);
  const auto lines = *rc::gen::container<std::vector<std::string>>(
      rc::gen::element<std::string>("", "ab", "ba", "bbbbbbbab", "aaaaaaaaaaaaaaa"));
  const auto first = *rc::gen::inRange<size_t>(1, lines.size() + 3);
  const auto last = *rc::gen::inRange<size_t>(first, lines.size() + 4);
  v1::GrepArtifactRequest request;
  request.set_pattern("ab");
  request.set_invert(invert);
  request.mutable_lines()->set_first(first);
  request.mutable_lines()->set_last(last);
  std::string content;
  std::string expected;
  for (size_t number = 1; number <= lines.size(); ++number) {
    const std::string& line = lines[number - 1];
    if (number >= first && number <= last && absl::StrContains(line, "ab") != invert) {
      absl::StrAppend(&expected, number, ":", content.size(), ":", line, "\n");
    }
    absl::StrAppend(&content, line, "\n");
  }

  std::string found;
  for (const auto grep = Grep::Create(store.Put(content), request).value(); !grep->done();) {
    const v1::GrepArtifactResponse response = grep->Next().value();
    for (const v1::GrepLine& line : response.lines()) {
      absl::StrAppend(&found, line.number(), ":", line.offset(), ":", line.text(), "\n");
    }
  }
  RC_ASSERT(found == expected);
}

}  // namespace
}  // namespace perch
