#include "executors/agents/model_route.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "executors/agents/proxy_signs.h"
#include "executors/agents/route_finding.h"

namespace perch {
namespace {

constexpr size_t kMaxSentenceBytes = 1024;

ModelRoute Finish(ModelRoute route, const Environment& environment) {
  NoteProxyVariables(environment, route);
  if (!route.obstacle.empty()) {
    route.api.clear();
    route.api_url.clear();
    route.url_is_users = false;
  }
  // They hold names of files and providers, which may be any bytes.
  route.obstacle = OneLine(route.obstacle, kMaxSentenceBytes);
  route.proxy_in_use = OneLine(route.proxy_in_use, kMaxSentenceBytes);
  route.unread_settings = OneLine(route.unread_settings, kMaxSentenceBytes);
  for (std::string& warning : route.warnings) warning = OneLine(warning, kMaxSentenceBytes);
  return route;
}

}  // namespace

ModelRoute FindAgentRoute(Agent agent, const v1::AgentTask& task, const std::string& directory,
                          const Environment& environment,
                          const std::map<std::string, std::string>& provider_urls,
                          const std::string& etc) {
  const RouteQuery query{task, directory, environment, provider_urls, etc};
  if (agent == Agent::kClaude) return Finish(FindClaudeRoute(query), environment);
  if (agent == Agent::kCodex) return Finish(FindCodexRoute(query), environment);
  return Finish(FindOpenCodeRoute(query), environment);
}

ModelRoute FindCommandRoute(const std::string& api, const Environment& environment,
                            const std::map<std::string, std::string>& provider_urls) {
  const std::string nowhere;
  const RouteQuery query{v1::AgentTask::default_instance(), nowhere, environment, provider_urls,
                         nowhere};
  const bool anthropic = api == "anthropic";
  const std::optional<AgentSetting> url =
      VariableSetting(environment, anthropic ? "ANTHROPIC_BASE_URL" : "OPENAI_BASE_URL");
  ModelRoute route{.api = api};
  if (!anthropic && api != "openai") {
    Obstruct(absl::StrCat("perch cannot redirect the provider ", api), route);
  } else if (!TakeConfiguredUrl(api, query, route)) {
    // Anthropic's SDKs add "/v1", and OpenAI's expect it in the variable.
    TakeUsersUrl(url, anthropic ? "/v1" : "", query, route);
  } else if (url.has_value()) {
    NoteProxyUrl(*url, /*in_use=*/false, environment, route);
  }
  return Finish(std::move(route), environment);
}

bool UsesChatGptLogin(Agent agent, const std::string& program, const ModelRoute& route,
                      const Environment& environment) {
  if (!route.accepts_chatgpt_login) return false;
  return agent == Agent::kCodex ? CodexUsesChatGptLogin(program, environment)
                                : OpenCodeUsesChatGptLogin(program, environment);
}

}  // namespace perch
