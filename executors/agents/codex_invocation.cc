#include "absl/strings/str_cat.h"
#include "executors/agents/recipes.h"

namespace perch {
namespace {

std::string InstructionsSetting(const v1::AgentTask& task) {
  return "developer_instructions=" + Quote(task.system_text());
}

// Codex ignores OPENAI_API_KEY. Whether there is a login is not perch's to look up, so the key
// wins over one, as ANTHROPIC_API_KEY does in Claude Code. An empty CODEX_API_KEY opts out.
void OfferOpenAiKey(Environment& environment) {
  const std::string key = ValueOf(environment, "OPENAI_API_KEY");
  if (!key.empty() && !environment.contains("CODEX_ACCESS_TOKEN")) {
    environment.try_emplace("CODEX_API_KEY", key);
  }
}

// The user's `model_provider` beats every way of giving a URL except another provider.
void Redirect(const std::string& url, Invocation& invocation) {
  AddArguments({"-c", R"(model_provider="perch")", "-c",
                absl::StrCat(R"(model_providers.perch={name="perch",base_url=)", Quote(url + "/v1"),
                             R"(,wire_api="responses",requires_openai_auth=true,)",
                             "request_max_retries=2,stream_max_retries=4}")},
               invocation);
}

}  // namespace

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
  if (const std::string url = RedirectOf("openai", context); !url.empty()) {
    Redirect(url, invocation);
  }
  if (!task.system_text().empty()) AddArguments({"-c", InstructionsSetting(task)}, invocation);
  AddExtraArguments(task, invocation);
  // A flag here keeps an extra flag that takes a list, such as --image, from taking what follows.
  AddArguments({"--json"}, invocation);
  if (!context.conversation_id.empty()) {
    AddArguments({"resume", context.conversation_id}, invocation);
  }
  AddArguments({"-"}, invocation);
  return absl::OkStatus();
}

}  // namespace perch
