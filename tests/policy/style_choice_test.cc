#include "policy/style/style_choice.h"

#include <gmock/gmock.h>

#include "policy/style/levels.h"

namespace perch {
namespace {

std::string Resolved(const StyleWishes& wishes, const StyleConfig& config) {
  const v1::SessionStyle style = ResolveStyle(wishes, config);
  return absl::StrCat(NameOfLevel(style.level()), " ",
                      v1::StyleReason_Name(style.reason()).substr(13));
}

TEST(ResolveStyleTest, EachSourceYieldsToThoseBeforeIt) {
  StyleWishes wishes{.request = v1::STYLE_LEVEL_OFF,
                     .project = v1::STYLE_LEVEL_LITE,
                     .chat = v1::STYLE_LEVEL_ULTRA};
  StyleConfig config{.enabled = true, .default_level = v1::STYLE_LEVEL_MICRO};

  EXPECT_EQ(Resolved(wishes, config), "off REQUEST");
  wishes.request = {};
  EXPECT_EQ(Resolved(wishes, config), "lite PROJECT");
  wishes.project = {};
  EXPECT_EQ(Resolved(wishes, config), "ultra CHAT");
  wishes.chat = {};
  EXPECT_EQ(Resolved(wishes, config), "micro DEFAULT");
  config.default_level = {};
  EXPECT_EQ(Resolved(wishes, config), "full ENABLED");
  EXPECT_EQ(Resolved(wishes, {}), "off DISABLED");
}

TEST(ResolveStyleTest, TurningItOffLeavesOnlyWhatAPersonAsksFor) {
  const StyleConfig config{.enabled = false, .default_level = v1::STYLE_LEVEL_MICRO};

  EXPECT_EQ(Resolved({.project = v1::STYLE_LEVEL_LITE}, config), "off DISABLED");
  EXPECT_EQ(Resolved({.chat = v1::STYLE_LEVEL_LITE}, config), "lite CHAT");
}

TEST(ResolveStyleTest, AnArmReplacesTheProjectAndYieldsToTheChat) {
  EXPECT_EQ(Resolved({.project = v1::STYLE_LEVEL_LITE, .arm = v1::STYLE_LEVEL_CONCISE}, {}),
            "concise CANARY");
  EXPECT_EQ(Resolved({.chat = v1::STYLE_LEVEL_OFF, .arm = v1::STYLE_LEVEL_ULTRA}, {}), "off CHAT");
}

TEST(ResolveStyleTest, StructuredOutputGetsNoneAndASearchToolOnlyLightens) {
  for (const v1::StyleLevel level : kStyleLevels) {
    EXPECT_EQ(Resolved({.request = level, .is_structured = true}, {}), "off STRUCTURED_OUTPUT");
    EXPECT_EQ(Resolved({.request = level, .has_search_tool = true}, {}),
              level == v1::STYLE_LEVEL_OFF ? "off REQUEST" : "lite REQUEST");
  }
}

std::string Named(const absl::StatusOr<std::optional<v1::StyleLevel>>& level) {
  if (!level.ok()) return "error";
  return level->value_or(v1::STYLE_LEVEL_UNSPECIFIED) == v1::STYLE_LEVEL_UNSPECIFIED
             ? "none"
             : NameOfLevel(**level);
}

TEST(LevelSetByTest, OnlyAWholeMessageCounts) {
  for (const auto& [message, level] : {std::pair("/caveman", "full"),
                                       {"/caveman on", "full"},
                                       {" Talk like  caveman.\r\n", "full"},
                                       {"/CAVEMAN Wenyan", "wenyan-full"},
                                       {"/caveman off", "off"},
                                       {"Stop caveman!", "off"},
                                       {"normal mode", "off"},
                                       {"/caveman ultar", "error"},
                                       {"switch vim to normal mode", "none"},
                                       {"normal mode is broken", "none"},
                                       {"/caveman ultra\nfix it", "none"},
                                       {"/caveman is a command of ours", "none"},
                                       {"/cavemanly", "none"},
                                       {"\"stop caveman\"", "none"},
                                       {"normal mode?", "none"}}) {
    EXPECT_EQ(Named(LevelSetBy(message, {})), level) << message;
  }
  EXPECT_EQ(Named(LevelSetBy("/caveman", {.default_level = v1::STYLE_LEVEL_LITE})), "lite");
}

TEST(LevelInProjectFileTest, ReadsALineOfItsOwnOutsideCode) {
  for (const auto& [text, level] : {std::pair("\xef\xbb\xbfperch-style: lite\r\n", "lite"),
                                    {"# Rules\n\n- Caveman mode: `Ultra`\n", "ultra"},
                                    {"<!-- caveman: off -->", "off"},
                                    {"```\nperch-style: lite\n```\n/caveman micro\n", "micro"},
                                    {"<!--\ncaveman: micro\n-->\n", "none"},
                                    {"**caveman:** micro", "micro"},
                                    {"# Rules\rperch-style:\u00a0lite\r", "lite"},
                                    {"perch-style: ultra.", "ultra"},
                                    {"perch-style: ultra # terse", "ultra"},
                                    {"Text.\n\n    perch-style: lite\n", "none"},
                                    {"We tried perch-style: ultra once.", "none"},
                                    {"perch-style: tiny", "error"}}) {
    const absl::StatusOr<v1::StyleLevel> found = LevelInProjectFile(text);

    EXPECT_EQ(found.ok() ? Named(*found) : "error", level) << text;
  }
}

TEST(ProfileTest, AnInvestigatorMustNameAPlaceOrSayThatThereIsNone) {
  v1::Session session;
  session.mutable_spec()->mutable_agent()->set_profile(v1::PROFILE_INVESTIGATOR);
  const auto breach = [&session](const char* answer) {
    return FindProfileBreach(session, {.final_message = answer, .is_file = [](const auto& path) {
                                         return path == "src/a.cc" || path == "Makefile";
                                       }});
  };

  for (const char* answer :
       {"src/a.cc:12", "At 10:30:\n- `Makefile:3` sets it", "No match found.\n"}) {
    EXPECT_EQ(breach(answer), "") << answer;
  }
  for (const char* answer : {"", "It is in the parser.", "It ran at 10:30.",
                             "localhost:8080 is down.", "gone.c:9", "There is no match. Sorry."}) {
    EXPECT_NE(breach(answer), "") << answer;
  }
}

}  // namespace
}  // namespace perch
