#include "executors/agents/model_route.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "tests/temporary_directory.h"

namespace perch {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

constexpr char kClaudeSettings[] = "home/.claude/settings.json";
constexpr char kCodexConfig[] = "home/.codex/config.toml";
constexpr char kOpenCodeConfig[] = "home/.config/opencode/opencode.json";

std::string ClaudeUrl(const std::string& url) {
  return R"({"env":{"ANTHROPIC_BASE_URL":")" + url + R"("}})";
}

std::string OpenCodeUrl(const std::string& url) {
  return R"({"provider":{"anthropic":{"options":{"baseURL":")" + url + R"("}}}})";
}

class ModelRouteTest : public ::testing::Test {
 protected:
  ModelRouteTest() { Write("repo/.git/HEAD", ""); }

  void Write(const std::string& name, const std::string& content) {
    ASSERT_EQ(MakeDirectoriesDurably(ParentOf(root_ / name)), absl::OkStatus());
    ASSERT_EQ(WriteFile(root_ / name, content), absl::OkStatus());
  }

  ModelRoute Route(Agent agent) {
    return FindAgentRoute(agent, task_, directory_, environment_, provider_urls_, root_ / "etc");
  }

  std::string Url(Agent agent) {
    const ModelRoute route = Route(agent);
    EXPECT_EQ(route.obstacle, "");
    return route.api_url;
  }

  std::string Obstacle(Agent agent) {
    const ModelRoute route = Route(agent);
    EXPECT_EQ(route.api, "");
    return route.obstacle;
  }

  // With a CLI that answers by running `script`.
  bool UsesLogin(Agent agent, const std::string& script) {
    Write("cli", "#!/bin/sh\n" + script);
    EXPECT_EQ(chmod((root_ / "cli").c_str(), 0700), 0);
    return UsesChatGptLogin(agent, root_ / "cli", Route(agent), environment_);
  }

