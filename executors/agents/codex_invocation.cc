#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "executors/agents/recipes.h"
#include "executors/agents/route_finding.h"

namespace perch {
namespace {

std::string Superseding(const std::string& style_text) {
  return absl::StrCat(
      "<instructions_update>\nEvery earlier instruction on output style, skills or a profile no "
      "longer applies. ",
      style_text.empty() ? "Write normally from here on." : "These apply from here on:\n\n",
      style_text, "\n</instructions_update>\n\n");
}

std::string InstructionsSetting(const v1::AgentTask& task) {
  return "developer_instructions=" + Quote(task.system_text());
}

// The user's `model_provider` beats every way of giving a URL except another provider. This one
// has no WebSockets, and the headers of the built-in one.
void UsePerchProvider(const std::string& url, Invocation& invocation) {
  AddArguments({"-c", R"(model_provider="perch")", "-c",
                absl::StrCat(R"(model_providers.perch={name="perch",base_url=)", Quote(url + "/v1"),
                             R"(,wire_api="responses",requires_openai_auth=true,)",
                             R"(env_http_headers={OpenAI-Organization="OPENAI_ORGANIZATION",)",
                             R"(OpenAI-Project="OPENAI_PROJECT"},)",
                             "request_max_retries=2,stream_max_retries=4}")},
               invocation);
}

// It keeps its key variable, headers and query.
void RedirectUsersProvider(const std::string& name, const std::string& url,
                           Invocation& invocation) {
  AddArguments({"-c", "model_provider=" + Quote(name), "-c",
                absl::StrCat("model_providers.", name, ".base_url=", Quote(url + "/v1")), "-c",
                absl::StrCat("model_providers.", name, ".supports_websockets=false")},
               invocation);
}

void Redirect(const InvocationContext& context, Invocation& invocation) {
  const std::string url = RedirectOf("openai", context);
  if (url.empty()) return;
  if (!ModelUsesGateway(context)) {
    UsePerchProvider(url, invocation);
    return;
  }
  const GatewayAccess& gateway = *context.gateway;
  if (!gateway.route.codex_provider.empty()) {
    RedirectUsersProvider(gateway.route.codex_provider, url, invocation);
  } else if (gateway.in_chat && !context.provider_urls.contains("openai")) {
    AddArguments(
        {"-c", R"(model_provider="openai")", "-c", "openai_base_url=" + Quote(url + "/v1")},
        invocation);
  } else {
    UsePerchProvider(url, invocation);
  }
  AddArguments({"--disable", "enable_request_compression"}, invocation);
}

absl::Status CheckExtrasAddNoServer(const v1::AgentTask& task) {
  for (const std::string& assignment : ExtraValues(task, "--config", "-c")) {
    if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(assignment), "mcp_servers")) {
      return RefuseBesideKnowledge("-c mcp_servers");
    }
  }
  // Another directory has other settings.
  if (!ExtraValues(task, "--cd", "-C").empty()) return RefuseBesideKnowledge("--cd");
  return CheckAddsNoServer(task, {"--worktree", "--cloud", "--remote"});
}

// In one table, since a name with a dot cannot be part of a key. Each entry has a transport, for
// Codex refuses one without, and leaves out the rest of it if it does not trust the project.
absl::Status DisableOwnServers(const v1::AgentTask& task, const ModelRoute& route,
                               Invocation& invocation) {
  PERCH_RETURN_IF_ERROR(CheckExtrasAddNoServer(task));
  PERCH_RETURN_IF_ERROR(CheckServersAreKnown(route));
  // These bring servers that no setting names.
  AddArguments({"--disable", "plugins", "--disable", "apps"}, invocation);
  if (route.own_servers.empty()) return absl::OkStatus();
  const auto disable = [](std::string* entries, const auto& server) {
    absl::StrAppend(entries, Quote(server.first), "={enabled=false,",
                    server.second == McpTransport::kHttp ? R"(url="http://disabled.invalid"})"
                                                         : R"(command="false"})");
  };
  AddArguments(
      {"-c", absl::StrCat("mcp_servers={", absl::StrJoin(route.own_servers, ",", disable), "}")},
      invocation);
  return absl::OkStatus();
}

void OfferTools(const std::string& url, const ModelRoute& route, Invocation& invocation) {
  // Codex would merge it with the user's server of the same name, and then refuse to start.
  const char* name = route.own_servers.contains("perch") ? "perch_gateway" : "perch";
  AddArguments(
      {"-c", absl::StrCat(
                 "mcp_servers.", name, "={url=", Quote(url),
                 R"(,bearer_token_env_var="PERCH_MCP_TOKEN",enabled=true,)",
                 // The router's timeouts decide, or the agent could miss what became of a write.
                 R"(tool_timeout_sec=86400,required=true,default_tools_approval_mode="approve"})")},
      invocation);
}

}  // namespace

void OfferOpenAiKey(Environment& environment) {
  const std::string key = ValueOf(environment, "OPENAI_API_KEY");
  if (!key.empty() && !environment.contains("CODEX_ACCESS_TOKEN")) {
    environment.try_emplace("CODEX_API_KEY", key);
  }
}

absl::Status CheckCodexTask(const v1::AgentTask& task) {
  const size_t size = InstructionsSetting(task).size();
  if (size <= kMaxExecStringBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("codex takes the system text as one argument of at most ", kMaxExecStringBytes,
                   " bytes, and with its control characters escaped this one has ", size));
}

absl::Status ApplyCodexRecipe(const v1::AgentTask& task, const InvocationContext& context,
                              Invocation& invocation) {
  OfferOpenAiKey(invocation.environment);

  AddArguments({"exec", "--skip-git-repo-check", "-c", R"(approval_policy="never")", "-c",
                "analytics.enabled=false", "--disable", "unbounded_connection_retries"},
               invocation);
  // Codex refuses a flag that comes twice.
  if (IsReadOnly(task)) {
    AddArguments({"-s", "read-only"}, invocation);
  } else if (!HasExtraFlag(task, {"-s", "--sandbox"})) {
    AddArguments({"-s", "workspace-write"}, invocation);
  }
  if (!task.model().empty()) AddArguments({"-m", task.model()}, invocation);
  if (!task.system_text().empty()) AddArguments({"-c", InstructionsSetting(task)}, invocation);
  AddExtraArguments(task, invocation);
  // The last `-c` for a key wins.
  Redirect(context, invocation);
  if (context.gateway.has_value()) {
    const ModelRoute& route = context.gateway->route;
    if (context.gateway->excludes_other_servers) {
      PERCH_RETURN_IF_ERROR(DisableOwnServers(task, route, invocation));
    }
    if (const std::string url = McpUrlOf(context); !url.empty()) OfferTools(url, route, invocation);
  }
  // A flag here keeps an extra flag that takes a list, such as --image, from taking what follows.
  AddArguments({"--json"}, invocation);
  if (!context.conversation_id.empty()) {
    AddArguments({"resume", context.conversation_id}, invocation);
    // A thread keeps the instructions that it began with, and ignores new ones.
    if (context.new_style_text) invocation.input.insert(0, Superseding(*context.new_style_text));
  }
  AddArguments({"-"}, invocation);
  return absl::OkStatus();
}

}  // namespace perch
