#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "artifacts/projection/excerpt.h"
#include "base/sha256.h"
#include "base/text.h"
#include "supervisor/canary/corpus/recipe.h"
#include "supervisor/canary/corpus/scenario.h"
#include "tests/temporary_directory.h"

namespace perch {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

constexpr size_t kBudget = 1024;

std::vector<std::string> FactsLostIn(const std::string& shown, const Scenario& scenario) {
  std::vector<std::string> lost = scenario.facts;
  std::erase_if(lost, [&](const std::string& fact) { return absl::StrContains(shown, fact); });
  return lost;
}

std::string Projected(const Scenario& scenario) {
  StringContent content(scenario.output);
  const absl::StatusOr<Excerpt> excerpt =
      MakeExcerpt(content, {.budget = kBudget,
                            .failed = scenario.ending != Scenario::Ending::kSucceeded,
                            .fetch_command = "perch cat art_0123456789abcdefghjk"});
  EXPECT_TRUE(excerpt.ok()) << excerpt.status();
  return excerpt.value_or(Excerpt{}).text;
}

std::vector<Scenario> WithFacts(std::vector<Scenario> scenarios) {
  std::erase_if(scenarios, [](const Scenario& scenario) { return scenario.exact_required; });
  return scenarios;
}

// A change to a recipe changes the digest, and the figures in docs/canary-check.md.
TEST(BuiltInCorpusTest, IsTheSameOnEveryMachine) {
  Sha256 digest;
  for (const Scenario& scenario : BuiltInScenarios()) digest.Update(scenario.output);

  EXPECT_EQ(digest.Finish(), "9a3af331c15720c71d516eb34085742f0a492a6e4a2674ec7a560656aef31656");
}

TEST(BuiltInCorpusTest, IsLargeEnoughForItsRatioAndStillBounded) {
  const std::vector<Scenario> scenarios = BuiltInScenarios();
  std::set<std::string> names;
  size_t total = 0;
  for (const Scenario& scenario : scenarios) {
    EXPECT_TRUE(names.insert(scenario.name).second) << scenario.name;
    EXPECT_GE(scenario.output.size(), 16 << 10) << scenario.name;
    total += scenario.output.size();
  }

  EXPECT_GE(scenarios.size(), 24);
  EXPECT_LT(scenarios.size() * kBudget, 0.0286 * total);
  EXPECT_LT(total, 1'100'000);
}

TEST(BuiltInCorpusTest, RequiresExactnessOfBinaryContentAlone) {
  for (const Scenario& scenario : BuiltInScenarios()) {
    EXPECT_EQ(scenario.exact_required, scenario.name == "binary") << scenario.name;
    EXPECT_EQ(IsValidUtf8(scenario.output), !scenario.exact_required) << scenario.name;
  }
}

TEST(BuiltInCorpusTest, HasFactsAtTheStartMiddleAndEndThatOccurNowhereElse) {
  for (const Scenario& scenario : WithFacts(BuiltInScenarios())) {
    std::set<size_t> fifths;
    for (const std::string& fact : scenario.facts) {
      const size_t at = scenario.output.find(fact);
      ASSERT_NE(at, std::string::npos) << fact;
      EXPECT_EQ(at, scenario.output.rfind(fact)) << fact;
      fifths.insert(at * 5 / scenario.output.size());
    }
    EXPECT_THAT(fifths, ElementsAre(0, 2, 4)) << scenario.name;
  }
}

TEST(BuiltInCorpusTest, DefeatsHeadAndTailEvenTogether) {
  for (const Scenario& scenario : WithFacts(BuiltInScenarios())) {
    const std::string head = scenario.output.substr(0, kBudget);
    const std::string tail = scenario.output.substr(scenario.output.size() - kBudget);
    for (const std::string& shown : {head, tail, head + tail}) {
      EXPECT_THAT(FactsLostIn(shown, scenario), Not(IsEmpty())) << scenario.name;
    }
  }
}

TEST(BuiltInCorpusTest, LosesNoFactInAProjection) {
  for (const Scenario& scenario : WithFacts(BuiltInScenarios())) {
    const std::string shown = Projected(scenario);
    EXPECT_THAT(FactsLostIn(shown, scenario), IsEmpty()) << scenario.name << ":\n" << shown;
  }
}

TEST(BuiltInCorpusTest, LosesNoFactWithOtherSeeds) {
  for (const uint64_t seed : {2, 3, 12}) {
    for (const Scenario& scenario : WithFacts(GenerateScenarios(seed))) {
      EXPECT_THAT(FactsLostIn(Projected(scenario), scenario), IsEmpty())
          << scenario.name << ", seed " << seed;
    }
  }
}

class UserScenariosTest : public ::testing::Test {
 protected:
  void Write(const std::string& name, const std::string& content) {
    ASSERT_TRUE(WriteFile(directory_ / name, content).ok());
  }

  std::vector<Scenario> Load(const std::string& toml) {
    Write("own.toml", toml);
    absl::StatusOr<std::vector<Scenario>> scenarios = LoadScenarios(directory_ / "own.toml");
    EXPECT_TRUE(scenarios.ok()) << scenarios.status();
    return scenarios.value_or(std::vector<Scenario>{});
  }

  std::string Refusal(const std::string& toml) {
    Write("own.toml", toml);
    const absl::Status status = LoadScenarios(directory_ / "own.toml").status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    std::string message(status.message());
    EXPECT_THAT(message, StartsWith(directory_ / "own.toml"));
    return message;
  }