  TemporaryDirectory root_;
  v1::AgentTask task_;
  std::string directory_ = root_ / "repo";
  Environment environment_ = {{"HOME", root_ / "home"}};
  std::map<std::string, std::string> provider_urls_;
};

TEST_F(ModelRouteTest, WithoutSettingsTrafficGoesToTheProvider) {
  for (const Agent agent : {Agent::kClaude, Agent::kCodex, Agent::kOpenCode}) {
    const ModelRoute route = Route(agent);
    EXPECT_EQ(route.api, agent == Agent::kCodex ? "openai" : "anthropic");
    EXPECT_EQ(route.api_url, "");
    EXPECT_FALSE(route.url_is_users);
    EXPECT_THAT(route.warnings, IsEmpty());
  }
}

TEST_F(ModelRouteTest, FindsTheMcpServersOfTheUserAndOfTheProject) {
  directory_ = root_ / "repo/inner";
  Write(kCodexConfig, "[mcp_servers.\"a.b\"]\ncommand = \"x\"\n[mcp_servers.web]\nurl = \"u\"\n");
  Write("repo/.codex/config.toml", "[mcp_servers.outer]\nurl = \"u\"\n");
  Write("repo/inner/.codex/config.toml", "[mcp_servers.\"a.b\"]\nurl = \"u\"\n");
  Write(kOpenCodeConfig, R"({"mcp":{"mine":{"command":["x"]}}})");
  Write("repo/.opencode/opencode.jsonc", R"({"mcp":{"ours":{"url":"u"},}})");

  EXPECT_THAT(Route(Agent::kCodex).own_servers,
              ElementsAre(Pair("a.b", McpTransport::kStdio), Pair("outer", McpTransport::kHttp),
                          Pair("web", McpTransport::kHttp)));
  EXPECT_THAT(Route(Agent::kOpenCode).own_servers,
              ElementsAre(Pair("mine", McpTransport::kStdio), Pair("ours", McpTransport::kHttp)));
}

TEST_F(ModelRouteTest, NamesSettingsThatMayHideAnMcpServerEvenWithAConfiguredUrl) {
  provider_urls_ = {{"anthropic", "http://a"}, {"openai", "http://o"}};
  Write("repo/.codex/config.toml", "[mcp_servers");
  Write("repo/opencode.json", "{");

  EXPECT_THAT(Route(Agent::kCodex).unread_settings, HasSubstr("repo/.codex/config.toml: line 1"));
  EXPECT_THAT(Route(Agent::kOpenCode).unread_settings, HasSubstr("repo/opencode.json"));
  EXPECT_EQ(Route(Agent::kCodex).obstacle, "");
}

TEST_F(ModelRouteTest, NamingTheProvidersOwnUrlChangesNothing) {
  environment_["ANTHROPIC_BASE_URL"] = "https://api.anthropic.com/";
  EXPECT_EQ(Url(Agent::kClaude), "");
  EXPECT_EQ(Url(Agent::kOpenCode), "");
}

TEST_F(ModelRouteTest, ClaudesSettingsBeatTheVariableInOrder) {
  environment_["ANTHROPIC_BASE_URL"] = "https://variable/";
  EXPECT_EQ(Url(Agent::kClaude), "https://variable/v1");
  EXPECT_TRUE(Route(Agent::kClaude).url_is_users);
  Write(kClaudeSettings, "\xEF\xBB\xBF" + ClaudeUrl("https://user") + "\r\n");
  EXPECT_EQ(Url(Agent::kClaude), "https://user/v1");
  environment_["CLAUDE_CONFIG_DIR"] = root_ / "other";
  Write("other/settings.json", ClaudeUrl("https://other"));
  EXPECT_EQ(Url(Agent::kClaude), "https://other/v1");
  Write("repo/.claude/settings.json", ClaudeUrl("https://project"));
  EXPECT_EQ(Url(Agent::kClaude), "https://project/v1");
  Write("repo/.claude/settings.local.json", ClaudeUrl(""));
  EXPECT_EQ(Url(Agent::kClaude), "");

  task_.add_extra_args("--setting-sources=user");
  EXPECT_EQ(Url(Agent::kClaude), "https://other/v1");
  environment_["CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"] = "1";
  EXPECT_EQ(Url(Agent::kClaude), "https://variable/v1");
}

TEST_F(ModelRouteTest, ClaudeTakesOnlyLocalSettingsFromTheMainCheckout) {
  Write("repo/.claude/settings.json", ClaudeUrl("https://project"));
  Write("repo/sub/file", "");
  directory_ = root_ / "repo/sub";
  EXPECT_EQ(Url(Agent::kClaude), "");
  Write("repo/.claude/settings.local.json", ClaudeUrl("https://main"));
  EXPECT_EQ(Url(Agent::kClaude), "https://main/v1");

  Write("tree/.git", absl::StrCat("gitdir: ", root_ / "repo/.git/worktrees/tree", "\n"));
  Write("tree/.claude/settings.local.json", ClaudeUrl("https://tree"));
  directory_ = root_ / "tree";
  EXPECT_EQ(Url(Agent::kClaude), "https://main/v1");
}

TEST_F(ModelRouteTest, PerchsUrlOverridesBedrockButNotAnAdministratorOrAnArgument) {
  Write(kClaudeSettings, R"({"env":{"CLAUDE_CODE_USE_BEDROCK":1}})");
  EXPECT_THAT(Obstacle(Agent::kClaude), AllOf(HasSubstr("BEDROCK"), HasSubstr(kClaudeSettings)));
  provider_urls_["anthropic"] = "https://perch";
  EXPECT_EQ(Url(Agent::kClaude), "https://perch/v1");
  EXPECT_FALSE(Route(Agent::kClaude).url_is_users);

  Write("etc/claude-code/managed-settings.d/a.json", ClaudeUrl("https://managed"));
  EXPECT_THAT(Obstacle(Agent::kClaude), HasSubstr("a.json pins"));
  Write("etc/opencode/opencode.json", OpenCodeUrl("https://managed"));
  EXPECT_THAT(Obstacle(Agent::kOpenCode), HasSubstr("opencode.json pins"));
  Write("etc/codex/managed_config.toml", "model_provider='corp'");
  EXPECT_THAT(Obstacle(Agent::kCodex), HasSubstr("managed_config.toml pins"));
  task_.add_extra_args("--settings=mine.json");
  EXPECT_THAT(Obstacle(Agent::kClaude), HasSubstr("--settings"));
}

TEST_F(ModelRouteTest, UnreadableSettingsAreAnObstacleThatQuotesNothing) {
  for (const auto& [agent, file] :
       {std::pair(Agent::kClaude, kClaudeSettings), std::pair(Agent::kCodex, kCodexConfig),
        std::pair(Agent::kOpenCode, kOpenCodeConfig)}) {
    for (const std::string& content : {std::string("secret = secret"), std::string(9999, '[')}) {
      Write(file, content);
      EXPECT_THAT(Obstacle(agent), AllOf(HasSubstr(file), Not(HasSubstr("secret"))));
    }
    ASSERT_EQ(RemoveTree(root_ / file), absl::OkStatus());
    ASSERT_EQ(mkfifo((root_ / file).c_str(), 0600), 0);
    EXPECT_THAT(Obstacle(agent), HasSubstr(file));
  }
  provider_urls_ = {{"anthropic", "http://a"}, {"openai", "http://o"}};
  EXPECT_EQ(Url(Agent::kClaude), "http://a/v1");
  EXPECT_EQ(Url(Agent::kCodex), "http://o/v1");
  EXPECT_EQ(Url(Agent::kOpenCode), "http://a/v1");
}

TEST_F(ModelRouteTest, AUrlThatIsNotPlainIsAnObstacleThatQuotesNothing) {
  for (const char* url :
       {"https://me:secret@host", "https://host/?key=secret", "ftp://secret", "secret", "http://",
        "http:///secret", "http://host:secret", "http://a b"}) {
    Write(kClaudeSettings, ClaudeUrl(url));
    EXPECT_THAT(Obstacle(Agent::kClaude),
                AllOf(HasSubstr(kClaudeSettings), Not(HasSubstr("secret"))))
        << url;
  }
  Write(kClaudeSettings, ClaudeUrl("HTTP://[::1]:81/Path/"));
  EXPECT_EQ(Url(Agent::kClaude), "http://[::1]:81/Path/v1");
}

TEST_F(ModelRouteTest, CodexLayersConfigProfileAndArguments) {
  environment_["OPENAI_BASE_URL"] = "https://variable/v1";
  EXPECT_EQ(Url(Agent::kCodex), "");
  environment_["CODEX_HOME"] = root_ / "codex";
  Write("codex/config.toml",
        "\xEF\xBB\xBFopenai_base_url='https://top/v1/'\r\n"
        "[model_providers.mine]\r\nbase_url='https://mine/api'\r\n");
  EXPECT_EQ(Url(Agent::kCodex), "https://top/v1");
  EXPECT_EQ(Route(Agent::kCodex).codex_provider, "");

  Write("codex/work.config.toml", "model_provider='mine'");
  task_.add_extra_args("-pwork");
  EXPECT_EQ(Url(Agent::kCodex), "https://mine/api");
  EXPECT_EQ(Route(Agent::kCodex).codex_provider, "mine");
  task_.add_extra_args("-c");
  task_.add_extra_args("model_providers.mine={base_url='https://table'}");
  EXPECT_EQ(Url(Agent::kCodex), "https://table");
  task_.add_extra_args("--config=model_providers.mine.base_url=https://bare");
  EXPECT_EQ(Url(Agent::kCodex), "https://bare");

  provider_urls_["openai"] = "https://perch";
  EXPECT_EQ(Url(Agent::kCodex), "https://perch/v1");
  EXPECT_EQ(Route(Agent::kCodex).codex_provider, "");
}

TEST_F(ModelRouteTest, CodexsOtherBuiltInProvidersAreObstacles) {
  Write(kCodexConfig, "model_provider='ollama'");
  EXPECT_THAT(Obstacle(Agent::kCodex), AllOf(HasSubstr("ollama"), HasSubstr(kCodexConfig)));
  task_.add_extra_args("--ignore-user-config");
  EXPECT_EQ(Url(Agent::kCodex), "");
  task_.add_extra_args("--oss");
  EXPECT_THAT(Obstacle(Agent::kCodex), HasSubstr("--oss"));
}

TEST_F(ModelRouteTest, OpenCodeLayersItsConfigsOverTheVariable) {
  environment_["ANTHROPIC_BASE_URL"] = "https://variable/v1";
  EXPECT_EQ(Url(Agent::kOpenCode), "https://variable/v1");
  environment_["HOST"] = "global";
  Write(kOpenCodeConfig, R"({ /* mine */ "provider": {"anthropic": {"options": {
    "baseURL": "https://{env:HOST}/v1", }}}} // end)");
  EXPECT_EQ(Url(Agent::kOpenCode), "https://global/v1");
  environment_["OPENCODE_CONFIG"] = root_ / "custom.json";
  directory_ = root_ / "repo/sub";
  for (const std::string file : {"custom.json", "repo/opencode.jsonc", "repo/sub/opencode.json",
                                 "repo/.opencode/opencode.json", "home/.opencode/opencode.json"}) {
    Write(file, OpenCodeUrl("https://host/" + file));
    EXPECT_EQ(Url(Agent::kOpenCode), "https://host/" + file);
  }
  environment_["OPENCODE_CONFIG_CONTENT"] = OpenCodeUrl("https://content");
  EXPECT_EQ(Url(Agent::kOpenCode), "https://content");
}

