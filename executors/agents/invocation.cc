#include "executors/agents/invocation.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "executors/agents/recipes.h"
#include "policy/environment.h"
#include "policy/limits.h"

namespace perch {
namespace {

// A value that follows a flag must not pass for a flag itself.
absl::Status CheckFlagValue(absl::string_view what, absl::string_view value) {
  if (!absl::StartsWith(value, "-") && IsValidUtf8(value) &&
      std::none_of(value.begin(), value.end(), absl::ascii_iscntrl)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(what, " ", Quote(std::string(Utf8Head(value, kMaxNameBytes))),
                   " must be text that does not start with \"-\" and has no control characters"));
}

absl::Status CheckExtraArgument(const std::string& argument) {
  if (absl::StrContains(argument, '\0')) {
    return absl::InvalidArgumentError("an extra argument has a NUL byte");
  }
  if (argument == "--") {
    return absl::InvalidArgumentError(
        "the extra argument \"--\" would turn the agent's flags into its prompt");
  }
  return absl::OkStatus();
}

}  // namespace

std::string DefaultModel(Agent agent) {
  // Without a model and a key, OpenCode sends the prompt to its maker's own provider.
  return agent == Agent::kOpenCode ? "anthropic/claude-sonnet-4-5" : "";
}

absl::Status CheckTask(Agent agent, const v1::AgentTask& task) {
  PERCH_RETURN_IF_ERROR(CheckFlagValue("the model", task.model()));
  if (!v1::Access_IsValid(task.access())) {
    return absl::InvalidArgumentError(absl::StrCat("unknown access mode ", task.access()));
  }
  for (const std::string& argument : task.extra_args()) {
    PERCH_RETURN_IF_ERROR(CheckExtraArgument(argument));
  }
  if (agent == Agent::kCodex) return CheckCodexTask(task);
  if (agent == Agent::kOpenCode) return CheckOpenCodeTask(task);
  return absl::OkStatus();
}

std::string ProviderOf(Agent agent, const std::string& model) {
  if (agent == Agent::kClaude) return "anthropic";
  if (agent == Agent::kCodex) return "openai";
  const std::string name = model.empty() ? DefaultModel(agent) : model;
  return name.substr(0, name.find('/'));
}

absl::StatusOr<Invocation> BuildInvocation(Agent agent, const v1::AgentTask& task,
                                           const InvocationContext& context) {
  // The id comes from an agent's output.
  PERCH_RETURN_IF_ERROR(CheckFlagValue("the conversation id", context.conversation_id));
  // On stdin a prompt can be long, can start with "-" and does not show in `ps`.
  Invocation invocation{.environment = context.environment, .input = task.prompt()};
  // The caller's PWD names another directory, and OpenCode would work there.
  invocation.environment["PWD"] = context.directory;
  if (context.gateway.has_value()) ExemptLoopback(invocation.environment);
  switch (agent) {
    case Agent::kClaude:
      PERCH_RETURN_IF_ERROR(ApplyClaudeRecipe(task, context, invocation));
      break;
    case Agent::kCodex:
      PERCH_RETURN_IF_ERROR(ApplyCodexRecipe(task, context, invocation));
      break;
    case Agent::kOpenCode:
      PERCH_RETURN_IF_ERROR(ApplyOpenCodeRecipe(task, context, invocation));
      break;
  }
  return invocation;
}

}  // namespace perch
