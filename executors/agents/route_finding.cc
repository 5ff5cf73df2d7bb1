#include "executors/agents/route_finding.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "executors/agents/proxy_signs.h"

namespace perch {
namespace {

constexpr int kMaxPort = 65535;

void SetApiUrl(const std::string& url, ModelRoute& route) {
  const bool is_providers_own = url == absl::StrCat("https://api.", route.api, ".com/v1");
  route.api_url = is_providers_own ? "" : url;
}

}  // namespace

std::optional<BaseUrl> ParseBaseUrl(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (!std::ranges::all_of(text, absl::ascii_isgraph) ||
      text.find_first_of("?#@{}\"\\") != absl::string_view::npos) {
    return std::nullopt;
  }
  const std::string scheme = absl::StartsWithIgnoreCase(text, "https") ? "https://" : "http://";
  if (!absl::StartsWithIgnoreCase(text, scheme)) return std::nullopt;
  text.remove_prefix(scheme.size());
  text = text.substr(0, text.find_last_not_of('/') + 1);

  const std::string authority = absl::AsciiStrToLower(text.substr(0, text.find('/')));
  BaseUrl url{.host = authority, .path = std::string(text.substr(authority.size()))};
  url.text = absl::StrCat(scheme, authority, url.path);
  if (const size_t colon = authority.rfind(':');
      colon != std::string::npos && authority.back() != ']') {
    url.host.resize(colon);
    if (!absl::SimpleAtoi(authority.substr(colon + 1), &url.port) || url.port < 1 ||
        url.port > kMaxPort) {
      return std::nullopt;
    }
  }
  if (url.host.empty()) return std::nullopt;
  return url;
}

void Obstruct(const std::string& obstacle, ModelRoute& route) {
  if (route.obstacle.empty()) route.obstacle = obstacle;
}

bool TakeConfiguredUrl(const std::string& provider, const RouteQuery& query, ModelRoute& route) {
  const auto found = query.provider_urls.find(provider);
  if (found == query.provider_urls.end()) return false;
  const std::string& url = found->second;
  SetApiUrl(url.substr(0, url.find_last_not_of('/') + 1) + "/v1", route);
  NoteProxyUrl({absl::StrCat("providers.", provider, ".url"), url, "perch's config"},
               /*in_use=*/true, query.environment, route);
  return true;
}

void TakeUsersUrl(const std::optional<AgentSetting>& url, absl::string_view suffix,
                  const RouteQuery& query, ModelRoute& route) {
  if (!url.has_value() || url->text.empty()) return;
  const std::optional<BaseUrl> parts = ParseBaseUrl(url->text);
  if (!parts.has_value()) {
    Obstruct(absl::StrCat(url->key, " in ", url->source,
                          " is not a plain http or https URL, without a password or a query"),
             route);
    return;
  }
  SetApiUrl(absl::StrCat(parts->text, suffix), route);
  route.url_is_users = !route.api_url.empty();
  NoteProxyUrl(*url, /*in_use=*/true, query.environment, route);
}

void NoteOwnServers(const AgentSettings& settings, const std::string& key, ModelRoute& route) {
  if (route.unread_settings.empty()) route.unread_settings = settings.unread();
  for (const AgentSetting& server : settings.Children({key})) {
    const bool has_url = settings.Has({key, server.key, "url"});
    route.own_servers.emplace(server.key, has_url ? McpTransport::kHttp : McpTransport::kStdio);
  }
}

std::vector<std::string> ExtraValues(const v1::AgentTask& task, absl::string_view flag,
                                     absl::string_view short_flag) {
  std::vector<std::string> values;
  const bool has_short = !short_flag.empty();
  for (int index = 0; index < task.extra_args_size(); ++index) {
    absl::string_view argument = task.extra_args(index);
    if (argument == flag || (has_short && argument == short_flag)) {
      if (++index < task.extra_args_size()) values.push_back(task.extra_args(index));
    } else if (absl::ConsumePrefix(&argument, absl::StrCat(flag, "="))) {
      values.emplace_back(argument);
    } else if (has_short && absl::ConsumePrefix(&argument, short_flag)) {
      values.emplace_back(absl::StripPrefix(argument, "="));
    }
  }
  return values;
}

std::string HomeOf(const Environment& environment) {
  if (std::string home = ValueOf(environment, "HOME"); !home.empty()) return home;
  passwd entry = {};
  passwd* found = nullptr;
  std::array<char, 4096> strings = {};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  return found == nullptr ? "/" : found->pw_dir;
}

std::string PathFrom(const std::string& variable, absl::string_view in_home,
                     const RouteQuery& query) {
  std::string path = ValueOf(query.environment, variable);
  if (path.empty()) path = JoinPath(HomeOf(query.environment), in_home);
  return absl::StartsWith(path, "/") ? path : JoinPath(query.directory, path);
}

std::vector<std::string> DirectoriesUpToCheckout(const std::string& directory) {
  std::vector<std::string> directories = {RealPath(directory).value_or(directory)};
  while (!PathExists(JoinPath(directories.back(), ".git"))) {
    std::string parent = ParentOf(directories.back());
    if (parent.size() >= directories.back().size()) break;
    directories.push_back(std::move(parent));
  }
  return directories;
}

}  // namespace perch