TEST_F(ModelRouteTest, OpenCodeNeedsAProviderWithAKnownPackageAndAUrl) {
  Write(kOpenCodeConfig, R"({"provider": {
    "mine": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "https://mine/v4"},
             "models": {"a/b": {"provider": {"npm": "@ai-sdk/anthropic"}}}},
    "nowhere": {"npm": "@ai-sdk/openai"},
    "google": {"npm": "@ai-sdk/google", "options": {"baseURL": "https://g"}}}})");
  provider_urls_["openai"] = "https://perch";
  task_.set_model("mine/m");
  EXPECT_EQ(Url(Agent::kOpenCode), "https://mine/v4");
  EXPECT_EQ(Route(Agent::kOpenCode).api, "openai");
  task_.set_model("mine/a/b");
  EXPECT_EQ(Route(Agent::kOpenCode).api, "anthropic");
  for (const std::string provider : {"nowhere", "google", "groq"}) {
    task_.set_model(provider + "/m");
    EXPECT_THAT(Obstacle(Agent::kOpenCode), HasSubstr(provider));
  }
}

TEST_F(ModelRouteTest, ACommandFollowsTheVariableOfItsApi) {
  environment_ = {{"ANTHROPIC_BASE_URL", "http://a"}, {"OPENAI_BASE_URL", "http://o/v1"}};
  EXPECT_EQ(FindCommandRoute("anthropic", environment_, {}).api_url, "http://a/v1");
  EXPECT_EQ(FindCommandRoute("openai", environment_, {}).api_url, "http://o/v1");
  EXPECT_EQ(FindCommandRoute("openai", environment_, {{"openai", "http://p"}}).api_url,
            "http://p/v1");
}

