#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "executors/agents/proxy_signs.h"
#include "executors/agents/recipes.h"
#include "executors/agents/route_finding.h"

namespace perch {
namespace {

constexpr char kUrlVariable[] = "ANTHROPIC_BASE_URL";

bool IsOn(const std::optional<AgentSetting>& setting) {
  if (!setting.has_value()) return false;
  const std::string text = absl::AsciiStrToLower(absl::StripAsciiWhitespace(setting->text));
  return text == "1" || text == "true" || text == "yes" || text == "on";
}

// The root of the git checkout, or of the main one if this is a linked worktree. Empty for none.
std::string MainCheckoutOf(const std::string& directory) {
  std::string root = DirectoriesUpToCheckout(directory).back();
  const std::string git = JoinPath(root, ".git");
  if (!PathExists(git)) return "";
  const std::string link = ReadSettingsFile(git).value_or("");
  absl::string_view target = absl::StripAsciiWhitespace(link);
  if (!absl::ConsumePrefix(&target, "gitdir: ")) return root;
  const size_t main_end = target.rfind("/.git/worktrees/");
  if (main_end == absl::string_view::npos) return root;
  target = target.substr(0, main_end);
  return absl::StartsWith(target, "/") ? std::string(target) : JoinPath(root, target);
}

AgentSettings ReadUsersSettings(const RouteQuery& query) {
  const std::vector<std::string> sources = ExtraValues(query.task, "--setting-sources");
  const auto reads = [&sources](absl::string_view source) {
    return sources.empty() || absl::StrContains(sources.back(), source);
  };
  AgentSettings settings;
  const auto add = [&settings](const std::string& directory, absl::string_view name) {
    settings.AddFile(JoinPath(directory, name), SettingsSyntax::kJson);
  };
  if (reads("user")) add(PathFrom("CLAUDE_CONFIG_DIR", ".claude", query), "settings.json");
  if (reads("project")) add(query.directory, ".claude/settings.json");
  if (reads("local")) {
    add(query.directory, ".claude/settings.local.json");
    const std::string main = MainCheckoutOf(query.directory);
    if (!main.empty() && main != query.directory && main != HomeOf(query.environment)) {
      add(main, ".claude/settings.local.json");
    }
  }
  return settings;
}

AgentSettings ReadManagedSettings(const RouteQuery& query) {
  AgentSettings settings;
  settings.AddFile(JoinPath(query.etc, "claude-code/managed-settings.json"), SettingsSyntax::kJson);
  const std::string directory = JoinPath(query.etc, "claude-code/managed-settings.d");
  std::vector<std::string> names = ListDirectory(directory).value_or(std::vector<std::string>());
  std::ranges::sort(names);
  for (const std::string& name : names) {
    if (absl::EndsWith(name, ".json") && !absl::StartsWith(name, ".")) {
      settings.AddFile(JoinPath(directory, name), SettingsSyntax::kJson);
    }
  }
  return settings;
}

void NoteSigns(const AgentSettings& settings, const RouteQuery& query, ModelRoute& route) {
  for (const AgentSetting& url : settings.Values({"env", kUrlVariable})) {
    NoteProxyUrl(url, /*in_use=*/false, query.environment, route);
  }
  NoteProxyHooks(settings.Values({"hooks"}), route);
  for (const AgentSetting& plugin : settings.Children({"enabledPlugins"})) {
    if (settings.Text({"enabledPlugins", plugin.key}) != "false") {
      NoteProxyPlugin(plugin.key, plugin.source, route);
    }
  }
}

// Claude Code's variables, once its settings have been applied.
struct ClaudeVariables {
  std::optional<AgentSetting> Find(const std::string& name) const {
    if (!are_pinned) {
      if (auto setting = managed.Find({"env", name})) return setting;
      if (auto setting = users.Find({"env", name})) return setting;
    }
    return VariableSetting(environment, name);
  }

  bool IsManaged(const std::string& name) const {
    return !are_pinned && managed.Find({"env", name}).has_value();
  }

  const Environment& environment;
  AgentSettings users;
  AgentSettings managed;
  // No settings can then choose the provider.
  bool are_pinned = IsOn(VariableSetting(environment, "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"));
};

void CheckOtherProviders(const ClaudeVariables& variables, bool has_configured_url,
                         ModelRoute& route) {
  for (const char* name : kClaudeProviderSwitches) {
    const std::optional<AgentSetting> setting = variables.Find(name);
    if (IsOn(setting) && (!has_configured_url || variables.IsManaged(name))) {
      Obstruct(absl::StrCat(name, " in ", setting->source,
                            " selects a provider that perch cannot redirect"),
               route);
    }
  }
  if (const auto socket = variables.Find("ANTHROPIC_UNIX_SOCKET");
      socket && !socket->text.empty()) {
    Obstruct(absl::StrCat(socket->key, " in ", socket->source, " takes the place of any URL"),
             route);
  }
}

}  // namespace

ModelRoute FindClaudeRoute(const RouteQuery& query) {
  const ClaudeVariables variables{query.environment, ReadUsersSettings(query),
                                  ReadManagedSettings(query)};
  ModelRoute route{.api = "anthropic"};
  if (HasExtraFlag(query.task, {"--settings"})) {
    Obstruct("the extra argument --settings would replace the settings that redirect claude",
             route);
  }
  Obstruct(variables.managed.problem(), route);
  const std::optional<AgentSetting> url = variables.Find(kUrlVariable);
  if (variables.IsManaged(kUrlVariable)) {
    Obstruct(absl::StrCat(url->source, " pins ", kUrlVariable), route);
  }
  const bool has_configured_url = TakeConfiguredUrl("anthropic", query, route);
  if (!has_configured_url) {
    Obstruct(variables.users.problem(), route);
    TakeUsersUrl(url, "/v1", query, route);
  }
  CheckOtherProviders(variables, has_configured_url, route);

  for (const char* name : {"NO_PROXY", "no_proxy"}) {
    if (const auto hosts = variables.users.Find({"env", name})) {
      route.claude_no_proxy[name] = hosts->text;
    }
  }
  if (const auto variable = VariableSetting(query.environment, kUrlVariable)) {
    NoteProxyUrl(*variable, /*in_use=*/false, query.environment, route);
  }
  NoteSigns(variables.users, query, route);
  NoteSigns(variables.managed, query, route);
  return route;
}

}  // namespace perch
