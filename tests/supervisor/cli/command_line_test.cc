#include <gmock/gmock.h>

#include "supervisor/cli/flags.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CommandLineTest : public testing::Test {
 protected:
  CommandLine Parse(const std::vector<std::string>& words) {
    return ParseCommandLine(root_, words).value();
  }
  std::string ErrorOf(const std::vector<std::string>& words) {
    const absl::Status status = ParseCommandLine(root_, words).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    return std::string(status.message());
  }

  bool json_ = false;
  FlagValue tenant_;
  FlagValue agent_;
  FlagValue timeout_;
  std::vector<std::string> arguments_;
  const Command root_ = {
      .name = "perch",
      .flags = {{"--json", "", "", &json_}, {"--tenant", "NAME", "", &tenant_}},
      .subcommands = {{.name = "run",
                       .usage = "PROMPT",
                       .min_operands = 1,
                       .max_operands = 3,
                       .takes_prompt = true,
                       .flags = {{"--agent", "NAME", "Which one", &agent_},
                                 {"--agent-arg", "ARG", "", &arguments_},
                                 {"--timeout", "TIME", "", &timeout_}},
                       .examples = {"perch run hello"}},
                      {.name = "queue", .subcommands = {{.name = "pause"}, {.name = "drain"}}}},
  };
};

TEST_F(CommandLineTest, APromptMayStartWithADash) {
  for (const char* prompt :
       {"- fix this", "--help is broken, fix it", "-v is ignored", "-", "-1", "--agent is ignored",
        "--json=1 fails", "---\ntitle: x", "run", "++"}) {
    EXPECT_THAT(Parse({"run", "--agent", "codex", prompt}).operands.words, ElementsAre(prompt));
  }
}

TEST_F(CommandLineTest, AMistypedNameGetsTheNearestMatch) {
  EXPECT_THAT(ErrorOf({"run", "--agnet", "codex", "hi"}), HasSubstr("did you mean --agent?"));
  EXPECT_THAT(ErrorOf({"run", "--agnet=codex", "hi"}), HasSubstr("did you mean --agent?"));
  EXPECT_THAT(ErrorOf({"queue", "drian"}), HasSubstr("did you mean drain?"));
}

TEST_F(CommandLineTest, OnlyACloseNameIsSuggested) {
  EXPECT_THAT(ErrorOf({"run", "--time", "1s", "hi"}), HasSubstr("did you mean --timeout?"));
  EXPECT_THAT(ErrorOf({"run", "hi", "-JSON"}), HasSubstr("did you mean --json?"));
  EXPECT_EQ(ErrorOf({"doctor"}), "unknown command \"doctor\"; the commands are run, queue");
  EXPECT_THAT(ErrorOf({"run", "--knowledge", "x"}), HasSubstr("; see `perch run --help`"));
  EXPECT_THAT(ErrorOf({"run", "-x"}), HasSubstr("; see `perch run --help`"));
  EXPECT_THAT(ErrorOf({"run", "make", "-j4"}), HasSubstr("put -- first"));
}

TEST_F(CommandLineTest, AFlagWithAnImpossibleValueIsThePromptIfThereIsNoOther) {
  EXPECT_THAT(Parse({"run", "--timeout=5 is ignored", "--agent=codex"}).operands.words,
              ElementsAre("--timeout=5 is ignored"));
  EXPECT_EQ(timeout_, std::nullopt);
  EXPECT_EQ(agent_, "codex");

  EXPECT_THAT(Parse({"run", "--timeout=5 minutes", "hi"}).operands.words, ElementsAre("hi"));
  EXPECT_EQ(timeout_, "5 minutes");
  EXPECT_THAT(ErrorOf({"run", "--agent-arg=x is ignored"}), HasSubstr("give it on stdin"));
}

TEST_F(CommandLineTest, GlobalFlagsWorkOnEitherSideOfTheCommand) {
  EXPECT_EQ(Parse({"--tenant", "run", "queue", "pause", "--json"}).command->name, "pause");
  EXPECT_EQ(tenant_, "run");
  EXPECT_TRUE(json_);
}

