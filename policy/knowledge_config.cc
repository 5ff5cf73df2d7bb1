#include "policy/knowledge_config.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "policy/config_table.h"
#include "policy/tenant.h"

namespace perch {
namespace {

constexpr size_t kMaxNameBytes = 24;
constexpr uint64_t kMaxResultBytes = 64 << 20;
constexpr char kNameRule[] =
    "must have 1 to 24 letters, digits, hyphens and single underscores between them, since it goes "
    "into the names of tools";

bool IsName(absl::string_view name) {
  return !name.empty() && name.size() <= kMaxNameBytes &&
         !absl::StrContains(absl::StrCat(name, "_"), "__") && std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_';
         });
}

void ReadReads(ConfigTable& table, std::vector<std::string>& reads) {
  table.TextList("reads", reads);
  const std::optional<size_t> preset = table.Choice("preset", {"server-memory", "context7"});
  if (preset == 0) reads.insert(reads.end(), {"open_nodes", "read_graph", "search_nodes"});
  if (preset == 1)
    reads.insert(reads.end(), {"get-library-docs", "query-docs", "resolve-library-id"});
}

void ReadPlace(ConfigTable& table, SourceConfig& source) {
  table.Text("url", source.url);
  table.TextList("command", source.command);
  table.Table("env", [&source](ConfigTable& variables) {
    for (const std::string& name : variables.Keys()) variables.Text(name, source.environment[name]);
  });
  table.Duration("idle_timeout", source.idle_timeout);
  const absl::string_view url = source.url;
  if (url.empty() == source.command.empty()) {
    table.Reject("url", "or else command must be set, and not both");
  } else if (url.empty()) {
    return;
  } else if (!absl::StartsWithIgnoreCase(url, "http://") &&
             !absl::StartsWithIgnoreCase(url, "https://")) {
    table.Reject("url", "must start with http:// or https://");
  } else if (!std::ranges::all_of(url, absl::ascii_isgraph) ||
             url.substr(0, url.find('/', 8)).find_first_of("@#") != url.npos) {
    table.Reject("url", "must have neither blanks nor a password: use token_env");
  } else if (table.Has("env") || table.Has("idle_timeout")) {
    table.Reject(table.Has("env") ? "env" : "idle_timeout", "is only for a command");
  }
}

void ReadOwners(ConfigTable& table, SourceConfig& source) {
  std::vector<std::string> tenants = {kDefaultTenant};
  table.TextList("tenants", tenants);
  if (tenants.empty() || !std::ranges::all_of(tenants, IsTenantName)) {
    table.Reject("tenants", absl::StrCat("must name a tenant or more, and each ", kTenantNameRule));
  }
  source.tenants = {tenants.begin(), tenants.end()};
}

void ReadSource(ConfigTable& table, const std::string& name, SourceConfig& source) {
  v1::KnowledgeSource& about = source.about;
  about.set_name(name);
  const std::optional<size_t> kind = table.Choice("kind", {"memory", "context"});
  about.set_kind(kind == 0 ? v1::CONTENT_KIND_MEMORY : v1::CONTENT_KIND_CONTEXT);
  table.Text("purpose", *about.mutable_purpose());
  table.Text("group", *about.mutable_group());
  bool required = true;
  table.Flag("required", required);
  about.set_required(required);
  table.Text("token_env", source.token_variable);
  table.Count("priority", 0, source.priority);
  table.Duration("timeout", source.timeout);
  table.Size("max_result", source.max_result);
  ReadReads(table, source.reads);
  ReadPlace(table, source);
  ReadOwners(table, source);

  if (!table.Has("kind")) table.Reject("kind", R"(must be set to "memory" or "context")");
  if (about.purpose().empty()) table.Reject("purpose", "must be set, such as to a team's name");
  if (table.Has("group") && !IsName(about.group())) table.Reject("group", kNameRule);
  if (table.Has("priority") && !table.Has("group")) table.Reject("priority", "is only for a group");
  if (source.timeout == absl::ZeroDuration()) table.Reject("timeout", "must be above zero");
  if (source.max_result == 0 || source.max_result > kMaxResultBytes) {
    table.Reject("max_result", "must be from 1 byte to 64 MiB");
  }
}

}  // namespace

void ReadKnowledge(ConfigTable& table, KnowledgeConfig& sources) {
  for (const std::string& name : table.Keys()) {
    if (!IsName(name)) table.Reject(name, kNameRule);
    table.Table(name, [&](ConfigTable& keys) { ReadSource(keys, name, sources[name]); });
  }
  for (const auto& [name, source] : sources) {
    const v1::KnowledgeSource& about = source.about;
    if (sources.contains(about.group())) table.Reject(name, "has a group with a source's name");
    for (const auto& [other_name, other] : sources) {
      const bool in_one_group = !about.group().empty() && about.group() == other.about.group();
      const bool is_one_store =
          source.url == other.url && source.command == other.command &&
          source.environment == other.environment &&
          (source.url.empty() || source.token_variable == other.token_variable);
      const bool has_its_purpose = about.purpose() == other.about.purpose();
      if ((in_one_group || is_one_store) && !(has_its_purpose && source.tenants == other.tenants)) {
        table.Reject(name,
                     absl::StrCat(in_one_group ? "is in a group with " : "is the same server as ",
                                  other_name, ", which has ",
                                  has_its_purpose ? "other tenants" : "another purpose"));
      }
    }
  }
}

bool IsPrimary(const SourceConfig& source, const KnowledgeConfig& sources) {
  const std::string& group = source.about.group();
  return group.empty() || std::ranges::none_of(sources, [&](const auto& entry) {
           const SourceConfig& other = entry.second;
           return &other != &source && other.about.group() == group &&
                  other.priority <= source.priority;
         });
}

}  // namespace perch
