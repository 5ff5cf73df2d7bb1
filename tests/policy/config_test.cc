#include "policy/config.h"

#include <gmock/gmock.h>

namespace perch {
namespace {

using ::testing::HasSubstr;

Config Parsed(const std::string& text) { return ParseConfig(text, "/etc/p/config.toml").value(); }

std::string ErrorOf(const std::string& text) {
  return std::string(ParseConfig(text, "c.toml").status().message());
}

TEST(ConfigTest, ReadsUnitsAndChoicesInAnyCase) {
  const Config config = Parsed(R"(
    agents.default = "Codex"
    paths.default = "CAVEMAN"
    limits = {memory = "2gib", output = 4096, agent_timeout = 90, linger = "1.5s"}
  )");
  EXPECT_EQ(config.default_agent, Agent::kCodex);
  EXPECT_EQ(config.paths.default_path, v1::PATH_CAVEMAN);
  EXPECT_EQ(config.limits.memory, uint64_t{2} << 30);
  EXPECT_EQ(config.limits.output, 4096);
  EXPECT_EQ(config.limits.agent_timeout, absl::Seconds(90));
  EXPECT_EQ(config.limits.linger, absl::Milliseconds(1500));
}

TEST(ConfigTest, ARelativeProgramStartsAtTheFile) {
  const Config config = Parsed("agents.codex.binary = 'bin/codex'\nagents.claude.binary = 'cc'");
  EXPECT_EQ(config.agents.at(Agent::kCodex).binary, "/etc/p/bin/codex");
  EXPECT_EQ(config.agents.at(Agent::kClaude).binary, "cc");
}

TEST(ConfigTest, ATenantsOwnBudgetBeatsTheGeneralOne) {
  const Config config = Parsed("budget.daily_usd = 5\ntenants.ci.daily_usd = 0.5");
  EXPECT_EQ(config.budget.DailyUsd("ci"), 0.5);
  EXPECT_EQ(config.budget.DailyUsd("local"), 5);
}

TEST(ConfigTest, EachFaultNamesItsLineAndCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"\n[Queue]", R"(c.toml:2: unknown key "Queue"; the nearest is "queue")"},
      {"max_queued = 1", R"(the nearest is "queue.max_queued")"},
      {"limits.memory = 8GiB", "need quotes"},
      {"agents.default = “codex”", "use straight quotes"},
      {"budget.reserve_usd = 0", "must be above zero"},
      {"[agents.codx]", R"(the nearest is "agents.codex")"},
      {"[queue]\nmax_running = 0", "c.toml:2: queue.max_running must be a whole number from 1"},
      {"queue = 3", "queue must be a table"},
      {"limits.memory = 'lots'", "is not a size"},
      {"limits.linger = -1", "is not a duration"},
      {"providers.openai.url = 'https://x.test/v1/'", "must not end in /v1"},
      {"providers.openai.url = 'x.test'", "must start with http"},
      {"providers.openai.url = 'https://me:pw@x.test'", "password"},
      {"[prices.gpt-5.1]\ninput = 1\noutput = 2", "needs quotes"},
      {"budget.daily_usd = nan", "must be a number"},
      {"\n\n[queue", "c.toml:3: "},
      {"\n# caf\xe9", "c.toml:2: the file is not UTF-8"},
      {"\xff\xfe[", "UTF-16"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(ErrorOf(text), HasSubstr(message));
}

}  // namespace
}  // namespace perch
