#include "policy/cluster_config.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"
#include "policy/config_table.h"
#include "policy/limits.h"

namespace perch {
namespace {

bool IsPlainName(absl::string_view name) { return IsHostName(name) && name[0] != '*'; }

bool IsHostAndPort(absl::string_view address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) ||
      port < 1 || port > 65535) {
    return false;
  }
  absl::string_view host = address.substr(0, colon);
  if (!absl::ConsumePrefix(&host, "[")) return IsPlainName(host);
  return absl::ConsumeSuffix(&host, "]") && !host.empty() &&
         host.find_first_not_of("0123456789abcdefABCDEF:.") == std::string::npos;
}

std::string OwnHostName() {
  std::array<char, 256> host{};
  return gethostname(host.data(), host.size() - 1) == 0 ? host.data() : "";
}

void ReadFilePath(ConfigTable& table, const std::string& key, const std::string& config_path,
                  std::string& file) {
  table.Text(key, file);
  if (!table.Has(key)) return;
  if (file.empty()) return table.Reject(key, "must not be empty");
  if (file.starts_with("~/")) {
    file = JoinPath(ValueOf(CurrentEnvironment(), "HOME"), file.substr(2));
  } else if (!file.starts_with('/')) {
    file = JoinPath(ParentOf(config_path), file);
  }
}

void ReadTlsFiles(ConfigTable& table, const std::string& prefix, const std::string& config_path,
                  TlsFiles& files) {
  ReadFilePath(table, prefix + "authority", config_path, files.authority);
  ReadFilePath(table, prefix + "certificate", config_path, files.certificate);
  ReadFilePath(table, prefix + "key", config_path, files.key);
}

void ReadEndpoints(ConfigTable& table, std::vector<std::string>& endpoints) {
  table.TextList("etcd", endpoints);
  for (std::string& endpoint : endpoints) {
    const bool is_plain = absl::StartsWithIgnoreCase(endpoint, "http://");
    if (absl::StartsWithIgnoreCase(endpoint, "https://")) endpoint.erase(0, 8);
    if (endpoint.ends_with('/')) endpoint.pop_back();
    if (IsHostAndPort(endpoint)) continue;
    table.Reject("etcd", absl::StrCat("has \"", OneLine(endpoint, 80), "\", but ",
                                      is_plain ? "perch reaches etcd with TLS only"
                                               : "each must be HOST:PORT"));
  }
  if (endpoints.empty()) table.Reject("etcd", "must list etcd's members, each as HOST:PORT");
}

void ReadAddresses(ConfigTable& table, ClusterConfig& cluster) {
  ReadListenAddress(table, "0.0.0.0:7412", cluster.listen);
  const auto& [host, port] = cluster.listen;
  if (host.empty() || port == 0) table.Reject("listen", "needs a port that other nodes can reach");
  const std::string own = host == "0.0.0.0" || host == "::" ? OwnHostName()
                          : absl::StrContains(host, ':')    ? "[" + host + "]"
                                                            : host;
  cluster.advertise = absl::StrCat(own, ":", port);
  table.Text("advertise", cluster.advertise);
  absl::StrReplaceAll({{"{name}", cluster.name}}, &cluster.advertise);
  if (!IsHostAndPort(cluster.advertise)) table.Reject("advertise", "must be HOST:PORT");
}

void ReadPlacement(ConfigTable& table, PlacementConfig& placement) {
  table.TextList("shared_directories", placement.shared_directories);
  for (std::string& directory : placement.shared_directories) {
    while (directory.size() > 1 && directory.ends_with('/')) directory.pop_back();
    if (!directory.starts_with('/')) table.Reject("shared_directories", "takes absolute paths");
  }
  table.Table("labels", [&](ConfigTable& labels) {
    for (const std::string& name : labels.Keys()) {
      std::string& value = placement.labels[name];
      labels.Text(name, value);
      if (name == kNodeLabel) labels.Reject(name, "always holds cluster.name");
      if (name.empty() || absl::StrContains(name, '=') ||
          std::max(name.size(), value.size()) > kMaxNameBytes ||
          std::ranges::any_of(name + value, absl::ascii_iscntrl)) {
        labels.Reject(name, absl::StrCat("needs a name without \"=\", and each half one line of at "
                                         "most ",
                                         kMaxNameBytes, " bytes"));
      }
    }
  });
}

void ReadPlainName(ConfigTable& table, const std::string& key, std::string& name) {
  table.Text(key, name);
  if (!IsPlainName(name)) table.Reject(key, "must be a name of letters, digits, ., - and _");
}

}  // namespace

void ReadCluster(ConfigTable& table, const std::string& path, ClusterConfig& cluster,
                 PlacementConfig& placement) {
  if (table.Keys().empty()) return;
  ReadEndpoints(table, cluster.etcd);
  ReadPlainName(table, "prefix", cluster.prefix);
  cluster.name = OwnHostName();
  ReadPlainName(table, "name", cluster.name);
  absl::AsciiStrToLower(&cluster.name);
  ReadAddresses(table, cluster);
  ReadTlsFiles(table, "", path, cluster.peer_tls);
  for (const char* key : {"authority", "certificate", "key"}) {
    if (!table.Has(key)) table.Reject(key, "is missing: nodes always use TLS");
  }
  cluster.etcd_tls = cluster.peer_tls;
  ReadTlsFiles(table, "etcd_", path, cluster.etcd_tls);
  table.Duration("lease", cluster.lease);
  if (cluster.lease < absl::Seconds(2) || cluster.lease > absl::Minutes(10)) {
    table.Reject("lease", "must be from 2s to 10m");
  }
  ReadPlacement(table, placement);
}

void ReadArchive(ConfigTable& table, const std::string& path, const ClusterConfig& cluster,
                 ArchiveConfig& archive) {
  if (table.Keys().empty()) return;
  table.Text("url", archive.url);
  while (archive.url.ends_with('/')) archive.url.pop_back();
  const size_t scheme_end = archive.url.find("://");
  const std::string scheme = absl::AsciiStrToLower(archive.url.substr(0, scheme_end));
  const std::string host =
      scheme_end == std::string::npos ? "" : archive.url.substr(scheme_end + 3);
  if ((scheme != "http" && scheme != "https") || (!IsPlainName(host) && !IsHostAndPort(host))) {
    table.Reject("url", "must be like \"https://s3.example.com\", with no path or credentials");
  } else if (!cluster.is_on()) {
    table.Reject("url", "needs [cluster]; on one machine, `perch backup` copies the store");
  }
  archive.url = absl::StrCat(scheme, "://", host);
  ReadPlainName(table, "bucket", archive.bucket);
  archive.prefix = cluster.prefix;
  ReadPlainName(table, "prefix", archive.prefix);
  ReadPlainName(table, "region", archive.region);
  ReadFilePath(table, "authority", path, archive.authority);
  ReadPlainName(table, "access_key_env", archive.access_key_variable);
  ReadPlainName(table, "secret_key_env", archive.secret_key_variable);
}

std::string ClusterConfig::advertised_host() const {
  const std::string host = advertise.substr(0, advertise.rfind(':'));
  return host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
}

}  // namespace perch
