#include "executors/agents/invocation.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <toml++/toml.h>

#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "policy/environment.h"
#include "policy/limits.h"

namespace perch {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kConfig[] = "OPENCODE_CONFIG_CONTENT";

class InvocationTest : public ::testing::Test {
 protected:
  InvocationTest() { task_.set_prompt("--help me"); }

  Invocation Build(Agent agent) {
    EXPECT_EQ(CheckTask(agent, task_), absl::OkStatus());
    return BuildInvocation(agent, task_, context_).value();
  }
  std::string Line(Agent agent) { return absl::StrJoin(Build(agent).arguments, " "); }
  std::string Variable(Agent agent, const std::string& name) {
    return ValueOf(Build(agent).environment, name);
  }
  nlohmann::json OpenCodeConfig() {
    return nlohmann::json::parse(Variable(Agent::kOpenCode, kConfig));
  }

  // Every `-c`, read as Codex reads it.
  toml::table CodexSettings() {
    const std::vector<std::string> arguments = Build(Agent::kCodex).arguments;
    std::string document;
    for (size_t index = 1; index < arguments.size(); ++index) {
      if (arguments[index - 1] == "-c") document += arguments[index] + "\n";
    }
    return toml::parse(document);
  }

  // The message with which the task is refused, at either stage.
  std::string Refusal(Agent agent) {
    absl::Status status = CheckTask(agent, task_);
    if (status.ok()) status = BuildInvocation(agent, task_, context_).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
    return std::string(status.message());
  }

