// The settings of remote access. docs/security.md describes each key.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch {

class ConfigTable;

// An address and a port. An empty `host` turns the listener off, and port 0 takes any.
struct ListenAddress {
  bool operator==(const ListenAddress&) const = default;

  std::string host;
  int port = 0;
};

struct TcpConfig {
  ListenAddress listen;
  // Paths of PEM files, both or neither. Without them perch issues its own certificate.
  std::string certificate;
  std::string key;
  // The names and addresses for that one, besides the machine's own.
  std::vector<std::string> names;
};

// For each token.
struct CallLimits {
  uint32_t requests_per_second = 200;
  uint32_t max_open_calls = 2000;
};

struct TenantConfig {
  // What a remote caller may start, as in v1::StartPolicy.
  std::vector<std::string> agents;
  std::vector<std::string> directories;
  std::vector<std::string> repositories;
  std::vector<std::string> environment;
  // Values of v1::Right.
  std::vector<int> rights;
  uint32_t max_unfinished = 1000;

  // The Unix user that its sessions run as. Empty for the daemon's own.
  std::string user;
};

// It may start with "*.".
bool IsHostName(absl::string_view name);

// Reads the key "listen", if the table has it.
void ReadListenAddress(ConfigTable& table, absl::string_view example, ListenAddress& address);
void ReadApi(ConfigTable& table, TcpConfig& tcp, CallLimits& limits);
void ReadTenantPolicy(ConfigTable& table, TenantConfig& tenant);

}  // namespace perch
