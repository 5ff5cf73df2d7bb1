// The daemon's settings. docs/config.md describes each key.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"
#include "perch/v1/spec.pb.h"
#include "policy/access_config.h"
#include "policy/agent.h"
#include "policy/cluster_config.h"
#include "policy/knowledge_config.h"
#include "policy/prices.h"
#include "policy/style/style_config.h"

namespace perch {

struct AgentConfig {
  // A path, or a name to find on the session's PATH.
  std::string binary;
  std::string model;
  // 0 leaves only the limit of the whole queue.
  uint32_t max_running = 0;
};

struct QueueConfig {
  uint32_t max_running = 16;
  uint32_t max_queued = 10'000;
  // The first back-off, which doubles with each failure in a row.
  absl::Duration backoff = absl::Seconds(2);
  absl::Duration max_backoff = absl::Minutes(5);
};

// Defaults for what a request leaves out. Zero means no limit.
struct LimitsConfig {
  absl::Duration agent_timeout = absl::Hours(2);
  absl::Duration command_timeout;
  absl::Duration stall_timeout = absl::Minutes(15);
  absl::Duration fetch_timeout = absl::Minutes(10);
  absl::Duration linger = absl::Seconds(10);
  absl::Duration stop_grace = absl::Seconds(2);
  uint64_t memory = 0;
  uint32_t processes = 0;
  uint64_t output = uint64_t{4} << 30;
  double spend_usd = 0;
  // "auto", "off" or a cgroup v2 directory.
  std::string cgroup = "auto";
};

struct BudgetConfig {
  // The limit for `tenant`, if it has one.
  std::optional<double> DailyUsd(const std::string& tenant) const;

  std::optional<double> daily_usd;
  std::map<std::string, double> daily_usd_by_tenant;
  double reserve_usd = 1;
};

struct StoreConfig {
  // 0 if `tenant` has none.
  uint64_t QuotaOf(const std::string& tenant) const;

  // Zero keeps artifacts, sessions and keys for ever.
  absl::Duration retention = absl::Hours(24 * 30);
  // How long a key, its session and an expired ref's notice outlive the artifacts.
  absl::Duration keys_outlive = absl::Hours(24 * 90);
  uint64_t max_artifact = uint64_t{4} << 30;
  uint64_t quota = 0;
  std::map<std::string, uint64_t> quota_by_tenant;
};

struct ProjectionConfig {
  bool operator==(const ProjectionConfig&) const = default;

  bool use_caveman = false;
  absl::Duration timeout = absl::Seconds(10);
};

// A program that may run only if it has this digest.
struct Pin {
  // An absolute path. Empty if the program is not configured.
  std::string binary;
  // In lower-case hex. Empty if there is neither a configured nor a built-in one.
  std::string sha256;
};

struct ProxyConfig {
  Pin program;
  bool expose_retrieval = false;
  absl::Duration start_timeout;
  absl::Duration hang_timeout;
};

struct PathsConfig {
  // `path` is Headroom or Caveman.
  const ProxyConfig& Of(v1::Path path) const {
    return path == v1::PATH_CAVEMAN ? caveman : headroom;
  }

  v1::Path default_path = v1::PATH_DIRECT;
  std::vector<std::string> exact_tools;
  bool allow_one_sided = false;
  ProxyConfig caveman{.start_timeout = absl::Seconds(10), .hang_timeout = absl::Seconds(30)};
  Pin caveman_mcp;
  // It compiles its bytecode at the first start, and gives itself 30 seconds to compress.
  ProxyConfig headroom{.start_timeout = absl::Seconds(90), .hang_timeout = absl::Seconds(60)};
  std::string headroom_mode = "cache";
};

struct HttpConfig {
  bool operator==(const HttpConfig&) const = default;

  ListenAddress listen{"127.0.0.1", 7411};
  // Only while the user has chosen none.
  bool may_take_other_port = true;
  // The names that a request may come under, besides addresses and "localhost".
  std::vector<std::string> hosts;
};

struct Config {
  Config();

  // Of a tenant that the file does not name, the defaults.
  const TenantConfig& Tenant(const std::string& name) const;

  Agent default_agent = Agent::kClaude;
  // Has every agent.
  std::map<Agent, AgentConfig> agents;
  std::map<std::string, std::string> provider_urls;
  PathsConfig paths;
  KnowledgeConfig knowledge;
  QueueConfig queue;
  LimitsConfig limits;
  BudgetConfig budget;
  StoreConfig store;
  ProjectionConfig projection;
  StyleConfig style;
  HttpConfig http;
  TcpConfig tcp;
  CallLimits call_limits;
  ClusterConfig cluster;
  PlacementConfig placement;
  ArchiveConfig archive;
  std::map<std::string, TenantConfig> tenants;
  bool logs_json = false;
  PriceTable prices = DefaultPrices();
  absl::Duration chat_idle_timeout = absl::Hours(24);
  // The daemon's own variables that sessions get beside the basic ones.
  std::vector<std::string> pass_variables;

  // What all this was read from.
  std::string text;
};

// A missing file counts as empty.
absl::StatusOr<std::string> ReadConfigText(const std::string& path);

// A missing file gives the defaults. An error starts with the file and the line.
absl::StatusOr<Config> LoadConfig(const std::string& path);
// `path` names the file in errors, and relative paths start from its directory.
absl::StatusOr<Config> ParseConfig(absl::string_view text, const std::string& path);

// Gives `next` the `running` values of the settings that only a start applies, and names those that
// differed.
std::vector<std::string> KeepStartSettings(const Config& running, Config& next);

}  // namespace perch
