// How to start each agent's CLI unattended. Pure: nothing here touches the disk.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/status.h"
#include "executors/agents/model_route.h"
#include "perch/v1/spec.pb.h"
#include "policy/agent.h"

namespace perch {

// A session's gateway, as its agent is to use it.
struct GatewayAccess {
  // Stands for the provider, without "/v1". It is on 127.0.0.1. Empty if the gateway only offers
  // tools.
  std::string url;
  // What the agent would do without it.
  ModelRoute route;
  // Set if the gateway offers tools, as the MCP server "perch". The token is in the environment.
  std::string mcp_url;
  // The session is one of a chat, whose others may have no gateway. Codex binds a conversation to
  // its first provider, so it then keeps the built-in one, which asks for a WebSocket until it gets
  // a 426.
  bool in_chat = false;
  // The conversation may hold Memory or Context, so the agent gets no MCP server of the user's.
  bool excludes_other_servers = false;
};

struct InvocationContext {
  // Where the agent works.
  std::string directory;
  // A private directory that will hold `Invocation::files`.
  std::string scratch_directory;
  // The agent's own id of the conversation to continue. Empty starts one.
  std::string conversation_id;
  // The upstream, without "/v1", by provider. A provider that is absent keeps the agent's own.
  std::map<std::string, std::string> provider_urls;
  // What the agent would otherwise start with, already scrubbed.
  Environment environment;
  // Its URL takes the place of `provider_urls`.
  std::optional<GatewayAccess> gateway;
  // The conversation may hold system text that this task does not have.
  bool had_other_system_text = false;
  // Set if the part of the system text that perch adds has changed since the conversation's last
  // turn. It is then that part, which may be empty.
  std::optional<std::string> new_style_text;
};

struct Invocation {
  // After the program's path.
  std::vector<std::string> arguments;
  // The whole environment.
  Environment environment;
  // For stdin.
  std::string input;
  // Content by name, to write into the scratch directory first. None holds a credential.
  std::map<std::string, std::string> files;
};

// The model to ask for if neither the request nor the config names one. Empty leaves the choice to
// the agent.
std::string DefaultModel(Agent agent);

// INVALID_ARGUMENT if this agent cannot take the task, for instance for the form of its model.
absl::Status CheckTask(Agent agent, const v1::AgentTask& task);

// Whose credentials the agent needs for `model`: "anthropic", "openai", or for OpenCode whichever
// provider the model names.
std::string ProviderOf(Agent agent, const std::string& model);

// `task` has passed CheckTask.
absl::StatusOr<Invocation> BuildInvocation(Agent agent, const v1::AgentTask& task,
                                           const InvocationContext& context);

}  // namespace perch