TEST_F(ModelRouteTest, AProxyIsInUseOnlyIfTrafficGoesToIt) {
  Write(kClaudeSettings, ClaudeUrl("http://127.0.0.1:9000/w/claude"));
  const auto sign = AllOf(HasSubstr("Caveman"), HasSubstr(kClaudeSettings));
  EXPECT_THAT(Route(Agent::kClaude).proxy_in_use, sign);
  provider_urls_["anthropic"] = "https://perch";
  EXPECT_EQ(Route(Agent::kClaude).proxy_in_use, "");
  EXPECT_THAT(Route(Agent::kClaude).warnings, ElementsAre(sign));

  Write(kCodexConfig, "model_provider='headroom'\nmodel_providers.headroom.base_url='http://h'");
  EXPECT_THAT(Route(Agent::kCodex).proxy_in_use,
              AllOf(HasSubstr("Headroom"), HasSubstr(kCodexConfig)));
}

TEST_F(ModelRouteTest, TheDefaultPortOnlyWarnsAndAUsersGatewayDoesNot) {
  environment_["ANTHROPIC_BASE_URL"] = "http://localhost:8787";
  EXPECT_EQ(Route(Agent::kClaude).proxy_in_use, "");
  EXPECT_THAT(Route(Agent::kClaude).warnings, ElementsAre(HasSubstr("ANTHROPIC_BASE_URL")));
  for (const char* url : {"http://127.0.0.1:4000", "https://llm.example.com:8787/w/team"}) {
    environment_["ANTHROPIC_BASE_URL"] = url;
    EXPECT_THAT(Route(Agent::kClaude).warnings, IsEmpty());
  }
}

