#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_replace.h"
#include "policy/style/checkout.h"
#include "policy/style/levels.h"
#include "policy/style/style_texts.h"
#include "tests/temporary_directory.h"

namespace perch {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr v1::Profile kNoProfile = v1::PROFILE_UNSPECIFIED;
const std::vector<v1::StyleLevel> kWrittenLevels(kStyleLevels.begin() + 1, kStyleLevels.end());

std::string TextOf(const StyleConfig& config, v1::StyleLevel level,
                   const std::vector<std::string>& skills = {}, v1::Profile profile = kNoProfile) {
  return StyleTexts(config).Compose(level, skills, profile).value();
}

TEST(BuiltInTextsTest, EachLevelHasItsSizeAndNamesOnlyItself) {
  for (const v1::StyleLevel level : kWrittenLevels) {
    for (const int options : {0, 1, 2, 3}) {
      const StyleConfig config{.lean = options >= 2, .auto_clarity = options % 2 == 1};
      const std::string text = TextOf(config, level);
      SCOPED_TRACE(absl::StrCat(NameOfLevel(level), " with options ", options));
      const double tokens = config.lean ? 350 : 800;

      EXPECT_NEAR(text.size() / 4.0, tokens, tokens / 5);
      EXPECT_THAT(text, StartsWith("Output style: " + NameOfLevel(level) + ".\n"));
      EXPECT_THAT(absl::AsciiStrToLower(text.substr(text.find('\n'))),
                  Not(ContainsRegex("lite|full|ultra|micro|wenyan|%|percent|saving|token")));
      EXPECT_THAT(text, AllOf(HasSubstr("error messages exactly"), HasSubstr("normal prose")));
      EXPECT_EQ(absl::StrContains(text, "security warning"), config.auto_clarity);
      EXPECT_EQ(absl::StrContains(text, "Chinese"), level >= v1::STYLE_LEVEL_WENYAN_LITE);
    }
  }
}

TEST(BuiltInTextsTest, SkillsLoadOnlyOnRequestUnderEitherName) {
  EXPECT_EQ(TextOf({}, v1::STYLE_LEVEL_OFF), "");
  EXPECT_THAT(TextOf({}, v1::STYLE_LEVEL_FULL), Not(HasSubstr("Skill:")));
  for (const std::string name : {"commit", "review", "stats", "help"}) {
    const std::string text = TextOf({}, v1::STYLE_LEVEL_OFF, {name});
    EXPECT_THAT(text, StartsWith("Skill: " + name));
    EXPECT_EQ(TextOf({}, v1::STYLE_LEVEL_OFF, {"caveman-" + name, name}), text);
  }
  const absl::Status unknown =
      StyleTexts({}).Compose(v1::STYLE_LEVEL_OFF, {"x"}, kNoProfile).status();
  EXPECT_TRUE(absl::IsNotFound(unknown));
  EXPECT_THAT(unknown.ToString(), HasSubstr("commit, help, review, stats"));
}

TEST(BuiltInTextsTest, ProfilesStateWhatIsEnforced) {
  EXPECT_THAT(TextOf({}, v1::STYLE_LEVEL_OFF, {}, v1::PROFILE_INVESTIGATOR),
              AllOf(HasSubstr("`path:line`"), HasSubstr("\"No match.\""), HasSubstr("read-only")));
  EXPECT_THAT(TextOf({}, v1::STYLE_LEVEL_OFF, {}, v1::PROFILE_BUILDER), HasSubstr("two files"));
  EXPECT_THAT(TextOf({}, v1::STYLE_LEVEL_OFF, {}, v1::PROFILE_REVIEWER), HasSubstr("read-only"));
}

constexpr char kHead[] =
    "---\nname: x\ndescription: >\n  Talks less. Cuts 70% of\n  tokens. Has lite and ultra.\n---\n";
constexpr char kStyleBody[] = R"(
Be brief. Quote the full error. Replies get 70% shorter. Aim for clarity.

We start at **full**. Choose with `/caveman lite|full|ultra`.

## Intensity

| Level | Effect |
|---|---|
| **lite** | Rule one. |
| **full** | Rule two. |
| **ultra** | Rule three. |
| **wenyan-full** | Rule four. A 90% reduction. Old words. |

Example: a greeting
- lite: Sample one.
- full: Sample two.
- ultra: Sample three.

## Auto-Clarity

Spell out dangers.
```sh
# not a heading
```
Then go on.

## Limits

Files stay normal.
)";

