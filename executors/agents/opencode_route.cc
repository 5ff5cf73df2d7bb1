#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "executors/agents/proxy_signs.h"
#include "executors/agents/recipes.h"
#include "executors/agents/route_finding.h"
#include "policy/environment.h"

namespace perch {
namespace {

constexpr char kContentVariable[] = "OPENCODE_CONFIG_CONTENT";
constexpr absl::Duration kListTimeout = absl::Seconds(30);

// Replaces each `opening` NAME "}" with the variable's value.
std::string Substitute(absl::string_view text, absl::string_view opening,
                       const Environment& environment) {
  std::string result;
  while (true) {
    const size_t start = text.find(opening);
    const size_t end = text.find('}', start);
    if (end == absl::string_view::npos) return absl::StrCat(result, text);
    const size_t name = start + opening.size();
    absl::StrAppend(&result, text.substr(0, start),
                    ValueOf(environment, std::string(text.substr(name, end - name))));
    text.remove_prefix(end + 1);
  }
}

void AddConfig(absl::StatusOr<std::string> text, const std::string& source, const RouteQuery& query,
               AgentSettings& settings) {
  if (text.ok()) text = Substitute(*text, "{env:", query.environment);
  settings.AddText(text, SettingsSyntax::kJsonWithComments, source);
}

void AddConfigFile(const std::string& path, const RouteQuery& query, AgentSettings& settings) {
  AddConfig(ReadSettingsFile(path), path, query, settings);
}

void AddConfigsIn(const std::string& directory, const RouteQuery& query, AgentSettings& settings) {
  AddConfigFile(JoinPath(directory, "opencode.json"), query, settings);
  AddConfigFile(JoinPath(directory, "opencode.jsonc"), query, settings);
}

struct OpenCodePlaces {
  std::string global;
  // The working directory first.
  std::vector<std::string> project;
  // Each ".opencode", and OPENCODE_CONFIG_DIR. Here an outer one beats an inner one.
  std::vector<std::string> extensions;
};

OpenCodePlaces FindPlaces(const RouteQuery& query) {
  OpenCodePlaces places{.global =
                            JoinPath(PathFrom("XDG_CONFIG_HOME", ".config", query), "opencode")};
  const std::string no_project =
      absl::AsciiStrToLower(ValueOf(query.environment, "OPENCODE_DISABLE_PROJECT_CONFIG"));
  if (no_project != "1" && no_project != "true") {
    places.project = DirectoriesUpToCheckout(query.directory);
  }
  const auto add = [&extensions = places.extensions](std::string directory) {
    if (std::ranges::find(extensions, directory) == extensions.end()) {
      extensions.push_back(std::move(directory));
    }
  };
  for (const std::string& directory : places.project) add(JoinPath(directory, ".opencode"));
  add(JoinPath(HomeOf(query.environment), ".opencode"));
  add(PathFrom("OPENCODE_CONFIG_DIR", ".opencode", query));
  return places;
}

AgentSettings ReadSettings(const OpenCodePlaces& places, const RouteQuery& query) {
  AgentSettings settings;
  AddConfigFile(JoinPath(places.global, "config.json"), query, settings);
  AddConfigsIn(places.global, query, settings);
  if (!ValueOf(query.environment, "OPENCODE_CONFIG").empty()) {
    AddConfigFile(PathFrom("OPENCODE_CONFIG", "", query), query, settings);
  }
  for (auto directory = places.project.rbegin(); directory != places.project.rend(); ++directory) {
    AddConfigsIn(*directory, query, settings);
  }
  for (const std::string& directory : places.extensions) AddConfigsIn(directory, query, settings);
  AddConfig(ValueOf(query.environment, kContentVariable), kContentVariable, query, settings);
  AddConfigsIn(JoinPath(query.etc, "opencode"), query, settings);
  return settings;
}

// It beats OPENCODE_CONFIG_CONTENT.
void CheckManagedConfig(const std::string& provider, const RouteQuery& query, ModelRoute& route) {
  AgentSettings managed;
  AddConfigsIn(JoinPath(query.etc, "opencode"), query, managed);
  Obstruct(managed.problem(), route);
  if (const auto url = managed.Find({"provider", provider, "options", "baseURL"})) {
    Obstruct(absl::StrCat(url->source, " pins the provider's baseURL"), route);
  }
}

// Empty if perch does not know the API of the provider's package.
std::string ApiOf(const std::string& provider, const std::string& model,
                  const AgentSettings& settings) {
  std::string package = settings.Text({"provider", provider, "models", model, "provider", "npm"});
  if (package.empty()) package = settings.Text({"provider", provider, "npm"});
  if (package.empty()) return provider == "anthropic" || provider == "openai" ? provider : "";
  if (package == "@ai-sdk/anthropic") return "anthropic";
  return package == "@ai-sdk/openai" || package == "@ai-sdk/openai-compatible" ? "openai" : "";
}

std::optional<AgentSetting> UrlOf(const std::string& provider, const std::string& model,
                                  const AgentSettings& settings, const Environment& environment) {
  std::vector<AgentSettings::Keys> places = {{"provider", provider, "options", "baseURL"}};
  if (settings.Has({"provider", provider, "models", model})) {
    places.push_back({"provider", provider, "models", model, "provider", "api"});
    places.push_back({"provider", provider, "api"});
  }
  for (const AgentSettings::Keys& keys : places) {
    std::optional<AgentSetting> url = settings.Find(keys);
    if (!url.has_value() || url->text.empty()) continue;
    // One that comes out empty stays, to be refused.
    if (std::string text = Substitute(url->text, "${", environment); !text.empty()) {
      url->text = std::move(text);
    }
    return url;
  }
  if (provider == "anthropic") return VariableSetting(environment, "ANTHROPIC_BASE_URL");
  if (provider == "openai") return VariableSetting(environment, "OPENAI_BASE_URL");
  return std::nullopt;
}

void NoteSigns(const AgentSettings& settings, OpenCodePlaces places, const RouteQuery& query,
               ModelRoute& route) {
  for (const char* name : {"ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"}) {
    if (const auto url = VariableSetting(query.environment, name)) {
      NoteProxyUrl(*url, /*in_use=*/false, query.environment, route);
    }
  }
  for (const AgentSetting& provider : settings.Children({"provider"})) {
    NoteProxyProvider(provider.key, provider.source, /*in_use=*/false, route);
    if (const auto url = settings.Find({"provider", provider.key, "options", "baseURL"})) {
      NoteProxyUrl(*url, /*in_use=*/false, query.environment, route);
    }
  }
  for (const AgentSetting& plugin : settings.Values({"plugin"})) {
    NoteProxyPlugin(plugin.text, plugin.source, route);
  }
  places.extensions.push_back(places.global);
  for (const std::string& directory : places.extensions) {
    for (const std::string& path : {directory + "/plugin", directory + "/plugins"}) {
      for (const std::string& name : ListDirectory(path).value_or(std::vector<std::string>())) {
        NoteProxyPlugin(name, path, route);
      }
    }
  }
}

}  // namespace

ModelRoute FindOpenCodeRoute(const RouteQuery& query) {
  const std::string full_name =
      query.task.model().empty() ? DefaultModel(Agent::kOpenCode) : query.task.model();
  const std::string provider = ProviderOf(Agent::kOpenCode, full_name);
  const std::string model = full_name.substr(full_name.find('/') + 1);
  const OpenCodePlaces places = FindPlaces(query);
  const AgentSettings settings = ReadSettings(places, query);

  ModelRoute route{.api = ApiOf(provider, model, settings),
                   .accepts_chatgpt_login = provider == "openai"};
  if (HasExtraFlag(query.task, {"--attach"})) {
    Obstruct("perch cannot redirect opencode with the extra argument --attach", route);
  }
  CheckManagedConfig(provider, query, route);
  bool is_known = provider == "anthropic" || provider == "openai";
  if (!TakeConfiguredUrl(provider, query, route)) {
    Obstruct(settings.problem(), route);
    for (const AgentSetting& defined : settings.Children({"provider"})) {
      if (defined.key != provider) continue;
      NoteProxyProvider(provider, defined.source, /*in_use=*/true, route);
    }
    const std::optional<AgentSetting> url = UrlOf(provider, model, settings, query.environment);
    is_known = is_known || url.has_value();
    // Anthropic's package completes this one URL, and no other.
    const std::optional<BaseUrl> parts = ParseBaseUrl(url.value_or(AgentSetting{}).text);
    const bool lacks_version = parts.has_value() && parts->text == "https://api.anthropic.com";
    TakeUsersUrl(url, route.api == "anthropic" && lacks_version ? "/v1" : "", query, route);
  }
  if (!is_known || route.api.empty()) {
    Obstruct(absl::StrCat("perch cannot redirect opencode's provider ", Quote(provider),
                          ": it takes anthropic, openai, or a provider whose config has a baseURL "
                          "and the npm package @ai-sdk/openai-compatible, @ai-sdk/openai or "
                          "@ai-sdk/anthropic"),
             route);
  }
  NoteSigns(settings, places, query, route);
  NoteOwnServers(settings, "mcp", route);
  return route;
}

// A login beats OPENAI_API_KEY here.
bool OpenCodeUsesChatGptLogin(const std::string& program, Environment environment) {
  // The program needs seconds to say that it has no store of logins.
  std::string data = ValueOf(environment, "XDG_DATA_HOME");
  if (data.empty()) data = JoinPath(HomeOf(environment), ".local/share");
  if (!PathExists(JoinPath(data, "opencode/auth.json")) &&
      !environment.contains("OPENCODE_AUTH_CONTENT")) {
    return false;
  }
  environment.erase(kContentVariable);
  environment["OPENCODE_DISABLE_MODELS_FETCH"] = "1";
  const absl::StatusOr<Finished> list =
      RunProgram({.argv = {program, "auth", "list"}, .environment = ForAgent("", environment)},
                 {.timeout = kListTimeout});
  if (!list.ok() || list->exit_code != 0) return false;
  return absl::StrContains(absl::AsciiStrToLower(StripControlCodes(list->output + list->errors)),
                           " openai oauth");
}

}  // namespace perch
