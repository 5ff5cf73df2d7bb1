#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "executors/agents/recipes.h"

namespace perch {
namespace {

// The order of keys matters: of OpenCode's permission rules, the last match wins.
using Json = nlohmann::ordered_json;

constexpr char kConfigVariable[] = "OPENCODE_CONFIG_CONTENT";
constexpr int kMaxConfigDepth = 64;

// What perch adds to OpenCode's configuration.
struct Additions {
  std::string provider;
  // These three may be empty.
  std::string base_url;
  std::string instructions_path;
  std::string mcp_url;
  std::string agent;
  bool read_only = false;
  bool no_other_provider = false;
  std::vector<std::string> disabled_servers;
};

absl::Status BadConfig(absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat(kConfigVariable, " ", problem));
}

// Errors never quote the text, which may hold a key.
absl::StatusOr<Json> ParseCallersConfig(absl::string_view text) {
  text = absl::StripAsciiWhitespace(StripBom(text));
  if (text.empty()) return Json::object();
  bool too_deep = false;
  const auto within_depth = [&too_deep](int depth, Json::parse_event_t, Json&) {
    too_deep = too_deep || depth > kMaxConfigDepth;
    return !too_deep;
  };
  Json config = Json::parse(text.begin(), text.end(), within_depth, /*allow_exceptions=*/false,
                            /*ignore_comments=*/true);
  if (too_deep) return BadConfig("is nested too deep");
  if (!config.is_object()) {
    return BadConfig("is not a JSON object (it may have comments, but no trailing commas)");
  }
  return config;
}

// Throws if the caller's configuration has another type where perch adds to it.
void Merge(const Additions& additions, Json& config) {
  // For a provider that is not named here, a missing key is reported as an unknown error.
  Json& provider = config["provider"][additions.provider];
  if (provider.is_null()) provider = Json::object();
  if (!additions.base_url.empty()) provider["options"]["baseURL"] = additions.base_url;
  // A subagent's model could otherwise be another provider's, and go round the gateway.
  if (additions.no_other_provider) config["enabled_providers"] = Json::array({additions.provider});
  if (!additions.instructions_path.empty()) {
    config["instructions"].push_back(additions.instructions_path);
  }
  // An agent's rules beat the user's and the project's. The built-in agent "plan" has a shell.
  Json permission = additions.read_only ? Json{{"edit", "deny"}, {"bash", "deny"}, {"task", "deny"}}
                                        : Json{{"edit", "allow"}, {"bash", "allow"}};
  for (const std::string& name : additions.disabled_servers) config["mcp"][name]["enabled"] = false;
  if (!additions.mcp_url.empty()) {
    config["mcp"]["perch"] = {{"type", "remote"},
                              {"url", additions.mcp_url},
                              {"enabled", true},
                              {"oauth", false},
                              // The router's timeouts decide.
                              {"timeout", 86'400'000},
                              {"headers", {{"Authorization", "Bearer {env:PERCH_MCP_TOKEN}"}}}};
    permission["perch_*"] = "allow";
  }
  config["agent"][additions.agent] = {{"mode", "primary"}, {"permission", permission}};
  // Otherwise the first refusal ends the run.
  config["experimental"].emplace("continue_loop_on_deny", true);
}

absl::StatusOr<std::string> MergedConfig(const Additions& additions, const std::string& callers) {
  PERCH_ASSIGN_OR_RETURN(Json config, ParseCallersConfig(callers));
  std::string text;
  try {
    Merge(additions, config);
    text = config.dump();
  } catch (const Json::exception&) {
    return BadConfig(
        "must have objects as \"provider\", \"agent\", \"mcp\" and \"experimental\", and a list "
        "as \"instructions\"");
  }
  // OpenCode replaces "{env:…}" and "{file:…}" before it parses. The caller's strings may rely on
  // that. perch's own hide their braces in an escape.
  std::vector<std::string> owns = additions.disabled_servers;
  owns.insert(owns.end(), {additions.provider, additions.base_url, additions.instructions_path,
                           additions.mcp_url});
  for (const std::string& own : owns) {
    const std::string literal = Json(own).dump();
    absl::StrReplaceAll({{literal, absl::StrReplaceAll(literal, {{"{", "\\u007b"}})}}, &text);
  }
  if (sizeof(kConfigVariable) + text.size() > kMaxExecStringBytes) {
    return BadConfig("has no room for perch's settings within Linux's 128 KiB for one variable");
  }
  return text;
}

}  // namespace