class CheckoutTest : public ::testing::Test {
 protected:
  CheckoutTest() {
    for (const char* name : kRequired) Write(name, absl::StrCat(kHead, "Body of ", name, "."));
    Write("caveman", absl::StrCat(kHead, kStyleBody));
  }

  std::string FileOf(const std::string& name) { return root_ / ("skills/" + name + "/SKILL.md"); }

  void Write(const std::string& name, absl::string_view text) {
    ASSERT_TRUE(MakeDirectoriesDurably(ParentOf(FileOf(name))).ok());
    ASSERT_TRUE(WriteFile(FileOf(name), text).ok());
  }

  void ExpectFailsClosed(const std::string& cause) {
    const StyleTexts texts(config_);
    EXPECT_THAT(texts.status().ToString(), AllOf(HasSubstr(cause), Not(HasSubstr("/tmp"))));
    EXPECT_TRUE(texts.skills().empty());
    EXPECT_TRUE(
        absl::IsFailedPrecondition(texts.Compose(v1::STYLE_LEVEL_MICRO, {}, kNoProfile).status()));
    EXPECT_TRUE(absl::IsFailedPrecondition(
        texts.Compose(v1::STYLE_LEVEL_OFF, {"help"}, kNoProfile).status()));
    EXPECT_EQ(texts.Compose(v1::STYLE_LEVEL_CONCISE, {}, kNoProfile).value(), "Answer concisely.");
    EXPECT_TRUE(texts.Compose(v1::STYLE_LEVEL_OFF, {}, v1::PROFILE_BUILDER).ok());
  }

  static constexpr std::array kRequired = {"caveman",       "caveman-commit",   "caveman-review",
                                           "caveman-stats", "caveman-compress", "caveman-help",
                                           "cavecrew"};
  TemporaryDirectory root_;
  StyleConfig config_{.checkout = root_.path() + "/"};
};

TEST_F(CheckoutTest, KeepsOnlyTheActiveLevelAndNoSaving) {
  EXPECT_THAT(
      TextOf(config_, v1::STYLE_LEVEL_ULTRA),
      AllOf(StartsWith("Output style: ultra.\n\nBe brief. Quote the full error. Aim for clarity."),
            HasSubstr("Rule three"), HasSubstr("Sample three"), HasSubstr("Spell out"),
            Not(ContainsRegex("one\\.|two|four|lite|We start|Choose|wenyan|%"))));
  EXPECT_THAT(
      TextOf(config_, v1::STYLE_LEVEL_WENYAN_FULL),
      AllOf(HasSubstr("| **wenyan-full** | Rule four. Old words. |"), Not(HasSubstr("two"))));
  EXPECT_EQ(StyleTexts(config_).skills().at("cavecrew").description, "Talks less.");
  EXPECT_THAT(TextOf(config_, v1::STYLE_LEVEL_OFF, {"caveman"}), Not(ContainsRegex("Rule|Sample")));
}

TEST_F(CheckoutTest, BuiltInRulesStandInForALevelWithoutARow) {
  EXPECT_EQ(TextOf(config_, v1::STYLE_LEVEL_MICRO), TextOf({}, v1::STYLE_LEVEL_MICRO));
  EXPECT_THAT(TextOf(config_, v1::STYLE_LEVEL_WENYAN_LITE), HasSubstr("written Chinese"));
}

TEST_F(CheckoutTest, OptionsDropTheExamplesAndTheSectionOnClarity) {
  config_.lean = true;
  config_.auto_clarity = false;
  EXPECT_THAT(TextOf(config_, v1::STYLE_LEVEL_LITE),
              AllOf(HasSubstr("Rule one"), HasSubstr("Files stay normal"),
                    Not(ContainsRegex("Example|Sample|Clarity|dangers|heading|go on|security"))));
}

