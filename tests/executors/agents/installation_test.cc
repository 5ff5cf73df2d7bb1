#include "executors/agents/installation.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <thread>
#include <vector>

#include "base/files.h"

namespace perch {
namespace {

class InstallationsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(home_.data()), nullptr);
    program_ = JoinPath(home_, "agent");
    environment_ = {{"PATH", "/usr/bin:/bin"}, {"HOME", home_}, {"TMPDIR", home_}};
  }
  void TearDown() override { EXPECT_TRUE(RemoveTree(home_).ok()); }

  // The program notes its arguments, then runs `script`.
  void Install(const std::string& script) {
    ASSERT_TRUE(WriteFile(program_, "#!/bin/sh\necho \"$*\" >>\"$HOME/calls\"\n" + script).ok());
    ASSERT_EQ(chmod(program_.c_str(), 0700), 0);
  }
  std::string Prepare(Agent agent) { return installations_.Prepare(agent, program_, environment_); }
  std::string Calls() { return ReadFile(JoinPath(home_, "calls"), 4096).value_or(""); }

  void PrepareAtOnce(Agent agent, const std::string& version) {
    std::vector<std::jthread> threads(16);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] { EXPECT_EQ(Prepare(agent), version); });
    }
    threads.clear();
  }

  std::string home_ = JoinPath(::testing::TempDir(), "installation-XXXXXX");
  std::string program_;
  Environment environment_;
  Installations installations_;
};

TEST_F(InstallationsTest, ProbesOnceForManyThreads) {
  Install("sleep 0.1; echo codex-cli 0.9.1");

  PrepareAtOnce(Agent::kCodex, "0.9.1");

  EXPECT_EQ(Calls(), "--version\n");
}

TEST_F(InstallationsTest, NoticesAnUpgrade) {
  Install("echo '2.0.9 (Claude Code)'");
  EXPECT_EQ(Prepare(Agent::kClaude), "2.0.9");

  Install("echo '2.0.10 (Claude Code)'");
  EXPECT_EQ(Prepare(Agent::kClaude), "2.0.10");
}

TEST_F(InstallationsTest, GivesTheProbeNoCredentials) {
  environment_["ANTHROPIC_API_KEY"] = "key";
  environment_["OPENCODE_CONFIG_CONTENT"] = "key";
  Install("echo 1.0-$ANTHROPIC_API_KEY$OPENCODE_CONFIG_CONTENT-x");

  EXPECT_EQ(Prepare(Agent::kClaude), "1.0--x");
}

TEST_F(InstallationsTest, HasNoVersionForAProgramThatDoesNotTell) {
  EXPECT_EQ(Prepare(Agent::kCodex), "");
  Install("echo hello.");
  EXPECT_EQ(Prepare(Agent::kCodex), "");
  Install("echo needs node 20.1; exit 1");
  EXPECT_EQ(Prepare(Agent::kCodex), "");
}

TEST_F(InstallationsTest, AsksAStandInForOpenCodeOnlyForItsVersion) {
  Install("echo 1.2.3");

  EXPECT_EQ(Prepare(Agent::kOpenCode), "1.2.3");
  EXPECT_EQ(Calls(), "--version\n");
}

TEST_F(InstallationsTest, HasOpenCodeCreateAMissingDatabaseOnce) {
  Install(R"(data=$HOME/.local/share/opencode
             mkdir -p "${XDG_CACHE_HOME:-$HOME/.cache}/opencode" "$data"
             if [ "$1" = db ]; then touch "$data/opencode.db"; else echo 1.2.3; fi)");

  PrepareAtOnce(Agent::kOpenCode, "1.2.3");
  EXPECT_EQ(Calls(), "--version\ndb path\n");

  Installations().Prepare(Agent::kOpenCode, program_, environment_);
  EXPECT_EQ(Calls(), "--version\ndb path\n--version\n");
}

TEST_F(InstallationsTest, DoesNotAskAgainForADatabaseThatOpenCodeKeepsElsewhere) {
  Install(R"(mkdir -p "${XDG_CACHE_HOME:-$HOME/.cache}/opencode"; echo 1.2.3)");

  PrepareAtOnce(Agent::kOpenCode, "1.2.3");

  EXPECT_EQ(Calls(), "--version\ndb path\n");
}

}  // namespace
}  // namespace perch
