// Where an executor's model traffic goes if perch leaves it alone. This reads the agents' settings,
// changes none, and opens no store of credentials.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/environment.h"
#include "perch/v1/spec.pb.h"
#include "policy/agent.h"

namespace perch {

enum class McpTransport { kStdio, kHttp };

struct ModelRoute {
  // Whose API the traffic speaks: "anthropic" or "openai". Empty if perch cannot redirect it.
  std::string api;
  // Then why not, in words.
  std::string obstacle;
  // The URL that stands for "/v1", without a final slash. Empty for the provider's own.
  std::string api_url;
  // `api_url` is from the user's settings or variables, and not from perch's config.
  bool url_is_users = false;
  // The user's own entry in Codex's `model_providers`, if that is what is in use.
  std::string codex_provider;
  // Set if `api_url` plainly leads to a compression proxy: says which, and what names it.
  std::string proxy_in_use;
  // A sentence for each sign of a compression proxy, or of its hooks. None quotes a credential.
  std::vector<std::string> warnings;
  // Whether the provider would use a ChatGPT login if the agent had one.
  bool accepts_chatgpt_login = false;
  // NO_PROXY and no_proxy, where Claude Code's settings have them and so beat the environment.
  Environment claude_no_proxy;
  // The MCP servers that the settings of Codex or OpenCode name, which have no switch for all.
  std::map<std::string, McpTransport> own_servers;
  // The first of those settings that could not be read, and so may name more. Empty if all could.
  std::string unread_settings;
};

// `provider_urls` are perch's own, without "/v1", and beat the user's. `etc` holds the
// administrator's settings.
ModelRoute FindAgentRoute(Agent agent, const v1::AgentTask& task, const std::string& directory,
                          const Environment& environment,
                          const std::map<std::string, std::string>& provider_urls,
                          const std::string& etc = "/etc");

// For a plain command, by its ANTHROPIC_BASE_URL or OPENAI_BASE_URL. `api` names which.
ModelRoute FindCommandRoute(const std::string& api, const Environment& environment,
                            const std::map<std::string, std::string>& provider_urls);

// Whether the agent would authenticate with a ChatGPT login, by its own report. It may run
// `program`, and so block. Codex and OpenCode both send such a login to a base URL.
bool UsesChatGptLogin(Agent agent, const std::string& program, const ModelRoute& route,
                      const Environment& environment);

}  // namespace perch