TEST_F(CheckoutTest, ReadsWindowsFilesAndOptionalSkillsAndSkipsTheRest) {
  const std::string plain = TextOf(config_, v1::STYLE_LEVEL_LITE);
  Write("caveman",
        "\xef\xbb\xbf" + absl::StrReplaceAll(absl::StrCat(kHead, kStyleBody), {{"\n", "\r\n"}}));
  Write("extra", "---\ndescription: Tests.\n---\nCover 100% of the branches.");
  ASSERT_TRUE(MakeDirectory(root_ / "skills/generated").ok());
  ASSERT_TRUE(WriteFile(root_ / "skills/index.json", "{}").ok());

  EXPECT_EQ(TextOf(config_, v1::STYLE_LEVEL_LITE), plain);
  EXPECT_EQ(StyleTexts(config_).skills().size(), 8);
  EXPECT_EQ(TextOf(config_, v1::STYLE_LEVEL_OFF, {"commit", "extra"}),
            "Skill: caveman-commit.\nBody of caveman-commit.\n\nSkill: extra.\nCover 100% of the "
            "branches.");
}

TEST_F(CheckoutTest, FailsClosedWithoutAnyRequiredSkill) {
  for (const char* name : kRequired) {
    ASSERT_TRUE(RemoveTree(FileOf(name)).ok());
    ExpectFailsClosed(absl::StrCat("lacks required skills: ", name));
    Write(name, absl::StrCat(kHead, "Back."));
  }
  config_.checkout = root_ / "skills";
  ExpectFailsClosed("no readable folder");
  config_.checkout = root_ / "absent";
  ExpectFailsClosed("No such file");
}

TEST_F(CheckoutTest, FailsClosedOnAFaultySkill) {
  const std::pair<std::string, const char*> cases[] = {
      {kHead + std::string(kMaxSkillBytes, 'x'), "256 KiB"},
      {"---\ndescription: " + std::string(kMaxFrontMatterBytes, 'x') + "\n---\nx", "16 KiB"},
      {"---\ndescription: [/tmp/x\n---\nx", "not valid YAML"},
      {"---\nname: x\n---\nx", "no description"},
      {"---\ndescription: [a]\n---\nx", "no description"},
      {"Only a body.", "front matter"},
      {kHead, "no instructions"},
      {absl::StrCat(kHead, "\xff"), "UTF-8"}};
  for (const auto& [text, cause] : cases) {
    Write("cavecrew", text);
    ExpectFailsClosed(cause);
  }
}

TEST_F(CheckoutTest, FollowsLinksOnlyInsideAndReadsNoPipe) {
  const TemporaryDirectory outside;
  const std::string file = FileOf("cavecrew");
  ASSERT_EQ(rename(file.c_str(), (outside / "SKILL.md").c_str()), 0);
  ASSERT_EQ(symlink((outside / "SKILL.md").c_str(), file.c_str()), 0);
  ExpectFailsClosed("leads out");

  ASSERT_EQ(unlink(file.c_str()), 0);
  ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
  ExpectFailsClosed("not a regular file");

  ASSERT_EQ(unlink(file.c_str()), 0);
  ASSERT_EQ(symlink("../caveman-help/SKILL.md", file.c_str()), 0);
  EXPECT_TRUE(StyleTexts(config_).status().ok());
  ASSERT_EQ(symlink(outside.path().c_str(), (root_ / "skills/far").c_str()), 0);
  ExpectFailsClosed("leads out");
}

TEST_F(CheckoutTest, ListsALargeSkillButDoesNotInjectIt) {
  Write("large", kHead + std::string(kMaxInjectedBytes, 'x'));
  const StyleTexts texts(config_);
  EXPECT_TRUE(texts.skills().contains("large"));
  EXPECT_TRUE(
      absl::IsInvalidArgument(texts.Compose(v1::STYLE_LEVEL_OFF, {"large"}, kNoProfile).status()));
}

}  // namespace
}  // namespace perch
