// One finder of routes for each CLI, and what they share.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "executors/agents/model_route.h"
#include "executors/agents/settings.h"

namespace perch {

struct RouteQuery {
  const v1::AgentTask& task;
  const std::string& directory;
  const Environment& environment;
  const std::map<std::string, std::string>& provider_urls;
  const std::string& etc;
};

// These may leave `api` set beside an obstacle.
ModelRoute FindClaudeRoute(const RouteQuery& query);
ModelRoute FindCodexRoute(const RouteQuery& query);
ModelRoute FindOpenCodeRoute(const RouteQuery& query);

bool CodexUsesChatGptLogin(const std::string& program, Environment environment);
bool OpenCodeUsesChatGptLogin(const std::string& program, Environment environment);

struct BaseUrl {
  // The whole, without a final slash.
  std::string text;
  // In lower case.
  std::string host;
  // 0 for the scheme's own.
  int port = 0;
  std::string path;
};

// Nothing unless it is plain http or https: without a user, a query, a fragment or a placeholder.
std::optional<BaseUrl> ParseBaseUrl(absl::string_view text);

// Keeps the first obstacle. An empty one is none.
void Obstruct(const std::string& obstacle, ModelRoute& route);

// Routes to perch's URL of `provider`, if it has one.
bool TakeConfiguredUrl(const std::string& provider, const RouteQuery& query, ModelRoute& route);
// Routes to the user's `url` followed by `suffix`. A missing or empty one changes nothing.
void TakeUsersUrl(const std::optional<AgentSetting>& url, absl::string_view suffix,
                  const RouteQuery& query, ModelRoute& route);

// Adds the MCP servers in the table `key` of `settings`. One that is known keeps its transport.
void NoteOwnServers(const AgentSettings& settings, const std::string& key, ModelRoute& route);

// The value of each of the extra arguments that is `flag`, or `short_flag` if there is one.
std::vector<std::string> ExtraValues(const v1::AgentTask& task, absl::string_view flag,
                                     absl::string_view short_flag = "");

// The agent's home directory, which is the user's own if HOME is not set.
std::string HomeOf(const Environment& environment);
// The path in `variable`, as the agent resolves it, or else `in_home` under the home directory.
std::string PathFrom(const std::string& variable, absl::string_view in_home,
                     const RouteQuery& query);
// From `directory` up to the root of its git checkout, or to "/" if it is in none.
std::vector<std::string> DirectoriesUpToCheckout(const std::string& directory);

}  // namespace perch
