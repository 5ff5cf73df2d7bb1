#include "policy/environment.h"

#include <gmock/gmock.h>

namespace perch {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;

Environment Caller() {
  return {{"ANTHROPIC_AUTH_TOKEN", "a"}, {"CLAUDECODE", "1"},    {"CODEX_API_KEY", "b"},
          {"GEMINI_API_KEY", "c"},       {"MINE", "d"},          {"PATH", "/bin"},
          {"PERCH_TOKEN", "e"},          {"openai_api_key", "f"}};
}

TEST(EnvironmentTest, AnAgentKeepsItsOwnProviderAndTheUsersVariables) {
  EXPECT_THAT(ForAgent("anthropic", Caller()),
              ElementsAre(Key("ANTHROPIC_AUTH_TOKEN"), Key("MINE"), Key("PATH")));
  EXPECT_THAT(ForAgent("google-vertex", Caller()),
              ElementsAre(Key("GEMINI_API_KEY"), Key("MINE"), Key("PATH")));
}

TEST(EnvironmentTest, NoProviderOrAnUnknownOneGetsNoKnownCredential) {
  for (const char* provider : {"", "my-gateway"}) {
    EXPECT_THAT(ForAgent(provider, Caller()), ElementsAre(Key("MINE"), Key("PATH")));
    EXPECT_TRUE(CredentialsOf(provider, Caller()).empty());
  }
}

TEST(EnvironmentTest, ACommandLosesOnlyPerchsOwnSecrets) {
  Environment expected = Caller();
  expected.erase("PERCH_TOKEN");
  EXPECT_EQ(ForCommand(Caller()), expected);
}

TEST(EnvironmentTest, PerchsOwnProcessesHoldNoCredential) {
  EXPECT_THAT(ServiceVariables(Caller()), ElementsAre(Key("PATH")));
}

}  // namespace
}  // namespace perch
