#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/process.h"
#include "executors/agents/proxy_signs.h"
#include "executors/agents/recipes.h"
#include "executors/agents/route_finding.h"
#include "policy/environment.h"

namespace perch {
namespace {

constexpr char kProviders[] = "model_providers";
constexpr absl::Duration kStatusTimeout = absl::Seconds(10);
constexpr size_t kMaxOverrideDepth = 64;

// Codex splits the key at every dot, and takes a value that is not TOML as a string.
void AddOverride(absl::string_view assignment, AgentSettings& settings) {
  const size_t equals = assignment.find('=');
  if (equals == absl::string_view::npos) return;
  const std::vector<std::string> keys =
      absl::StrSplit(absl::StripAsciiWhitespace(assignment.substr(0, equals)),
                     absl::MaxSplits('.', kMaxOverrideDepth));
  const absl::string_view value = absl::StripAsciiWhitespace(assignment.substr(equals + 1));
  absl::StatusOr<SettingsNode> parsed = ParseTomlSettings(absl::StrCat("value=", value));
  SettingsNode root;
  SettingsNode* node = &root;
  for (const std::string& key : keys) {
    node = &node->children.emplace_back();
    node->key = key;
  }
  if (parsed.ok() && parsed->children.size() == 1) {
    node->text = std::move(parsed->children.front().text);
    node->children = std::move(parsed->children.front().children);
  } else {
    node->text = std::string(value);
  }
  settings.Add(std::move(root), "the extra argument -c");
}

// A project's config cannot choose a provider.
AgentSettings ReadSettings(const std::string& home, const RouteQuery& query) {
  AgentSettings settings;
  settings.AddFile(JoinPath(query.etc, "codex/config.toml"), SettingsSyntax::kToml);
  if (!HasExtraFlag(query.task, {"--ignore-user-config"})) {
    settings.AddFile(JoinPath(home, "config.toml"), SettingsSyntax::kToml);
    for (const std::string& profile : ExtraValues(query.task, "--profile", "-p")) {
      settings.AddFile(JoinPath(home, profile + ".config.toml"), SettingsSyntax::kToml);
    }
  }
  for (const std::string& assignment : ExtraValues(query.task, "--config", "-c")) {
    AddOverride(assignment, settings);
  }
  return settings;
}

// These beat every argument.
void CheckManagedSettings(const RouteQuery& query, ModelRoute& route) {
  for (const char* name : {"codex/managed_config.toml", "codex/requirements.toml"}) {
    const std::string path = JoinPath(query.etc, name);
    AgentSettings managed;
    managed.AddFile(path, SettingsSyntax::kToml);
    Obstruct(managed.problem(), route);
    if (managed.Has({"model_provider"}) || managed.Has({"openai_base_url"}) ||
        managed.Has({kProviders, route.codex_provider})) {
      Obstruct(absl::StrCat(path, " pins codex's provider"), route);
    }
  }
}

void TakeUsersProvider(const AgentSetting& provider, const AgentSettings& settings,
                       const RouteQuery& query, ModelRoute& route) {
  const std::string& name = provider.text;
  NoteProxyProvider(name, provider.source, /*in_use=*/true, route);
  // The others are built in, sign the URL, or have a name that no `-c` can reach.
  if (!settings.Has({kProviders, name}) || settings.Has({kProviders, name, "aws"}) ||
      absl::StartsWith(name, "amazon-bedrock") || name.empty() ||
      name.find_first_of(".=\0", 0, 3) != std::string::npos) {
    Obstruct(absl::StrCat("perch cannot redirect the provider ", Quote(name), ", which ",
                          provider.source, " selects"),
             route);
  }
  route.codex_provider = name;
  route.accepts_chatgpt_login =
      settings.Text({kProviders, name, "requires_openai_auth"}) == "true" &&
      !settings.Has({kProviders, name, "env_key"}) &&
      !settings.Has({kProviders, name, "experimental_bearer_token"});
  TakeUsersUrl(settings.Find({kProviders, name, "base_url"}), "", query, route);
}

void NoteSigns(const AgentSettings& settings, const std::string& home, const RouteQuery& query,
               ModelRoute& route) {
  std::vector<AgentSetting> urls = settings.Values({"openai_base_url"});
  if (auto variable = VariableSetting(query.environment, "OPENAI_BASE_URL")) {
    urls.push_back(*std::move(variable));
  }
  for (const AgentSetting& provider : settings.Children({kProviders})) {
    NoteProxyProvider(provider.key, provider.source, /*in_use=*/false, route);
    if (auto url = settings.Find({kProviders, provider.key, "base_url"})) {
      urls.push_back(*std::move(url));
    }
  }
  for (const AgentSetting& url : urls) {
    NoteProxyUrl(url, /*in_use=*/false, query.environment, route);
  }
  for (const AgentSetting& plugin : settings.Children({"plugins"})) {
    if (settings.Text({"plugins", plugin.key, "enabled"}) != "false") {
      NoteProxyPlugin(plugin.key, plugin.source, route);
    }
  }
  AgentSettings hooks;
  hooks.AddFile(JoinPath(home, "hooks.json"), SettingsSyntax::kJson);
  hooks.AddFile(JoinPath(query.directory, ".codex/hooks.json"), SettingsSyntax::kJson);
  NoteProxyHooks(hooks.Values({"hooks"}), route);
  NoteProxyHooks(settings.Values({"hooks"}), route);
}

// Whether or not Codex trusts the project.
void NoteServers(const AgentSettings& settings, const RouteQuery& query, ModelRoute& route) {
  AgentSettings others;
  others.AddFile(JoinPath(query.etc, "codex/managed_config.toml"), SettingsSyntax::kToml);
  for (const std::string& directory : DirectoriesUpToCheckout(query.directory)) {
    others.AddFile(JoinPath(directory, ".codex/config.toml"), SettingsSyntax::kToml);
  }
  NoteOwnServers(settings, "mcp_servers", route);
  NoteOwnServers(others, "mcp_servers", route);
}

}  // namespace

ModelRoute FindCodexRoute(const RouteQuery& query) {
  const std::string home = PathFrom("CODEX_HOME", ".codex", query);
  const AgentSettings settings = ReadSettings(home, query);
  ModelRoute route{.api = "openai", .accepts_chatgpt_login = true};
  for (const char* flag : {"--oss", "--cloud", "--remote"}) {
    if (HasExtraFlag(query.task, {flag})) {
      Obstruct(absl::StrCat("perch cannot redirect codex with the extra argument ", flag), route);
    }
  }
  if (!TakeConfiguredUrl("openai", query, route)) {
    Obstruct(settings.problem(), route);
    // Older versions follow it, and newer ones refuse to start.
    if (const auto profile = settings.Find({"profile"})) {
      Obstruct(absl::StrCat(profile->source, " selects a profile in the legacy way"), route);
    }
    const std::optional<AgentSetting> provider = settings.Find({"model_provider"});
    if (provider.has_value() && provider->text != "openai") {
      TakeUsersProvider(*provider, settings, query, route);
    } else {
      // Codex ignores OPENAI_BASE_URL.
      TakeUsersUrl(settings.Find({"openai_base_url"}), "", query, route);
    }
  }
  CheckManagedSettings(query, route);
  NoteSigns(settings, home, query, route);
  NoteServers(settings, query, route);
  return route;
}

bool CodexUsesChatGptLogin(const std::string& program, Environment environment) {
  OfferOpenAiKey(environment);
  if (!ValueOf(environment, "CODEX_API_KEY").empty()) return false;
  if (!ValueOf(environment, "CODEX_ACCESS_TOKEN").empty()) return true;
  // Its output may show part of a key, so it goes no further.
  const absl::StatusOr<Finished> status =
      RunProgram({.argv = {program, "login", "status"}, .environment = ForAgent("", environment)},
                 {.timeout = kStatusTimeout});
  if (!status.ok() || status->exit_code != 0) return false;
  const std::string report = status->errors + status->output;
  return absl::StrContains(report, "Logged in using ChatGPT") ||
         absl::StrContains(report, "Logged in using access token") ||
         absl::StrContains(report, "Logged in using personal access token");
}

}  // namespace perch
