#include "policy/config.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/environment.h"
#include "base/files.h"
#include "policy/built_in_pins.h"
#include "policy/config_table.h"
#include "policy/style/levels.h"
#include "policy/tenant.h"

namespace perch {
namespace {

constexpr size_t kMaxConfigBytes = 1 << 20;

// A name without a slash stays one, to be found on PATH.
std::string ResolveProgram(absl::string_view program, const std::string& config_path) {
  if (absl::ConsumePrefix(&program, "~/")) {
    return JoinPath(ValueOf(CurrentEnvironment(), "HOME"), program);
  }
  const bool relative = absl::StrContains(program, '/') && !absl::StartsWith(program, "/");
  return relative ? JoinPath(ParentOf(config_path), program) : std::string(program);
}

void ReadAgents(ConfigTable& table, const std::string& path, Config& config) {
  if (const std::optional<size_t> index = table.Choice("default", AgentNames())) {
    config.default_agent = *FindAgent(AgentNames()[*index]);
  }
  for (auto& entry : config.agents) {
    AgentConfig& agent = entry.second;
    table.Table(std::string(NameOf(entry.first)), [&](ConfigTable& keys) {
      keys.Text("binary", agent.binary);
      if (agent.binary.empty()) keys.Reject("binary", "must not be empty");
      agent.binary = ResolveProgram(agent.binary, path);
      keys.Text("model", agent.model);
      keys.Count("max_running", 1, agent.max_running);
    });
  }
}

void ReadProvider(ConfigTable& table, const std::string& provider, Config& config) {
  std::string text;
  table.Text("url", text);
  if (!table.Has("url")) return;
  absl::string_view url = text;
  while (absl::ConsumeSuffix(&url, "/")) {
  }
  if (!absl::StartsWithIgnoreCase(url, "http://") && !absl::StartsWithIgnoreCase(url, "https://")) {
    table.Reject("url", "must start with http:// or https:// and name a host");
  } else if (!std::ranges::all_of(url, absl::ascii_isgraph) ||
             url.find_first_of("?#@{}\"\\") != absl::string_view::npos) {
    table.Reject("url", "must be a plain URL, without blanks, a query or a password");
  } else if (absl::EndsWith(url, "/v1")) {
    table.Reject("url", "must not end in /v1, which perch adds");
  }
  config.provider_urls[provider] = std::string(url);
}

void ReadQueue(ConfigTable& table, QueueConfig& queue) {
  table.Count("max_running", 1, queue.max_running);
  table.Count("max_queued", 1, queue.max_queued);
  table.Duration("backoff", queue.backoff);
  table.Duration("max_backoff", queue.max_backoff);
}

void ReadLimits(ConfigTable& table, LimitsConfig& limits) {
  table.Duration("agent_timeout", limits.agent_timeout);
  table.Duration("command_timeout", limits.command_timeout);
  table.Duration("stall_timeout", limits.stall_timeout);
  table.Duration("fetch_timeout", limits.fetch_timeout);
  table.Duration("linger", limits.linger);
  table.Duration("stop_grace", limits.stop_grace);
  table.Size("memory", limits.memory);
  table.Count("processes", 0, limits.processes);
  table.Size("output", limits.output);
  limits.spend_usd = table.Amount("spend_usd").value_or(0);
  table.Text("cgroup", limits.cgroup);
  if (absl::StartsWith(limits.cgroup, "/")) return;
  absl::AsciiStrToLower(&limits.cgroup);
  if (limits.cgroup != "auto" && limits.cgroup != "off") {
    table.Reject("cgroup", "must be \"auto\", \"off\" or an absolute path");
  }
}

void ReadStore(ConfigTable& table, StoreConfig& store) {
  table.Duration("retention", store.retention);
  table.Duration("keys_outlive", store.keys_outlive);
  if (store.keys_outlive == absl::ZeroDuration())
    table.Reject("keys_outlive", "must be above zero");
  table.Size("max_artifact", store.max_artifact);
  table.Size("quota", store.quota);
}

// Reads the keys "`prefix`binary" and "`prefix`sha256".
void ReadPin(ConfigTable& table, const std::string& prefix, const std::string& path, Pin& pin) {
  const std::string binary = prefix + "binary";
  table.Text(binary, pin.binary);
  pin.binary = ResolveProgram(pin.binary, path);
  if (table.Has(binary) && !absl::StartsWith(pin.binary, "/")) {
    table.Reject(binary, "must be a path, since a pin is for one file");
  }
  const std::string digest = prefix + "sha256";
  table.Text(digest, pin.sha256);
  absl::AsciiStrToLower(&pin.sha256);
  if (table.Has(digest) &&
      (pin.sha256.size() != 64 || !std::ranges::all_of(pin.sha256, absl::ascii_isxdigit))) {
    table.Reject(digest, "must be 64 hex digits, as `perch pin` shows them");
  }
}

void ReadProxy(ConfigTable& table, const std::string& path, ProxyConfig& proxy) {
  ReadPin(table, "", path, proxy.program);
  table.Flag("expose_retrieval", proxy.expose_retrieval);
  for (const auto& [key, timeout] : {std::pair("start_timeout", &proxy.start_timeout),
                                     std::pair("hang_timeout", &proxy.hang_timeout)}) {
    table.Duration(key, *timeout);
    if (*timeout == absl::ZeroDuration()) table.Reject(key, "must be above zero");
  }
}

void ReadPaths(ConfigTable& table, const std::string& path, PathsConfig& paths) {
  if (const auto index = table.Choice("default", {"direct", "headroom", "caveman"})) {
    paths.default_path = static_cast<v1::Path>(v1::PATH_DIRECT + *index);
  }
  table.TextList("exact_tools", paths.exact_tools);
  table.Flag("allow_one_sided", paths.allow_one_sided);
  table.Table("caveman", [&](ConfigTable& keys) {
    ReadProxy(keys, path, paths.caveman);
    ReadPin(keys, "mcp_", path, paths.caveman_mcp);
    if (paths.caveman.expose_retrieval && paths.caveman_mcp.binary.empty()) {
      keys.Reject("expose_retrieval",
                  "needs mcp_binary, which `perch pin caveman-mcp BINARY` sets");
    }
  });
  table.Table("headroom", [&](ConfigTable& keys) {
    ReadProxy(keys, path, paths.headroom);
    if (keys.Choice("mode", {"cache", "token"}) == 1) paths.headroom_mode = "token";
  });
}

void ReadProjection(ConfigTable& table, const PathsConfig& paths, ProjectionConfig& projection) {
  projection.use_caveman = table.Choice("projector", {"native", "caveman"}) == 1;
  if (projection.use_caveman && paths.caveman_mcp.binary.empty()) {
    table.Reject("projector", "needs mcp_binary under [paths.caveman]");
  }
  table.Duration("timeout", projection.timeout);
  if (projection.timeout == absl::ZeroDuration()) table.Reject("timeout", "must be above zero");
}

void ReadHttp(ConfigTable& table, HttpConfig& http) {
  table.TextList("hosts", http.hosts);
  http.may_take_other_port = !table.Has("listen");
  ReadListenAddress(table, "127.0.0.1:7411", http.listen);
}

void ReadStyle(ConfigTable& table, const std::string& path, StyleConfig& style) {
  bool enabled = false;
  table.Flag("enabled", enabled);
  if (table.Has("enabled")) style.enabled = enabled;
  std::string name;
  table.Text("default", name);
  if (table.Has("default")) {
    const absl::StatusOr<v1::StyleLevel> level = ParseLevel(name);
    style.default_level = level.value_or(v1::STYLE_LEVEL_UNSPECIFIED);
    if (!level.ok()) table.Reject("default", absl::StrCat("is wrong: ", level.status().message()));
  }
  style.lean = table.Choice("variant", {"standard", "lean"}) == 1;
  table.Flag("auto_clarity", style.auto_clarity);
  table.Flag("shrink_tools", style.shrink_tools);
  table.Flag("sanitize_responses", style.sanitize_responses);
  table.TextList("search_tools", style.search_tools);
  const auto resolve = [&](const char* key, std::string& directory) {
    if (directory.empty()) table.Reject(key, "must not have an empty path");
    directory = ResolveProgram(directory + "/", path);
  };
  table.Text("checkout", style.checkout);
  if (table.Has("checkout")) resolve("checkout", style.checkout);
  table.TextList("trusted_projects", style.trusted_projects);
  for (std::string& project : style.trusted_projects) resolve("trusted_projects", project);
}

void ReadTenants(ConfigTable& table, Config& config) {
  for (const std::string& name : table.Keys()) {
    if (!IsTenantName(name)) table.Reject(name, kTenantNameRule);
    table.Table(name, [&](ConfigTable& tenant) {
      if (const auto usd = tenant.Amount("daily_usd")) {
        config.budget.daily_usd_by_tenant[name] = *usd;
      }
      uint64_t quota = 0;
      tenant.Size("quota", quota);
      if (tenant.Has("quota")) config.store.quota_by_tenant[name] = quota;
      ReadTenantPolicy(tenant, config.tenants[name]);
    });
  }
}

void ReadPrices(ConfigTable& table, PriceTable& prices) {
  for (const std::string& model : table.Keys()) {
    table.Table(model, [&](ConfigTable& keys) {
      Price& price = prices[absl::AsciiStrToLower(model)];
      price.input = keys.Amount("input").value_or(0);
      price.output = keys.Amount("output").value_or(0);
      price.cache_read = keys.Amount("cache_read").value_or(price.input);
      price.cache_write = keys.Amount("cache_write").value_or(price.input);
      for (const char* required : {"input", "output"}) {
        if (!keys.Has(required)) {
          keys.Reject(required, "is missing (a model name with a dot in it needs quotes)");
        }
      }
    });
  }
}

void ReadRoot(ConfigTable& root, const std::string& path, Config& config) {
  root.Table("agents", [&](ConfigTable& table) { ReadAgents(table, path, config); });
  root.Table("providers", [&](ConfigTable& table) {
    for (const char* provider : {"anthropic", "openai"}) {
      table.Table(provider, [&](ConfigTable& keys) { ReadProvider(keys, provider, config); });
    }
  });
  root.Table("paths", [&](ConfigTable& table) { ReadPaths(table, path, config.paths); });
  root.Table("knowledge", [&](ConfigTable& table) { ReadKnowledge(table, config.knowledge); });
  root.Table("queue", [&](ConfigTable& table) { ReadQueue(table, config.queue); });
  root.Table("limits", [&](ConfigTable& table) { ReadLimits(table, config.limits); });
  root.Table("budget", [&](ConfigTable& table) {
    config.budget.daily_usd = table.Amount("daily_usd");
    config.budget.reserve_usd = table.Amount("reserve_usd").value_or(config.budget.reserve_usd);
    if (ToMicros(config.budget.reserve_usd) == 0) {
      table.Reject("reserve_usd", "must be above zero, or unknown usage would be free");
    }
  });
  root.Table("tenants", [&](ConfigTable& table) { ReadTenants(table, config); });
  root.Table("store", [&](ConfigTable& table) { ReadStore(table, config.store); });
  root.Table("projection",
             [&](ConfigTable& table) { ReadProjection(table, config.paths, config.projection); });
  root.Table("style", [&](ConfigTable& table) { ReadStyle(table, path, config.style); });
  root.Table("http", [&](ConfigTable& table) { ReadHttp(table, config.http); });
  root.Table("api", [&](ConfigTable& table) {
    ReadApi(table, config.tcp, config.call_limits);
    for (std::string* file : {&config.tcp.certificate, &config.tcp.key}) {
      if (file->empty()) continue;
      *file = ResolveProgram(absl::StrContains(*file, '/') ? *file : "./" + *file, path);
    }
  });
  root.Table("cluster", [&](ConfigTable& table) {
    ReadCluster(table, path, config.cluster, config.placement);
  });
  root.Table("archive",
             [&](ConfigTable& table) { ReadArchive(table, path, config.cluster, config.archive); });
  root.Table("log", [&](ConfigTable& table) {
    config.logs_json = table.Choice("format", {"text", "json"}) == 1;
  });
  root.Table("prices", [&](ConfigTable& table) { ReadPrices(table, config.prices); });
  root.Table("chats",
             [&](ConfigTable& table) { table.Duration("idle_timeout", config.chat_idle_timeout); });
  root.Table("environment",
             [&](ConfigTable& table) { table.TextList("pass", config.pass_variables); });
}

}  // namespace

std::optional<double> BudgetConfig::DailyUsd(const std::string& tenant) const {
  const auto own = daily_usd_by_tenant.find(tenant);
  return own == daily_usd_by_tenant.end() ? daily_usd : own->second;
}

uint64_t StoreConfig::QuotaOf(const std::string& tenant) const {
  const auto own = quota_by_tenant.find(tenant);
  return own == quota_by_tenant.end() ? quota : own->second;
}

Config::Config() {
  for (const std::string& name : AgentNames()) agents[*FindAgent(name)].binary = name;
  paths.caveman.program.sha256 = kCavemanProxySha256;
  paths.caveman_mcp.sha256 = kCavemanMcpSha256;
}

const TenantConfig& Config::Tenant(const std::string& name) const {
  static const TenantConfig kDefaults;
  const auto own = tenants.find(name);
  return own == tenants.end() ? kDefaults : own->second;
}

std::vector<std::string> KeepStartSettings(const Config& running, Config& next) {
  std::vector<std::string> kept;
  const auto keep = [&kept](const char* name, const auto& old_value, auto& new_value) {
    if (old_value != new_value) kept.emplace_back(name);
    new_value = old_value;
  };
  keep("api.listen", running.tcp.listen, next.tcp.listen);
  keep("archive", running.archive, next.archive);
  keep("cluster", running.cluster, next.cluster);
  keep("http", running.http, next.http);
  keep("limits.cgroup", running.limits.cgroup, next.limits.cgroup);
  keep("projection", running.projection, next.projection);
  return kept;
}

absl::StatusOr<Config> ParseConfig(absl::string_view text, const std::string& path) {
  Config config;
  config.text = std::string(text);
  PERCH_RETURN_IF_ERROR(
      ConfigTable::Read(text, path, [&](ConfigTable& root) { ReadRoot(root, path, config); }));
  return config;
}

absl::StatusOr<std::string> ReadConfigText(const std::string& path) {
  if (!PathExists(path)) return "";
  return ReadFile(path, kMaxConfigBytes);
}

absl::StatusOr<Config> LoadConfig(const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(const std::string text, ReadConfigText(path));
  return ParseConfig(text, path);
}

}  // namespace perch
