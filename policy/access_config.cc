#include "policy/access_config.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "perch/v1/access_service.pb.h"
#include "policy/agent.h"
#include "policy/config_table.h"
#include "policy/git_url.h"

namespace perch {
namespace {

bool HasOnly(absl::string_view text, absl::string_view besides_alphanumerics) {
  return std::ranges::all_of(text, [&](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains(besides_alphanumerics, letter);
  });
}

void RejectItem(ConfigTable& table, const std::string& key, const std::string& item,
                absl::string_view rule) {
  table.Reject(key, absl::StrCat("has \"", OneLine(item, 80), "\", but ", rule));
}

void ReadRights(ConfigTable& table, std::vector<int>& rights) {
  std::vector<std::string> names;
  table.TextList("rights", names);
  for (const std::string& name : names) {
    v1::Right right = v1::RIGHT_UNSPECIFIED;
    v1::Right_Parse("RIGHT_" + absl::AsciiStrToUpper(name), &right);
    rights.push_back(right);
    if (right != v1::RIGHT_UNSPECIFIED) continue;
    RejectItem(table, "rights", name,
               "the rights are command, verify, extra_args, priority and limits");
  }
}

}  // namespace

bool IsHostName(absl::string_view name) {
  const absl::string_view labels = absl::StripPrefix(name, "*.");
  return !labels.empty() && name.size() <= 253 && HasOnly(labels, ".-_");
}

void ReadListenAddress(ConfigTable& table, absl::string_view example, ListenAddress& address) {
  std::string listen;
  table.Text("listen", listen);
  if (!table.Has("listen")) return;
  if (absl::EqualsIgnoreCase(listen, "off")) return address.host.clear();
  const size_t colon = listen.rfind(':');
  const absl::string_view host = absl::string_view(listen).substr(0, colon);
  address.host = absl::EqualsIgnoreCase(host, "localhost")
                     ? "127.0.0.1"
                     : std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  const int family = absl::StartsWith(host, "[") ? AF_INET6 : AF_INET;
  in6_addr parsed{};
  if (colon == std::string::npos || !absl::SimpleAtoi(listen.substr(colon + 1), &address.port) ||
      address.port < 0 || address.port > 65535 ||
      inet_pton(family, address.host.c_str(), &parsed) != 1) {
    table.Reject("listen", absl::StrCat("must be an address with a port, such as \"", example,
                                        "\", or \"off\""));
  }
}

void ReadApi(ConfigTable& table, TcpConfig& tcp, CallLimits& limits) {
  ReadListenAddress(table, "0.0.0.0:7410", tcp.listen);
  table.Text("certificate", tcp.certificate);
  table.Text("key", tcp.key);
  if (tcp.certificate.empty() != tcp.key.empty()) {
    table.Reject(tcp.key.empty() ? "certificate" : "key",
                 tcp.key.empty() ? "needs key beside it" : "needs certificate beside it");
  }
  table.TextList("names", tcp.names);
  if (!tcp.names.empty() && !tcp.certificate.empty()) {
    table.Reject("names", "is only for perch's own certificate, and api.certificate is set");
  }
  for (const std::string& name : tcp.names) {
    in6_addr parsed{};
    if (IsHostName(name) || inet_pton(AF_INET6, name.c_str(), &parsed) == 1) continue;
    RejectItem(table, "names", name, "each must be a host's name or address, without a port");
  }
  table.Count("requests_per_second", 1, limits.requests_per_second);
  table.Count("max_open_calls", 1, limits.max_open_calls);
}

void ReadTenantPolicy(ConfigTable& table, TenantConfig& tenant) {
  table.TextList("agents", tenant.agents);
  for (std::string& name : tenant.agents) {
    absl::AsciiStrToLower(&name);
    if (FindAgent(name)) continue;
    RejectItem(table, "agents", name, "the agents are " + absl::StrJoin(AgentNames(), ", "));
  }
  table.TextList("directories", tenant.directories);
  for (const std::string& path : tenant.directories) {
    if (absl::StartsWith(path, "/") && !absl::StrContains(path, '*')) continue;
    RejectItem(table, "directories", path,
               "each must be an absolute path, which covers all below it without a *");
  }
  table.TextList("repositories", tenant.repositories);
  for (size_t index = 0; index < tenant.repositories.size(); ++index) {
    const absl::Status fits = CheckGitUrlPattern(tenant.repositories[index]);
    if (fits.ok()) continue;
    // By its number, since it may hold a secret.
    table.Reject("repositories",
                 absl::StrCat("cannot take item ", index + 1, ": ", fits.message()));
  }
  table.TextList("environment", tenant.environment);
  for (const std::string& name : tenant.environment) {
    if (!name.empty() && HasOnly(absl::StripSuffix(name, "*"), "_")) continue;
    RejectItem(table, "environment", name, "each must be a variable's name, and may end in *");
  }
  ReadRights(table, tenant.rights);
  table.Count("max_unfinished", 1, tenant.max_unfinished);
  table.Text("user", tenant.user);
  if (table.Has("user") && tenant.user.empty()) table.Reject("user", "must not be empty");
}

}  // namespace perch
