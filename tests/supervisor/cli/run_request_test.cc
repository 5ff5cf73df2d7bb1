#include "supervisor/cli/run_request.h"

#include <gmock/gmock.h>

#include "base/files.h"
#include "policy/limits.h"

namespace perch {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

absl::StatusOr<v1::SessionSpec> SpecFromStdin(absl::string_view input) {
  return MakeSpec({}, {{"-"}}, MemoryFile(input)->get());
}

std::string ErrorOf(const absl::StatusOr<v1::SessionSpec>& spec) {
  EXPECT_TRUE(absl::IsInvalidArgument(spec.status())) << spec.status();
  return std::string(spec.status().message());
}

TEST(RunRequestTest, WhatTheFlagsLeaveOutStaysUnset) {
  v1::SessionSpec expected;
  expected.mutable_agent()->set_prompt("hi");
  expected.mutable_workspace()->set_directory(RealPath(".").value());
  EXPECT_EQ(MakeSpec({}, {{"hi"}}, -1)->DebugString(), expected.DebugString());
}

TEST(RunRequestTest, ASpendLimitAndABanOnFallbackReachTheSpec) {
  const auto spec = MakeSpec({.no_fallback = true, .max_spend = "$2.50"}, {{"hi"}}, -1).value();
  EXPECT_TRUE(spec.forbid_fallback());
  EXPECT_EQ(spec.limits().spend_usd(), 2.5);
}

TEST(RunRequestTest, ANodeIsNamedOrChosenByItsLabels) {
  const auto spec = MakeSpec({.node_labels = {"b", "gpu=a=1"}}, {{"hi"}}, -1).value();
  EXPECT_EQ(spec.node_labels().size(), 2);
  EXPECT_EQ(spec.node_labels().at("node"), "b");
  EXPECT_EQ(spec.node_labels().at("gpu"), "a=1");
  EXPECT_THAT(ErrorOf(MakeSpec({.node_labels = {"a", "node=b"}}, {{"hi"}}, -1)),
              HasSubstr("--on: \"node\" is given two values"));
  EXPECT_EQ(ErrorOf(MakeSpec({.node_labels = {""}}, {{"hi"}}, -1)), "--on is empty");
}

TEST(RunRequestTest, OneWordAfterTheSeparatorIsAPromptOnlyForANamedAgent) {
  EXPECT_EQ(MakeSpec({.agent = "codex"}, {{"-v"}, 0}, -1)->agent().prompt(), "-v");
  EXPECT_THAT(MakeSpec({}, {{"true"}, 0}, -1)->command().argv(), ElementsAre("true"));
  EXPECT_THAT(ErrorOf(MakeSpec({.agent = "codex"}, {{"ls", "-l"}, 0}, -1)),
              HasSubstr("--agent is for an agent"));
  EXPECT_THAT(ErrorOf(MakeSpec({}, {{"fix", "it"}}, -1)), HasSubstr("quote a prompt"));
}

TEST(RunRequestTest, AByteOrderMarkIsNoPartOfThePrompt) {
  const std::string longest(kMaxPromptBytes, 'x');
  EXPECT_EQ(SpecFromStdin("\xef\xbb\xbf" + longest)->agent().prompt(), longest);
  EXPECT_THAT(ErrorOf(SpecFromStdin(longest + "x")), HasSubstr("limit of 1048576 bytes"));
}

TEST(RunRequestTest, AnOversizedPromptIsNotReadToItsEnd) {
  const UniqueFd input = MemoryFile(std::string(4 * kMaxPromptBytes, 'x')).value();
  EXPECT_THAT(ErrorOf(MakeSpec({}, {{"-"}}, input.get())), HasSubstr("limit"));
  EXPECT_LT(lseek(input.get(), 0, SEEK_CUR), 2 * kMaxPromptBytes);
}

TEST(RunRequestTest, APromptThatIsNotTextNamesTheCause) {
  EXPECT_THAT(ErrorOf(SpecFromStdin({"\xff\xfeh\0i\0", 6})), HasSubstr("is UTF-16"));
  EXPECT_THAT(ErrorOf(SpecFromStdin({"h\0i\0", 4})), HasSubstr("UTF-16"));
  EXPECT_THAT(ErrorOf(SpecFromStdin("caf\xe9")), HasSubstr("not valid UTF-8"));
  EXPECT_THAT(ErrorOf(SpecFromStdin(" \r\n")), HasSubstr("empty"));
}

TEST(RunRequestTest, ABadValueNamesItsFlag) {
  const std::vector<std::pair<RunFlags, std::string>> cases = {
      {{.key = ""}, "--key"},
      {{.cwd = "/no/such/place"}, "--cwd"},
      {{.cwd = "/dev/null"}, "--cwd"},
      {{.path = "fast"}, "--path"},
      {{.budget = "4GiB"}, "--budget"},
      {{.labels = {"team"}}, "--label"},
      {{.labels = {"a=1", "a=2"}}, "--label"},
      {{.priority = "99999999999"}, "--priority"},
      {{.reserve = "nan"}, "--reserve"},
      {{.timeout = "0"}, "--timeout"},
      {{.max_memory = "lots"}, "--max-memory"},
      {{.max_spend = "0"}, "--max-spend"},
      {{.max_spend = "-1"}, "--max-spend"},
  };
  for (const auto& [flags, name] : cases) {
    EXPECT_THAT(ErrorOf(MakeSpec(flags, {{"hi"}}, -1)), testing::StartsWith(name));
  }
}

TEST(RunRequestTest, VariablesThatAreNotUtf8AreSentAsBytes) {
  const v1::Environment sent = ToRequestEnvironment({{"A", "é"}, {"B", "\xff"}});
  EXPECT_TRUE(sent.complete());
  EXPECT_EQ(sent.variables().size(), 1);
  EXPECT_EQ(sent.variables().at("A"), "é");
  EXPECT_THAT(sent.binary_variables(), ElementsAre("B=\xff"));
}

}  // namespace
}  // namespace perch
