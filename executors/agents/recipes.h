// One recipe for each CLI, and what they share.
#pragma once

#include <initializer_list>
#include <string>

#include "absl/strings/string_view.h"
#include "executors/agents/invocation.h"

namespace perch {

// Each completes an invocation that already has the prompt and the context's environment.
absl::Status ApplyClaudeRecipe(const v1::AgentTask& task, const InvocationContext& context,
                               Invocation& invocation);
absl::Status ApplyCodexRecipe(const v1::AgentTask& task, const InvocationContext& context,
                              Invocation& invocation);
absl::Status ApplyOpenCodeRecipe(const v1::AgentTask& task, const InvocationContext& context,
                                 Invocation& invocation);

absl::Status CheckCodexTask(const v1::AgentTask& task);
absl::Status CheckOpenCodeTask(const v1::AgentTask& task);

// Codex ignores OPENAI_API_KEY. It is offered as CODEX_API_KEY, and so wins over a login, as
// ANTHROPIC_API_KEY does in Claude Code. An empty CODEX_API_KEY opts out.
void OfferOpenAiKey(Environment& environment);

// Each of these switches Claude Code to a provider that has another URL.
inline constexpr const char* kClaudeProviderSwitches[] = {
    "CLAUDE_CODE_USE_BEDROCK",       "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",       "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_GATEWAY"};

// Linux's limit on one argument or one "NAME=value", less the final NUL.
inline constexpr size_t kMaxExecStringBytes = (128 << 10) - 1;

inline bool IsReadOnly(const v1::AgentTask& task) { return task.access() == v1::ACCESS_READ_ONLY; }

void AddArguments(std::initializer_list<std::string> arguments, Invocation& invocation);
void AddExtraArguments(const v1::AgentTask& task, Invocation& invocation);

// Whether the task's extra arguments have one of `flags`, alone or with "=value".
bool HasExtraFlag(const v1::AgentTask& task, std::initializer_list<absl::string_view> flags);

// Adds a file for the scratch directory, and returns its path.
std::string AddFile(const std::string& name, std::string content, const InvocationContext& context,
                    Invocation& invocation);

// The upstream that replaces the agent's own, without a final slash. Empty if there is none.
std::string RedirectOf(const std::string& provider, const InvocationContext& context);

// Whether that is a gateway.
bool ModelUsesGateway(const InvocationContext& context);
// Empty if no gateway offers tools.
std::string McpUrlOf(const InvocationContext& context);

// The error for an extra argument that could undo `GatewayAccess::excludes_other_servers`.
absl::Status RefuseBesideKnowledge(absl::string_view argument);
// That error, if the task's extra arguments have one of `flags`.
absl::Status CheckAddsNoServer(const v1::AgentTask& task,
                               std::initializer_list<absl::string_view> flags);
// FAILED_PRECONDITION unless `route` has every server that the agent's settings name.
absl::Status CheckServersAreKnown(const ModelRoute& route);

// `text` as a JSON string, which is a TOML string too. Invalid UTF-8 becomes U+FFFD.
std::string Quote(const std::string& text);

}  // namespace perch
