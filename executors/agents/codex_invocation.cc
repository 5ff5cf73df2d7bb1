#include "absl/strings/str_cat.h"
#include "executors/agents/recipes.h"

namespace perch {
namespace {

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

void OfferTools(const std::string& url, Invocation& invocation) {
  AddArguments({"-c", absl::StrCat("mcp_servers.perch={url=", Quote(url),
                                   R"(,bearer_token_env_var="PERCH_MCP_TOKEN",enabled=true,)",
                                   R"(required=true,default_tools_approval_mode="approve"})")},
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
  if (const std::string url = McpUrlOf(context); !url.empty()) OfferTools(url, invocation);
  // A flag here keeps an extra flag that takes a list, such as --image, from taking what follows.
  AddArguments({"--json"}, invocation);
  if (!context.conversation_id.empty()) {
    AddArguments({"resume", context.conversation_id}, invocation);
  }
  AddArguments({"-"}, invocation);
  return absl::OkStatus();
}

}  // namespace perch