absl::Status CheckOpenCodeTask(const v1::AgentTask& task) {
  const std::string& model = task.model();
  const size_t slash = model.find('/');
  if (!model.empty() && (slash == std::string::npos || slash == 0 || slash + 1 == model.size())) {
    return absl::InvalidArgumentError(
        absl::StrCat("opencode takes a model as \"provider/model\", such as \"",
                     DefaultModel(Agent::kOpenCode), "\", and not as ", Quote(model)));
  }
  if (HasExtraFlag(task, {"-m", "--model"})) {
    return absl::InvalidArgumentError(
        "give opencode's model as the task's model, not as an extra argument: it decides which "
        "credentials the agent gets");
  }
  if (IsReadOnly(task) && HasExtraFlag(task, {"--agent"})) {
    return absl::InvalidArgumentError(
        "the extra argument --agent would replace the agent that keeps opencode read-only");
  }
  return absl::OkStatus();
}

absl::Status ApplyOpenCodeRecipe(const v1::AgentTask& task, const InvocationContext& context,
                                 Invocation& invocation) {
  const std::string model = task.model().empty() ? DefaultModel(Agent::kOpenCode) : task.model();
  Additions additions{.provider = ProviderOf(Agent::kOpenCode, model),
                      .mcp_url = McpUrlOf(context),
                      .agent = IsReadOnly(task) ? "perch-read-only" : "perch",
                      .read_only = IsReadOnly(task),
                      .no_other_provider = ModelUsesGateway(context)};
  if (const std::string url = RedirectOf(additions.provider, context); !url.empty()) {
    additions.base_url = ToValidUtf8(url) + "/v1";
  }
  if (!task.system_text().empty()) {
    additions.instructions_path = AddFile("system.md", task.system_text(), context, invocation);
    if (!IsValidUtf8(additions.instructions_path)) {
      return absl::FailedPreconditionError(
          "opencode cannot read system text from perch's directory, whose path is not UTF-8");
    }
  }
  if (context.gateway.has_value() && context.gateway->excludes_other_servers) {
    PERCH_RETURN_IF_ERROR(CheckAddsNoServer(task, {"--attach", "--dir"}));
    PERCH_RETURN_IF_ERROR(CheckServersAreKnown(context.gateway->route));
    for (const auto& [name, transport] : context.gateway->route.own_servers) {
      additions.disabled_servers.push_back(ToValidUtf8(name));
    }
  }
  Environment& environment = invocation.environment;
  PERCH_ASSIGN_OR_RETURN(environment[kConfigVariable],
                         MergedConfig(additions, ValueOf(environment, kConfigVariable)));
  environment.try_emplace("OPENCODE_DISABLE_MODELS_FETCH", "1");

  AddArguments({"run", "--format", "json", "-m", model, "--dir", context.directory}, invocation);
  // Without a title, the whole prompt goes to a second model to make one.
  if (!HasExtraFlag(task, {"--title"})) AddArguments({"--title", "perch"}, invocation);
  if (!HasExtraFlag(task, {"--agent"})) AddArguments({"--agent", additions.agent}, invocation);
  if (!context.conversation_id.empty()) AddArguments({"-s", context.conversation_id}, invocation);
  AddExtraArguments(task, invocation);
  return absl::OkStatus();
}

}  // namespace perch
