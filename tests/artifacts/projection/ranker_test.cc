#include "artifacts/projection/ranker/ranker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "artifacts/projection/engine/lines.h"
#include "artifacts/projection/ranker/candidates.h"
#include "artifacts/projection/ranker/forest.h"
#include "artifacts/projection/ranker/words.h"

namespace perch::ranker {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::Le;

// A whole text as one window.
class Log {
 public:
  explicit Log(std::string text, bool failed = true) : text_(std::move(text)) {
    window_ = {.raw = text_, .text_size = text_.size(), .failed = failed, .budget = 4096};
    SplitLines(text_, storage_, window_.lines);
  }
  Log(const Log&) = delete;

  const Window& window() const { return window_; }

  // How many lines are worth as much as the first that holds `part`, itself included.
  size_t PlaceOf(const std::string& part) const {
    const std::vector<float> values = RankLines(window_);
    const float own = values.at(std::count(text_.begin(), text_.begin() + text_.find(part), '\n'));
    return std::ranges::count_if(values, [&](float value) { return value >= own; });
  }

 private:
  std::string text_;
  std::string storage_;
  Window window_;
};

std::string Repeated(int count, absl::string_view before, absl::string_view after = "") {
  std::string text;
  for (int i = 0; i < count; ++i) absl::StrAppend(&text, before, i, after, "\n");
  return text;
}

std::string Noise(int count) { return Repeated(count, "Compiling unit ", " of the toolkit"); }

Traits TraitsOf(const std::string& line) {
  return ScanWindow(Log(line).window()).entries.at(0).traits;
}

TEST(RankerTest, PutsAnErrorAndItsExplanationAboveTheNoiseAround) {
  const Log log(Noise(500) + "src/gear.c:41: error: too many teeth\n    gear(4000);\n" +
                Noise(500));

  EXPECT_LE(log.PlaceOf("too many teeth"), 3);
  EXPECT_LE(log.PlaceOf("gear(4000)"), 10);
}

TEST(RankerTest, FindsAnErrorEarlyInALogTooLongForTheTrees) {
  const Log log(Noise(100) + "FATAL: cannot open the ledger\n" + Noise(50000));

  EXPECT_LE(log.PlaceOf("ledger"), 10);
}

TEST(RankerTest, FindsAnErrorInChinese) {
  const Log log(Repeated(400, "正在处理第 ", " 批") + "错误：无法打开账本\n" +
                Repeated(400, "正在处理第 ", " 批"));

  EXPECT_LE(log.PlaceOf("账本"), 5);
}

TEST(RankerTest, PrefersTheStepThatFailedToOneThatPassed) {
  const Log log("$ ./prepare\n" + Noise(50) + "error: no such lever\n" +
                "The command \"./prepare\" exited with 0.\n$ ./verify\n" + Noise(50) +
                "error: no such pulley\nThe command \"./verify\" exited with 1.\n" + Noise(50));

  EXPECT_LT(log.PlaceOf("pulley"), log.PlaceOf("lever"));
}

TEST(RankerTest, KeepsTheSummaryAndTheOddLineOfASuccessfulRun) {
  const Log log(Noise(400) + "Switching to the spare mirror\n" + Noise(400) + "800 units in 3 s\n",
                /*failed=*/false);

  EXPECT_EQ(log.PlaceOf("800 units"), 1);
  EXPECT_LE(log.PlaceOf("spare mirror"), 10);
}

TEST(RankerTest, GivesEveryLineOfAnyTextAValueFromZeroToOne) {
  for (const std::string& text : {std::string(), std::string(5000, '\n'), std::string(100000, 'x'),
                                  std::string("error"), std::string(600, ' ') + "错\n\t\n1)\n",
                                  std::string(510, '.') + "错误\n", Repeated(70000, "error: ")}) {
    const Log log(text);

    const std::vector<float> values = RankLines(log.window());

    EXPECT_EQ(values.size(), log.window().lines.size());
    EXPECT_THAT(values, Each(AllOf(Ge(0), Le(1))));
  }
}

TEST(RankerCandidatesTest, AreBoundedWhenEveryLineIsAnError) {
  const Log log(Repeated(50000, "error: gear ", " is missing"));

  EXPECT_THAT(ChooseCandidates(ScanWindow(log.window())).size(), AllOf(Ge(500), Le(3000)));
}

TEST(RankerScanTest, TellsAnErrorFromAMentionOfOne) {
  EXPECT_TRUE(TraitsOf("error: no gear") & kStrongErrors);
  EXPECT_TRUE(TraitsOf("GearError was seen") & kStrongErrors);
  EXPECT_TRUE(TraitsOf("10 failed") & kErrorWords);
  EXPECT_FALSE(TraitsOf("12 passed, 0 failed") & kErrorWords);
  EXPECT_FALSE(TraitsOf("Errors: 0") & kErrorWords);
  EXPECT_FALSE(TraitsOf("cc -c src/error.c") & kErrorWords);
}

TEST(RankerScanTest, GivesOneShapeToLinesThatDifferInNumbers) {
  const Scan scan = ScanWindow(Log("got 3fa9 in 12ms\n\ngot 77b0 in 7ms\nput 1 in 2ms\n").window());

  ASSERT_EQ(scan.entries.size(), 3);
  EXPECT_EQ(scan.entries[0].shape, scan.entries[1].shape);
  EXPECT_NE(scan.entries[0].shape, scan.entries[2].shape);
}

TEST(RankerWordsTest, SplitsAlikeAtEveryAlignment) {
  WordSplitter splitter;
  for (size_t indent = 0; indent < 140; ++indent) {
    std::vector<std::string> words;

    splitter.Split(std::string(indent, ' ') + "Zig_a9@[é]transmogrified", [&](const Word& word) {
      words.push_back(std::string(word.begin, word.size) + (word.has_digit ? "#" : ""));
    });

    EXPECT_THAT(words, ElementsAre("Zig", "a9#", "transmogrified")) << indent;
  }
}

TEST(RankerForestTest, SumsTheLeavesThatEachRowReaches) {
  Tree tree{.scores = {1, 20, 300}};
  std::ranges::fill(tree.splits, Tree::Split{0, 0, 255});
  tree.splits[0] = {.leaf = 0, .feature = 0, .threshold = 5};
  tree.splits[1] = {.leaf = 1, .feature = 1, .threshold = 200};
  FeatureTable table(3, 2);
  std::ranges::copy(std::array{5, 6, 6}, table.column(0));
  std::ranges::copy(std::array{255, 200, 201}, table.column(1));

  EXPECT_THAT(ScoreRows(std::array{tree, tree}, table), ElementsAre(2, 40, 600));
}

TEST(RankerForestTest, ReadsAScoreAsLogOdds) {
  EXPECT_FLOAT_EQ(ProbabilityOf(0), 0.5);
  EXPECT_FLOAT_EQ(ProbabilityOf(-2 * kScoreUnit), 0.2);
  EXPECT_FLOAT_EQ(ProbabilityOf(1000 * kScoreUnit), 1);
}

}  // namespace
}  // namespace perch::ranker