  v1::AgentTask task_;
  InvocationContext context_{.directory = "/my work", .scratch_directory = "/scratch"};
};

TEST_F(InvocationTest, ThePromptGoesToStdinAndPwdIsTheWorkspace) {
  context_.environment = {{"PWD", "/caller"}, {"KEPT", "yes"}};
  for (const Agent agent : {Agent::kClaude, Agent::kCodex, Agent::kOpenCode}) {
    EXPECT_EQ(Build(agent).input, "--help me");
    EXPECT_THAT(Line(agent), Not(HasSubstr("--help")));
    EXPECT_EQ(Variable(agent, "PWD"), "/my work");
    EXPECT_EQ(Variable(agent, "KEPT"), "yes");
  }
}

TEST_F(InvocationTest, ReadOnlyWithholdsWritingAndTheShell) {
  task_.set_access(v1::ACCESS_READ_ONLY);

  EXPECT_THAT(Line(Agent::kClaude),
              AllOf(HasSubstr("dontAsk --tools=Read,Grep,Glob"), Not(HasSubstr("Bash"))));
  EXPECT_THAT(Line(Agent::kCodex), HasSubstr("-s read-only"));
  EXPECT_THAT(Line(Agent::kOpenCode), HasSubstr("--agent perch-read-only"));
  EXPECT_EQ(OpenCodeConfig()["agent"]["perch-read-only"]["permission"].dump(),
            R"({"bash":"deny","edit":"deny","task":"deny"})");

  task_.add_extra_args("--agent=build");
  EXPECT_THAT(Refusal(Agent::kOpenCode), HasSubstr("read-only"));
}

TEST_F(InvocationTest, RedirectsOnlyAProviderThatHasAUrl) {
  context_.provider_urls = {{"openai", "http://o/\"x\"/"}};
  EXPECT_THAT(Line(Agent::kClaude), Not(HasSubstr("--settings")));
  EXPECT_EQ(OpenCodeConfig()["provider"].dump(), R"({"anthropic":{}})");
  EXPECT_EQ(CodexSettings()["model_providers"]["perch"]["base_url"].value<std::string>(),
            "http://o/\"x\"/v1");

  context_.provider_urls = {{"anthropic", "http://a"}};
  EXPECT_THAT(Line(Agent::kCodex), Not(HasSubstr("model_provider")));
  EXPECT_EQ(OpenCodeConfig()["provider"]["anthropic"]["options"]["baseURL"], "http://a/v1");
  EXPECT_THAT(Line(Agent::kClaude), HasSubstr("--settings=/scratch/settings.json"));
  EXPECT_THAT(Build(Agent::kClaude).files.at("settings.json"),
              HasSubstr(R"("ANTHROPIC_BASE_URL":"http://a")"));

  task_.add_extra_args("--settings=mine.json");
  EXPECT_THAT(Refusal(Agent::kClaude), HasSubstr("--settings"));
}

TEST_F(InvocationTest, AGatewayBeatsEveryOtherUrlAndTheHttpProxy) {
  context_.provider_urls = {{"anthropic", "http://a"}, {"openai", "http://o"}};
  context_.environment = {{"NO_PROXY", "corp"}};
  context_.gateway = {.url = "http://g", .route = {.claude_no_proxy = {{"no_proxy", "set"}}}};

  const auto claude = nlohmann::json::parse(Build(Agent::kClaude).files.at("settings.json"))["env"];
  EXPECT_EQ(claude["ANTHROPIC_BASE_URL"], "http://g");
  EXPECT_EQ(claude["no_proxy"], "set,127.0.0.1");
  EXPECT_EQ(Variable(Agent::kClaude, "ANTHROPIC_BASE_URL"), "http://g");
  EXPECT_EQ(OpenCodeConfig()["provider"]["anthropic"]["options"]["baseURL"], "http://g/v1");
  EXPECT_EQ(OpenCodeConfig()["enabled_providers"].dump(), R"(["anthropic"])");
  EXPECT_EQ(Variable(Agent::kOpenCode, "no_proxy"), "corp,127.0.0.1");
  task_.add_extra_args("-cmodel_provider=mine");
  EXPECT_THAT(Line(Agent::kCodex), AllOf(HasSubstr(R"(=mine -c model_provider="perch")"),
                                         HasSubstr(R"(base_url="http://g/v1")"),
                                         HasSubstr("--disable enable_request_compression")));
}

TEST_F(InvocationTest, ClaudeTakesAGatewayForAnthropicOnlyIfThatIsWhereItLeads) {
  context_.gateway = {.url = "http://g"};
  EXPECT_THAT(Build(Agent::kClaude).files.at("settings.json"), HasSubstr("ASSUME_FIRST_PARTY"));
  context_.gateway->route.api_url = "https://corp/v1";
  EXPECT_THAT(Build(Agent::kClaude).files.at("settings.json"), Not(HasSubstr("FIRST_PARTY")));
}

TEST_F(InvocationTest, AGatewayChangesOnlyTheUrlAndTransportOfAUsersCodexProvider) {
  context_.gateway = {.url = "http://g", .route = {.codex_provider = "mine"}};
  EXPECT_EQ(CodexSettings()["model_provider"].value<std::string>(), "mine");
  EXPECT_EQ(*CodexSettings()["model_providers"].as_table(),
            toml::parse("mine={base_url='http://g/v1',supports_websockets=false}"));
}

TEST_F(InvocationTest, ACodexConversationKeepsTheProviderThatItBeganWith) {
  context_.gateway = {.url = "http://g", .in_chat = true};
  EXPECT_THAT(Line(Agent::kCodex),
              HasSubstr(R"(model_provider="openai" -c openai_base_url="http://g/v1")"));
  context_.provider_urls = {{"openai", "http://o"}};
  EXPECT_THAT(Line(Agent::kCodex), HasSubstr(R"(model_provider="perch")"));
}

TEST_F(InvocationTest, OffersTheGatewaysToolsWithoutWritingTheToken) {
  task_.set_access(v1::ACCESS_READ_ONLY);
  context_.environment = {{"PERCH_MCP_TOKEN", "secret"}, {kConfig, R"({"mcp":{"mine":{}}})"}};
  context_.gateway = {.mcp_url = "http://g/mcp"};

  EXPECT_THAT(Line(Agent::kClaude),
              EndsWith("Glob --mcp-config=/scratch/mcp.json --allowedTools=mcp__perch"));
  EXPECT_THAT(Build(Agent::kClaude).files.at("mcp.json"),
              AllOf(HasSubstr("http://g/mcp"), HasSubstr("${PERCH_MCP_TOKEN}")));
  EXPECT_EQ(CodexSettings()["mcp_servers"]["perch"]["bearer_token_env_var"].value<std::string>(),
            "PERCH_MCP_TOKEN");
  EXPECT_THAT(Line(Agent::kCodex), Not(HasSubstr("model_provider")));
  EXPECT_EQ(OpenCodeConfig()["mcp"].size(), 2U);
  EXPECT_THAT(Variable(Agent::kOpenCode, kConfig),
              AllOf(HasSubstr("{env:PERCH_MCP_TOKEN}"), HasSubstr(R"("perch_*":"allow")")));
}

class KnowledgeInvocationTest : public InvocationTest {
 protected:
  KnowledgeInvocationTest() {
    gateway_.mcp_url = "http://g/mcp";
    gateway_.excludes_other_servers = true;
    gateway_.route.own_servers = {{"a.b", McpTransport::kStdio}, {"web", McpTransport::kHttp}};
  }

  GatewayAccess& gateway_ = context_.gateway.emplace();
};

TEST_F(KnowledgeInvocationTest, TurnsOffTheUsersServersAndKeepsTheirOtherSettings) {
  context_.environment = {
      {kConfig, R"({"theme":"dark","mcp":{"web":{"url":"u","enabled":true}}})"}};

  EXPECT_THAT(Line(Agent::kClaude),
              AllOf(HasSubstr("--strict-mcp-config"), Not(HasSubstr("--settings"))));
  // A table that came after perch's server would replace it.
  EXPECT_THAT(Line(Agent::kCodex),
              HasSubstr(R"(--disable plugins --disable apps -c mcp_servers={)"
                        R"("a.b"={enabled=false,command="false"},)"
                        R"("web"={enabled=false,url="http://disabled.invalid"}} )"
                        R"(-c mcp_servers.perch={url="http://g/mcp")"));
  const nlohmann::json config = OpenCodeConfig();
  EXPECT_EQ(config["mcp"]["a.b"].dump(), R"({"enabled":false})");
  EXPECT_EQ(config["mcp"]["web"].dump(), R"({"enabled":false,"url":"u"})");
  EXPECT_EQ(config["mcp"]["perch"]["enabled"], true);
  EXPECT_EQ(config["theme"], "dark");
}

TEST_F(KnowledgeInvocationTest, OtherToolsOfAGatewayLeaveTheUsersServersOn) {
  gateway_.excludes_other_servers = false;

  EXPECT_THAT(Line(Agent::kClaude), Not(HasSubstr("--strict-mcp-config")));
  EXPECT_THAT(Line(Agent::kCodex), Not(HasSubstr("enabled=false,")));
  EXPECT_EQ(OpenCodeConfig()["mcp"].size(), 1U);
}

TEST_F(KnowledgeInvocationTest, AServerOfTheUsersCalledPerchGivesWay) {
  gateway_.route.own_servers = {{"perch", McpTransport::kStdio}};

  EXPECT_THAT(Line(Agent::kCodex), AllOf(HasSubstr(R"("perch"={enabled=false)"),
                                         HasSubstr("mcp_servers.perch_gateway={url=")));
  EXPECT_EQ(OpenCodeConfig()["mcp"]["perch"]["enabled"], true);
}

TEST_F(KnowledgeInvocationTest, RefusesExtraArgumentsThatCouldAddAServer) {
  for (const auto& [agent, argument] : {std::pair(Agent::kClaude, "--mcp-config=more.json"),
                                        {Agent::kClaude, "--chrome"},
                                        {Agent::kCodex, "-cmcp_servers.x.command='x'"},
                                        {Agent::kCodex, "--config= mcp_servers={}"},
                                        {Agent::kCodex, "-C/elsewhere"},
                                        {Agent::kOpenCode, "--dir=/elsewhere"},
                                        {Agent::kOpenCode, "--attach"}}) {
    task_.clear_extra_args();
    task_.add_extra_args(argument);
    EXPECT_THAT(Refusal(agent), HasSubstr("could add an MCP server")) << argument;
  }
  task_.set_extra_args(0, "-cmodel_verbosity=low");
  EXPECT_THAT(Line(Agent::kCodex), HasSubstr("model_verbosity"));
}

TEST_F(KnowledgeInvocationTest, RefusesSettingsThatMayHideAServer) {
  gateway_.route.unread_settings = "/p/config: it is broken";

  for (const Agent agent : {Agent::kCodex, Agent::kOpenCode}) {
    const absl::Status status = BuildInvocation(agent, task_, context_).status();
    EXPECT_THAT(std::string(status.message()), HasSubstr("cannot read /p/config: it is broken"));
  }
}

TEST(ExemptLoopbackTest, AddsTheAddressOnceAndLeavesAWildcardAlone) {
  Environment environment;
  ExemptLoopback(environment);
  ExemptLoopback(environment);
  EXPECT_EQ(environment, (Environment{{"NO_PROXY", "127.0.0.1"}, {"no_proxy", "127.0.0.1"}}));
  environment = {{"no_proxy", "*"}};
  ExemptLoopback(environment);
  EXPECT_EQ(environment, (Environment{{"NO_PROXY", "*"}, {"no_proxy", "*"}}));
}

TEST_F(InvocationTest, ResumesAConversation) {
  context_.conversation_id = "c1";
  task_.add_extra_args("--extra");

  EXPECT_THAT(Line(Agent::kClaude), EndsWith("--resume c1 --extra"));
  EXPECT_THAT(Line(Agent::kCodex), EndsWith("--extra --json resume c1 -"));
  EXPECT_THAT(Line(Agent::kOpenCode), EndsWith("-s c1 --extra"));
}

TEST_F(InvocationTest, NoValuePassesForAFlag) {
  for (const Agent agent : {Agent::kClaude, Agent::kCodex, Agent::kOpenCode}) {
    task_.set_model("--yolo/x");
    EXPECT_THAT(Refusal(agent), HasSubstr("the model"));
    task_.clear_model();
    context_.conversation_id = "--last";
    EXPECT_THAT(Refusal(agent), HasSubstr("the conversation id"));
  }
}

TEST_F(InvocationTest, ClaudeTakesAPromptAsText) {
  task_.set_prompt("/clear the cache in @src/a.py");
  EXPECT_EQ(Build(Agent::kClaude).input, " /clear the cache in @src/a.py");
  EXPECT_EQ(Variable(Agent::kClaude, "CLAUDE_CODE_DISABLE_ATTACHMENTS"), "");

  for (const char* prompt : {"see @../key", "@~/.netrc", "see @\"a b/../../c\"", "@/etc/passwd"}) {
    task_.set_prompt(prompt);
    EXPECT_EQ(Variable(Agent::kClaude, "CLAUDE_CODE_DISABLE_ATTACHMENTS"), "1") << prompt;
  }
}

TEST_F(InvocationTest, ClaudesRetriesAreBoundedUnlessTheCallerChose) {
  EXPECT_EQ(Variable(Agent::kClaude, "CLAUDE_CODE_MAX_RETRIES"), "4");
  context_.environment["CLAUDE_CODE_MAX_RETRIES"] = "9";
  EXPECT_EQ(Variable(Agent::kClaude, "CLAUDE_CODE_MAX_RETRIES"), "9");
}

TEST_F(InvocationTest, CodexGetsSystemTextUnchanged) {
  std::string text = "é😀\"\"\"\\n";
  for (int code = 0; code < 128; ++code) text += static_cast<char>(code);
  task_.set_system_text(text);

  EXPECT_EQ(CodexSettings()["developer_instructions"].value<std::string>(), text);
}

TEST_F(InvocationTest, CodexRefusesOnlySystemTextThatCannotFitAnArgument) {
  task_.set_system_text(std::string(kMaxSystemTextBytes, '"'));
  EXPECT_EQ(CheckTask(Agent::kCodex, task_), absl::OkStatus());
  task_.set_system_text(std::string(kMaxSystemTextBytes, '\1'));
  EXPECT_THAT(Refusal(Agent::kCodex), HasSubstr("system text"));
}

TEST_F(InvocationTest, CodexGetsTheOpenAiKeyUnlessItsOwnVariableIsSet) {
  context_.environment["OPENAI_API_KEY"] = "general";
  EXPECT_EQ(Variable(Agent::kCodex, "CODEX_API_KEY"), "general");
  context_.environment["CODEX_API_KEY"] = "";
  EXPECT_EQ(Variable(Agent::kCodex, "CODEX_API_KEY"), "");
}

TEST_F(InvocationTest, CodexTakesTheCallersSandbox) {
  EXPECT_THAT(Line(Agent::kCodex), HasSubstr("-s workspace-write"));
  task_.add_extra_args("--sandbox=danger-full-access");
  EXPECT_THAT(Line(Agent::kCodex), Not(HasSubstr("workspace-write")));
}

TEST_F(InvocationTest, OpenCodeAlwaysGetsAModelWithItsProvider) {
  EXPECT_THAT(Line(Agent::kOpenCode), HasSubstr("-m anthropic/claude-sonnet-4-5"));
  EXPECT_EQ(ProviderOf(Agent::kOpenCode, "openrouter/meta/llama"), "openrouter");
  for (const char* model : {"sonnet", "/sonnet", "anthropic/"}) {
    task_.set_model(model);
    EXPECT_THAT(Refusal(Agent::kOpenCode), HasSubstr("provider/model"));
  }
}

TEST_F(InvocationTest, OpenCodeKeepsTheCallersConfigAndSubstitutesOnlyInThat) {
  context_.scratch_directory = "/s/{file:x}";
  context_.environment[kConfig] = R"({ // mine
      "permission": {"z": "deny", "a": "allow"}, "instructions": ["mine.md"],
      "provider": {"anthropic": {"options": {"apiKey": "{env:MY_KEY}"}}}})";
  task_.set_system_text("Be brief.");

  EXPECT_THAT(Variable(Agent::kOpenCode, kConfig),
              AllOf(HasSubstr(R"({"z":"deny","a":"allow"})"), HasSubstr("{env:MY_KEY}"),
                    Not(HasSubstr("{file:"))));
  EXPECT_EQ(OpenCodeConfig()["instructions"].dump(), R"(["mine.md","/s/{file:x}/system.md"])");
  EXPECT_EQ(Build(Agent::kOpenCode).files.at("system.md"), "Be brief.");
}

TEST_F(InvocationTest, OpenCodeRefusesABadConfigWithoutQuotingIt) {
  const std::string deep = R"({"a":)" + std::string(50000, '[') + std::string(50000, ']') + "}";
  for (const std::string& config : {std::string("{secret"), std::string(R"(["secret"])"),
                                    std::string(R"({"provider":"secret"})"), deep}) {
    context_.environment[kConfig] = config;
    EXPECT_THAT(Refusal(Agent::kOpenCode), AllOf(HasSubstr(kConfig), Not(HasSubstr("secret"))));
  }
}

}  // namespace
}  // namespace perch
