#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "executors/agents/recipes.h"
#include "policy/environment.h"

namespace perch {
namespace {

// Whether the prompt has an "@path" that may lead out of the working directory. Claude Code would
// send that file to the model without asking for permission.
bool MentionsOutsideFile(absl::string_view prompt) {
  bool before_first_mention = true;
  for (absl::string_view path : absl::StrSplit(prompt, '@')) {
    if (std::exchange(before_first_mention, false)) continue;
    const bool quoted = absl::ConsumePrefix(&path, "\"");
    path = path.substr(0, path.find_first_of(quoted ? "\"" : " \t\r\n"));
    if (absl::StartsWith(path, "/") || absl::StartsWith(path, "~") ||
        absl::StrContains(path, "../")) {
      return true;
    }
  }
  return false;
}

// The variables that perch needs to have these values, whatever the user's settings say.
Environment ForcedVariables(const v1::AgentTask& task, const InvocationContext& context) {
  Environment forced;
  if (const std::string url = RedirectOf("anthropic", context); !url.empty()) {
    forced["ANTHROPIC_BASE_URL"] = url;
    for (const char* name : kClaudeProviderSwitches) forced[name] = "0";
  }
  if (!context.gateway.has_value()) return forced;
  const ModelRoute& route = context.gateway->route;
  // Any other host otherwise gets fewer features and a differently cached system prompt.
  if (ModelUsesGateway(context) && route.api_url.empty()) {
    forced["_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"] = "1";
  }
  if (!route.claude_no_proxy.empty() && !HasExtraFlag(task, {"--settings"})) {
    forced.insert(route.claude_no_proxy.begin(), route.claude_no_proxy.end());
    for (const char* name : {"NO_PROXY", "no_proxy"}) {
      forced.try_emplace(name, ValueOf(context.environment, name));
    }
    ExemptLoopback(forced);
  }
  return forced;
}

// The user's and the project's settings beat a variable. Only --settings beats them.
absl::Status Force(const Environment& variables, const v1::AgentTask& task,
                   const InvocationContext& context, Invocation& invocation) {
  if (variables.empty()) return absl::OkStatus();
  if (HasExtraFlag(task, {"--settings"})) {
    return absl::InvalidArgumentError(
        "the extra argument --settings would replace the settings that send claude to perch's "
        "URL for the provider anthropic");
  }
  nlohmann::json settings;
  for (const auto& [name, value] : variables) {
    settings["env"][name] = ToValidUtf8(value);
    // With CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST, only the environment counts.
    if (!absl::StrContains(value, '\0')) invocation.environment[name] = value;
  }
  AddArguments({"--settings=" + AddFile("settings.json", settings.dump(), context, invocation)},
               invocation);
  return absl::OkStatus();
}

void OfferTools(const std::string& url, const InvocationContext& context, Invocation& invocation) {
  nlohmann::json config;
  config["mcpServers"]["perch"] = {{"type", "http"},
                                   {"url", url},
                                   {"alwaysLoad", true},
                                   {"headers", {{"Authorization", "Bearer ${PERCH_MCP_TOKEN}"}}}};
  AddArguments({"--mcp-config=" + AddFile("mcp.json", config.dump(), context, invocation),
                "--allowedTools=mcp__perch"},
               invocation);
}

void SetVariables(const v1::AgentTask& task, Environment& environment) {
  // A background task would keep the process alive after its result.
  environment.try_emplace("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
  environment.try_emplace("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
  // About ten seconds, where the default takes three minutes.
  environment.try_emplace("CLAUDE_CODE_MAX_RETRIES", "4");
  // This also drops reminders such as the list of skills, so it is not for every prompt.
  if (MentionsOutsideFile(task.prompt())) {
    environment.try_emplace("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
  }
}

}  // namespace

absl::Status ApplyClaudeRecipe(const v1::AgentTask& task, const InvocationContext& context,
                               Invocation& invocation) {
  SetVariables(task, invocation.environment);
  // A prompt that starts with "/" would run as one of Claude Code's own commands.
  if (absl::StartsWith(invocation.input, "/")) invocation.input.insert(0, " ");

  AddArguments({"-p", "--output-format", "stream-json", "--verbose"}, invocation);
  if (IsReadOnly(task)) {
    // The mode alone would yield to the user's allow rules.
    AddArguments({"--permission-mode", "dontAsk", "--tools=Read,Grep,Glob"}, invocation);
  } else {
    AddArguments({"--permission-mode", "acceptEdits", "--allowedTools=Bash"}, invocation);
  }
  if (!task.model().empty()) AddArguments({"--model", task.model()}, invocation);
  PERCH_RETURN_IF_ERROR(Force(ForcedVariables(task, context), task, context, invocation));
  if (const std::string url = McpUrlOf(context); !url.empty()) OfferTools(url, context, invocation);
  if (context.gateway.has_value() && context.gateway->excludes_other_servers) {
    PERCH_RETURN_IF_ERROR(
        CheckAddsNoServer(task, {"--mcp-config", "--agents", "--chrome", "--ide", "--cloud"}));
    AddArguments({"--strict-mcp-config"}, invocation);
  }
  if (!task.system_text().empty()) {
    const std::string path = AddFile("system.md", task.system_text(), context, invocation);
    AddArguments({"--append-system-prompt-file=" + path}, invocation);
  }
  if (!context.conversation_id.empty()) {
    AddArguments({"--resume", context.conversation_id}, invocation);
    // A conversation otherwise keeps the system prompt that it began with.
    if (!task.system_text().empty() || context.had_other_system_text) {
      AddArguments({"--system-prompt-snapshot", "off"}, invocation);
    }
  }
  AddExtraArguments(task, invocation);
  return absl::OkStatus();
}

}  // namespace perch
