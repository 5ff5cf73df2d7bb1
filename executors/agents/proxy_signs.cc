#include "executors/agents/proxy_signs.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "executors/agents/route_finding.h"

namespace perch {
namespace {

constexpr char kCaveman[] = "Caveman";
constexpr char kHeadroom[] = "Headroom";
constexpr char kCavemanUrlVariable[] = "CAVE_GATEWAY_URL";
constexpr int kDefaultProxyPort = 8787;

void Warn(std::string sentence, ModelRoute& route) {
  if (std::ranges::find(route.warnings, sentence) == route.warnings.end()) {
    route.warnings.push_back(std::move(sentence));
  }
}

void NoteProxy(const std::string& sentence, bool in_use, ModelRoute& route) {
  Warn(sentence, route);
  if (in_use && route.proxy_in_use.empty()) route.proxy_in_use = sentence;
}

// These three give "" for neither proxy.
absl::string_view ProxyInName(absl::string_view name) {
  const std::string lower = absl::AsciiStrToLower(name);
  if (absl::StrContains(lower, "caveman")) return kCaveman;
  return absl::StrContains(lower, "headroom") ? kHeadroom : "";
}

absl::string_view ProxyInCommand(absl::string_view command) {
  for (const absl::string_view word : absl::StrSplit(command, absl::ByAnyChar(" \t\"'/."))) {
    if (word == "shrink-hook" || word == "native-hook") return kCaveman;
    if (word == "rtk-rewrite") return kHeadroom;
  }
  return ProxyInName(command);
}

bool IsLoopback(const BaseUrl& url) {
  return url.host == "localhost" || url.host == "[::1]" || url.host == "0.0.0.0" ||
         (absl::StartsWith(url.host, "127.") && absl::ascii_isdigit(url.host.back()));
}

absl::string_view ProxyInUrl(const BaseUrl& url, const Environment& environment) {
  const std::string path = url.path + "/";
  for (const char* agent : {"/w/claude/", "/w/codex/", "/w/opencode/"}) {
    if (absl::StrContains(path, agent)) return kCaveman;
  }
  if (IsLoopback(url) && absl::StartsWith(url.path, "/w/")) return kCaveman;
  const std::optional<BaseUrl> caveman = ParseBaseUrl(ValueOf(environment, kCavemanUrlVariable));
  if (caveman.has_value() && absl::StartsWith(url.text + "/", caveman->text + "/")) return kCaveman;
  // As a container or a service is usually named.
  const std::string label = url.host.substr(0, url.host.find('.'));
  for (const char* name : {"caveman", "caveman-proxy", "headroom", "headroom-proxy"}) {
    if (label == name) return ProxyInName(name);
  }
  return "";
}

void NoteExtension(absl::string_view proxy, absl::string_view kind, absl::string_view source,
                   ModelRoute& route) {
  if (proxy.empty()) return;
  Warn(absl::StrCat(source, " has a ", kind, " of ", proxy,
                    ", which may change what the model sees on any path"),
       route);
}

}  // namespace

void NoteProxyUrl(const AgentSetting& url, bool in_use, const Environment& environment,
                  ModelRoute& route) {
  const std::optional<BaseUrl> parts = ParseBaseUrl(url.text);
  if (!parts.has_value()) return;
  if (const absl::string_view proxy = ProxyInUrl(*parts, environment); !proxy.empty()) {
    NoteProxy(absl::StrCat(url.key, " in ", url.source, " names a ", proxy, " proxy"), in_use,
              route);
  } else if (IsLoopback(*parts) && parts->port == kDefaultProxyPort) {
    Warn(absl::StrCat(url.key, " in ", url.source, " names port ", kDefaultProxyPort,
                      " on this machine, where Headroom and Caveman listen by default"),
         route);
  }
}

void NoteProxyProvider(absl::string_view name, absl::string_view source, bool in_use,
                       ModelRoute& route) {
  const absl::string_view proxy = ProxyInName(name);
  if (proxy.empty()) return;
  NoteProxy(absl::StrCat(source, " names ", proxy, " as a provider"), in_use, route);
}

void NoteProxyHooks(const std::vector<AgentSetting>& commands, ModelRoute& route) {
  for (const AgentSetting& command : commands) {
    NoteExtension(ProxyInCommand(command.text), "hook", command.source, route);
  }
}

void NoteProxyPlugin(absl::string_view name, absl::string_view source, ModelRoute& route) {
  NoteExtension(ProxyInName(name), "plugin", source, route);
}

void NoteProxyVariables(const Environment& environment, ModelRoute& route) {
  if (!ValueOf(environment, kCavemanUrlVariable).empty()) {
    Warn(absl::StrCat(kCavemanUrlVariable, " in the environment names a Caveman proxy"), route);
  }
  const auto first = environment.lower_bound("HEADROOM_");
  if (first != environment.end() && absl::StartsWith(first->first, "HEADROOM_")) {
    Warn(absl::StrCat(first->first, " in the environment is a setting of Headroom"), route);
  }
}

}  // namespace perch
