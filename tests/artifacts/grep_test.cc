#include "artifacts/store/grep.h"

#include <gmock/gmock.h>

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

}  // namespace
}  // namespace perch