TEST_F(CommandLineTest, AFlagTakesItsValueWhateverThatLooksLike) {
  Parse({"run", "--agent-arg", "--help", "--agent-arg=[a,b]", "--agent-arg=", "--agent-arg", "--",
         "--agent-arg={}", "--agent-arg=a b=c", "hi"});
  EXPECT_THAT(arguments_, ElementsAre("--help", "[a,b]", "", "--", "{}", "a b=c"));
  EXPECT_EQ(agent_, std::nullopt);
}

TEST_F(CommandLineTest, NothingAfterTheSeparatorIsAFlag) {
  const Operands operands = Parse({"run", "--", "ls", "--json", "--"}).operands;
  EXPECT_THAT(operands.words, ElementsAre("ls", "--json", "--"));
  EXPECT_EQ(operands.separator, 0);
  EXPECT_FALSE(json_);
}

TEST_F(CommandLineTest, AnIncompleteLineSaysWhatIsWrong) {
  EXPECT_THAT(ErrorOf({"run"}), HasSubstr("needs PROMPT"));
  EXPECT_THAT(ErrorOf({"run", "hi", "--agent"}), HasSubstr("--agent needs a value"));
  EXPECT_THAT(ErrorOf({"queue"}), HasSubstr("pause, drain"));
  EXPECT_THAT(ErrorOf({"queue", "pause", "now"}), HasSubstr("did not expect \"now\""));
  EXPECT_THAT(ErrorOf({"run", "caf\xe9"}), HasSubstr("not valid UTF-8 at byte 3"));
}

TEST_F(CommandLineTest, HelpNeedsNoOperands) {
  const CommandLine line = Parse({"run", "--help"});
  EXPECT_EQ(line.command, nullptr);
  EXPECT_THAT(line.text, HasSubstr("Usage: perch run [OPTIONS] PROMPT"));
  EXPECT_THAT(line.text, HasSubstr("--agent NAME"));
  EXPECT_THAT(line.text, HasSubstr("perch run hello"));
}

TEST(FlagFormsTest, AnOptionalBoolTakesAValueOnlyAfterAnEqualsSign) {
  FlagValue failed;
  const Command root = {.max_operands = 1, .flags = {{"--failed", kOptionalBool, "", &failed}}};

  EXPECT_THAT(ParseCommandLine(root, {"--failed", "false"})->operands.words, ElementsAre("false"));
  EXPECT_EQ(failed, "true");
  ASSERT_TRUE(ParseCommandLine(root, {"--failed=false"}).ok());
  EXPECT_EQ(failed, "false");
  EXPECT_THAT(ParseCommandLine(root, {"--help"})->text, HasSubstr("--failed[=BOOL]"));
}

TEST(FlagFormsTest, ShortFlagsMayBeJoinedWithEachOtherAndAValue) {
  bool ignore_case = false;
  FlagValue lines;
  const Command root = {.max_operands = 1,
                        .flags = {{"-i", "", "", &ignore_case}, {"-C", "N", "", &lines}}};

  EXPECT_THAT(ParseCommandLine(root, {"-iC12", "--", "-C3"})->operands.words, ElementsAre("-C3"));
  EXPECT_TRUE(ignore_case);
  EXPECT_EQ(lines, "12");
  EXPECT_FALSE(ParseCommandLine(root, {"-ix"}).ok());
}

TEST(LineRangeTest, IsARangeAnOpenEndOrOneLine) {
  EXPECT_EQ(ParseLineRange("3-9")->first(), 3);
  EXPECT_EQ(ParseLineRange("3-9")->last(), 9);
  EXPECT_FALSE(ParseLineRange("3-")->has_last());
  EXPECT_EQ(ParseLineRange("3")->last(), 3);
  for (const char* text : {"", "-", "0", "0-4", "-5", "9-3", "a", "1-2-3"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(ParseLineRange(text).status())) << text;
  }
}

TEST(ByteRangeTest, IncludesBothEnds) {
  EXPECT_EQ(ParseByteRange("0-0")->length(), 1);
  EXPECT_EQ(ParseByteRange("10-19")->offset(), 10);
  EXPECT_EQ(ParseByteRange("10-19")->length(), 10);
  EXPECT_FALSE(ParseByteRange("10-")->has_length());
}

TEST(ByteRangeTest, RefusesWhatIsNoRange) {
  for (const char* text :
       {"", "-", "5", "-5", "9-3", "a-b", "1-2-3", "+1-2", "0-99999999999999999999"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(ParseByteRange(text).status())) << text;
  }
}

}  // namespace
}  // namespace perch
