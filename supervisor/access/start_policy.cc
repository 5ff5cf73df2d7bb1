#include "supervisor/access/start_policy.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "policy/git_url.h"
#include "supervisor/workspace/checkout.h"

namespace perch {
namespace {

absl::Status NotListed(absl::string_view what, const std::string& tenant, absl::string_view key) {
  return absl::PermissionDeniedError(
      absl::StrCat(what, " is not in tenants.", tenant, ".", key, " of the daemon's config"));
}

bool AllowsVariable(const TenantConfig& policy, absl::string_view name) {
  return std::ranges::any_of(policy.environment, [name](absl::string_view pattern) {
    return absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(name, pattern) : name == pattern;
  });
}

bool ExceedsConfigured(const v1::SessionSpec& spec, const LimitsConfig& config) {
  const auto exceeds = [](auto asked, decltype(asked) configured) {
    return configured != decltype(asked)() && asked > configured;
  };
  const v1::Limits& asked = spec.limits();
  return exceeds(FromProto(asked.timeout()),
                 spec.has_agent() ? config.agent_timeout : config.command_timeout) ||
         (spec.has_agent() && exceeds(FromProto(asked.stall_timeout()), config.stall_timeout)) ||
         exceeds(asked.memory_bytes(), config.memory) ||
         exceeds(asked.processes(), config.processes) ||
         exceeds(asked.output_bytes(), config.output) ||
         exceeds(asked.spend_usd(), config.spend_usd);
}

absl::Status CheckRights(const Config& config, const std::string& tenant,
                         const v1::SessionSpec& spec) {
  const struct {
    v1::Right right;
    bool is_needed;
    absl::string_view for_what;
  } needs[] = {
      {v1::RIGHT_COMMAND, spec.has_command(), "a plain command"},
      {v1::RIGHT_VERIFY, !spec.verify().empty(), "a check"},
      {v1::RIGHT_EXTRA_ARGS, !spec.agent().extra_args().empty(), "an extra argument"},
      {v1::RIGHT_PRIORITY, spec.priority() > 0, "a priority above zero"},
      {v1::RIGHT_LIMITS, ExceedsConfigured(spec, config.limits),
       "a limit above the configured one"},
  };
  for (const auto& [right, is_needed, for_what] : needs) {
    if (!is_needed || std::ranges::count(config.Tenant(tenant).rights, right) > 0) continue;
    const std::string name = absl::AsciiStrToLower(absl::StripPrefix(Right_Name(right), "RIGHT_"));
    return NotListed(absl::StrCat(for_what, " needs the right \"", name, "\", which"), tenant,
                     "rights");
  }
  return absl::OkStatus();
}

absl::Status CheckVariables(const TenantConfig& policy, const std::string& tenant,
                            const v1::Environment& environment) {
  // It would shed the operator's forward proxy and the agents' settings.
  if ((environment.complete() || environment.has_umask()) &&
      std::ranges::count(policy.environment, "*") == 0) {
    return NotListed("a complete environment or a umask needs \"*\", which", tenant, "environment");
  }
  std::vector<absl::string_view> names;
  for (const auto& [name, value] : environment.variables()) names.emplace_back(name);
  for (const absl::string_view entry : environment.binary_variables()) {
    names.push_back(entry.substr(0, entry.find('=')));
  }
  std::ranges::sort(names);
  for (const absl::string_view name : names) {
    if (AllowsVariable(policy, name)) continue;
    return NotListed("the variable " + OneLine(name, 80), tenant, "environment");
  }
  return absl::OkStatus();
}

absl::Status CheckMayFetch(const TenantConfig& policy, const std::string& tenant,
                           const std::string& url) {
  const auto matches = [&url](const std::string& pattern) { return GitUrlMatches(pattern, url); };
  if (std::ranges::any_of(policy.repositories, matches)) return absl::OkStatus();
  return NotListed(OneLine(url, 300), tenant, "repositories");
}

}  // namespace

v1::StartPolicy PolicyOf(const Config& config, const std::string& tenant) {
  const TenantConfig& own = config.Tenant(tenant);
  v1::StartPolicy policy;
  policy.mutable_agents()->Assign(own.agents.begin(), own.agents.end());
  policy.mutable_directories()->Assign(own.directories.begin(), own.directories.end());
  policy.mutable_repositories()->Assign(own.repositories.begin(), own.repositories.end());
  policy.mutable_environment()->Assign(own.environment.begin(), own.environment.end());
  policy.mutable_rights()->Assign(own.rights.begin(), own.rights.end());
  policy.set_max_unfinished(own.max_unfinished);
  return policy;
}

absl::Status CheckMayStart(const Config& config, const std::string& tenant,
                           const v1::SessionSpec& spec, const v1::Environment& environment) {
  const TenantConfig& policy = config.Tenant(tenant);
  if (spec.has_agent() && std::ranges::count(policy.agents, spec.agent().name()) == 0) {
    return NotListed("the agent " + OneLine(spec.agent().name(), 80), tenant, "agents");
  }
  PERCH_RETURN_IF_ERROR(CheckRights(config, tenant, spec));
  PERCH_RETURN_IF_ERROR(CheckVariables(policy, tenant, environment));
  const v1::Workspace& workspace = spec.workspace();
  if (workspace.has_git_url()) return CheckMayFetch(policy, tenant, workspace.git_url());
  return CheckMayWorkIn(
      config, tenant,
      workspace.has_worktree_of() ? workspace.worktree_of() : workspace.directory());
}

absl::Status CheckMayBranchFrom(const Config& config, const std::string& tenant,
                                const Worktrees& worktrees, const Worktrees::Record& worktree) {
  if (!worktree.git_url().empty()) {
    return CheckMayFetch(config.Tenant(tenant), tenant, worktree.git_url());
  }
  PERCH_RETURN_IF_ERROR(
      WithContext("the repository", CheckMayWorkIn(config, tenant, worktree.repository())));
  PERCH_ASSIGN_OR_RETURN(const std::string history, worktrees.HistoryOf(worktree));
  return WithContext("the repository", CheckMayWorkIn(config, tenant, history));
}

absl::Status CheckMayWorkIn(const Config& config, const std::string& tenant,
                            const std::string& path) {
  std::error_code error;
  const std::string resolved = std::filesystem::weakly_canonical(path, error);
  for (const std::string& directory : config.Tenant(tenant).directories) {
    const absl::StatusOr<std::string> root = RealPath(directory);
    if (!error && root.ok() && PathWithin(*root, resolved)) return absl::OkStatus();
  }
  return NotListed(absl::StrCat(OneLine(path, 300), ", with its links resolved,"), tenant,
                   "directories");
}

}  // namespace perch