TEST_F(ModelRouteTest, WarnsOfHooksAndPlugins) {
  Write(kClaudeSettings, R"({"enabledPlugins": {"caveman@caveman": true, "headroom@x": false},
    "hooks": {"PreToolUse": [{"hooks": [{"command": "/bin/rtk-rewrite.sh secret"}]}]}})");
  Write("repo/.claude/settings.json", R"({"hooks": {"Stop": ["lint react-native-hooks"]}})");
  EXPECT_THAT(Route(Agent::kClaude).warnings,
              UnorderedElementsAre(HasSubstr("settings.json has a plugin of Caveman"),
                                   AllOf(HasSubstr("hook of Headroom"), Not(HasSubstr("secret")))));
  Write("home/.config/opencode/plugins/caveman-native.js", "");
  EXPECT_THAT(Route(Agent::kOpenCode).warnings, ElementsAre(HasSubstr("plugin of Caveman")));
  EXPECT_EQ(Route(Agent::kOpenCode).proxy_in_use, "");
}

TEST_F(ModelRouteTest, CodexUsesItsLoginUnlessAKeyOrAnotherProviderWins) {
  const std::string logged_in = "echo WARNING: x >&2; echo Logged in using ChatGPT >&2";
  EXPECT_TRUE(UsesLogin(Agent::kCodex, logged_in));
  EXPECT_FALSE(UsesLogin(Agent::kCodex, "echo API key configured >&2"));
  EXPECT_FALSE(UsesLogin(Agent::kClaude, logged_in));
  environment_["OPENAI_API_KEY"] = "made-up";
  EXPECT_FALSE(UsesLogin(Agent::kCodex, logged_in));
  environment_["CODEX_API_KEY"] = "";
  EXPECT_TRUE(UsesLogin(Agent::kCodex, logged_in));

  const std::string provider = "model_provider='mine'\n[model_providers.mine]\n";
  Write(kCodexConfig, provider);
  EXPECT_FALSE(UsesLogin(Agent::kCodex, logged_in));
  Write(kCodexConfig, provider + "requires_openai_auth=true");
  EXPECT_TRUE(UsesLogin(Agent::kCodex, logged_in));
}

TEST_F(ModelRouteTest, OpenCodesLoginBeatsAKey) {
  const std::string logged_in = R"(printf '*  OpenAI \033[90moauth\n')";
  Write("home/.local/share/opencode/auth.json", "");
  EXPECT_FALSE(UsesLogin(Agent::kOpenCode, logged_in));
  task_.set_model("openai/m");
  environment_["OPENAI_API_KEY"] = "made-up";
  EXPECT_TRUE(UsesLogin(Agent::kOpenCode, logged_in));
  EXPECT_FALSE(UsesLogin(Agent::kOpenCode, "echo '*  OpenAI api'; echo '*  Other oauth'"));
}

}  // namespace
}  // namespace perch