  TemporaryDirectory directory_;
};

TEST_F(UserScenariosTest, ReadsInlineOutputAndFilesBesideTheToml) {
  Write("make.log", "cc a.c\na.c:1: error\n");

  const std::vector<Scenario> scenarios = Load(
      "\xef\xbb\xbf[scenarios.build]\r\nfile = 'make.log'\r\nfacts = ['a.c:1']\r\nending = "
      "'failed'\r\n"
      "[scenarios.memo]\r\noutput = 'kept'\r\nexact = true\r\nending = 'cancelled'\r\n");

  ASSERT_EQ(scenarios.size(), 2);
  EXPECT_EQ(scenarios[0].name, "build");
  EXPECT_EQ(scenarios[0].output, "cc a.c\na.c:1: error\n");
  EXPECT_THAT(scenarios[0].facts, ElementsAre("a.c:1"));
  EXPECT_EQ(scenarios[0].ending, Scenario::Ending::kFailed);
  EXPECT_FALSE(scenarios[0].exact_required);
  EXPECT_EQ(scenarios[1].output, "kept");
  EXPECT_EQ(scenarios[1].ending, Scenario::Ending::kCancelled);
  EXPECT_TRUE(scenarios[1].exact_required);
}

TEST_F(UserScenariosTest, ContentThatIsNotUtf8IsExactByItself) {
  Write("image", "\xff\xd8\xff");

  EXPECT_TRUE(Load("[scenarios.a]\nfile = 'image'").at(0).exact_required);
  EXPECT_THAT(Refusal("[scenarios.a]\nfile = 'image'\nfacts = ['x']"), HasSubstr("not UTF-8"));
}

TEST_F(UserScenariosTest, AFactThatCrossesACrlfCanBeFoundInAProjection) {
  Write("dos.log", "one\r\ntwo\r\nthree\r\n");

  const Scenario scenario =
      Load(R"(scenarios.a = {file = "dos.log", facts = ["one\ntwo", "three\r\n"]})").at(0);

  EXPECT_THAT(scenario.facts, ElementsAre("one", "two", "three"));
  EXPECT_THAT(FactsLostIn(Projected(scenario), scenario), IsEmpty());
  EXPECT_THAT(Refusal(R"(scenarios.a = {file = "dos.log", facts = ["one\nthree"]})"),
              HasSubstr("is not in the output"));
}

TEST_F(UserScenariosTest, NamesWhatIsWrongWithAScenario) {
  Write("empty", "");
  ASSERT_EQ(mkfifo((directory_ / "pipe").c_str(), 0600), 0);
  const std::pair<const char*, const char*> cases[] = {
      {"output = 'x'\nfacts = ['y']",
       ":3: scenarios.a.facts has \"y\", which is not in the output"},
      {"output = 'x'", "needs at least one fact"},
      {"output = 'x'\nfacts = []", "needs at least one fact"},
      {"output = 'x y'\nfacts = [' ']", "blank fact"},
      {"output = 'x'\nfacts = ['x']\nexact = true", "cannot go with exact"},
      {"output = \"\\u001b[1mx\"\nfacts = [\"\\u001b[1mx\"]", "control codes"},
      {"output = \"x\\u001b[1my\"\nfacts = ['xy']", "split it there"},
      {"output = 'x'\nexact = true\nending = 'lost'",
       "must be one of succeeded, failed, cancelled"},
      {"output = 'x'\nexact = true\nendings = 'failed'", "unknown key"},
      {"exact = true", "file or output is needed"},
      {"output = 'x'\nfile = 'empty'", "cannot both be set"},
      {"file = ''", "file is empty"},
      {"file = 'empty'", "has no content"},
      {"file = 'absent'", "absent: No such file"},
      {"file = 'pipe'", "not a regular file"},
      {"file = '.'", "Is a directory"}};
  for (const auto& [keys, cause] : cases) {
    EXPECT_THAT(Refusal(absl::StrCat("[scenarios.a]\n", keys)), HasSubstr(cause));
  }
}

TEST_F(UserScenariosTest, RefusesAFileWithoutUsableScenarios) {
  EXPECT_THAT(Refusal(""), HasSubstr("no [scenarios.NAME] table"));
  EXPECT_THAT(Refusal("[scenarios.'../a']\noutput = 'x'\nexact = true"), HasSubstr("needs a name"));

  const absl::Status missing = LoadScenarios(directory_ / "absent.toml").status();
  EXPECT_TRUE(absl::IsInvalidArgument(missing));
  EXPECT_THAT(std::string(missing.message()), HasSubstr("absent.toml: No such file"));
}

TEST_F(UserScenariosTest, BoundsTheNumberAndSizeOfScenarios) {
  std::string many;
  for (int i = 0; i <= 1000; ++i)
    absl::StrAppend(&many, "scenarios.s", i, " = {output = 'x', exact = true}\n");
  EXPECT_THAT(Refusal(many), HasSubstr("limit of 1000 scenarios"));

  Write("huge", "");
  std::filesystem::resize_file(directory_ / "huge", (64 << 20) + 1);
  EXPECT_THAT(Refusal("[scenarios.a]\nfile = 'huge'"), HasSubstr("limit of 64 MiB"));
}

}  // namespace
}  // namespace perch
