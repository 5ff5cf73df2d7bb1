#include "supervisor/sessions/session_repository.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/sha256.h"
#include "base/text.h"
#include "policy/environment.h"
#include "policy/git_url.h"
#include "supervisor/access/start_policy.h"
#include "supervisor/sessions/session_user.h"
#include "supervisor/telemetry/log.h"
#include "supervisor/workspace/cache_directory.h"
#include "supervisor/workspace/fetched_repository.h"

namespace perch {
namespace {

std::string RepositoriesOf(const Home& home, const std::optional<UnixUser>& user) {
  return user ? JoinPath(user->home, ".perch/repositories") : home.repositories();
}

// The users that have any copies. Nothing stands for the daemon's own.
std::vector<std::optional<UnixUser>> OwnersOfRepositories(const Services& services) {
  std::vector<std::optional<UnixUser>> owners = {std::nullopt};
  const Config& config = services.config();
  for (const auto& [tenant, settings] : config.tenants) {
    const auto user = UserOfTenant(config, services.home, tenant);
    if (user.ok() && user->has_value()) owners.push_back(*user);
  }
  std::erase_if(owners, [&services](const std::optional<UnixUser>& owner) {
    const absl::StatusOr<ActingAs> acting = ActingAs::Begin(owner);
    return !acting.ok() || !PathExists(RepositoriesOf(services.home, owner));
  });
  return owners;
}

absl::StatusOr<int> RemoveRepositoriesOf(const Home& home, const std::optional<UnixUser>& owner,
                                         absl::Time cutoff, const std::set<std::string>& needed) {
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActingAs::Begin(owner));
  return RemoveUnusedCaches(RepositoriesOf(home, owner), cutoff, needed);
}

}  // namespace

absl::Status DraftRepository(const Home& home, const std::string& tenant,
                             store::v1::SessionRecord& record) {
  const v1::Workspace& workspace = record.session().spec().workspace();
  store::v1::WorktreeRecord& worktree = *record.mutable_worktree();
  if (record.has_user()) *worktree.mutable_owner() = record.user();
  worktree.set_git_url(workspace.git_url());
  const std::string name = Sha256Hex(absl::StrCat(tenant, "\n", workspace.git_url())).substr(0, 32);
  worktree.set_repository(JoinPath(RepositoriesOf(home, UserIn(record.user())), name));
  if (!IsValidUtf8(worktree.repository())) {
    return absl::FailedPreconditionError("a git URL needs a daemon whose home's path is UTF-8");
  }
  PERCH_ASSIGN_OR_RETURN(*worktree.mutable_subdirectory(),
                         CleanSubdirectory(workspace.subdirectory()));
  return absl::OkStatus();
}

bool LacksBaseCommit(const store::v1::SessionRecord& record) {
  return !record.worktree().git_url().empty() && record.worktree().base_commit().empty() &&
         record.sets_style() == v1::STYLE_LEVEL_UNSPECIFIED;
}

absl::StatusOr<std::string> FetchBaseCommit(const Services& services,
                                            const store::v1::SessionRecord& record,
                                            const v1::Environment& variables,
                                            std::stop_token stop) {
  const Config& config = services.config();
  const v1::Session& session = record.session();
  PERCH_RETURN_IF_ERROR(CheckUser(config, services.home, record));
  if (!session.caller().empty()) {
    PERCH_RETURN_IF_ERROR(CheckMayStart(config, session.tenant(), session.spec(), variables));
  }
  if (!session.spec().chat().empty()) {
    // This turn was queued before the first had ended.
    PERCH_ASSIGN_OR_RETURN(const auto chat,
                           services.journal.FindChat(session.tenant(), session.spec().chat()));
    if (chat && chat->chat().turns() > 0) return chat->worktree().base_commit();
  }
  absl::StatusOr<std::string> commit =
      FetchCommit(Git(BasicVariables(services.environment, config.pass_variables)),
                  record.worktree(), session.spec().workspace().revision(), config.store.retention,
                  Allowance(config.limits.fetch_timeout, std::move(stop)));
  if (commit.ok()) return commit;
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot fetch from ", OneLine(record.worktree().git_url(), 300), ": ",
      commit.status().message(),
      absl::IsDeadlineExceeded(commit.status()) ? ", which is limits.fetch_timeout" : ""));
}

absl::Status RemoveUnusedRepositories(const Services& services) {
  const absl::Duration retention = services.config().store.retention;
  if (retention == absl::ZeroDuration()) return absl::OkStatus();
  const std::vector<std::optional<UnixUser>> owners = OwnersOfRepositories(services);
  if (owners.empty()) return absl::OkStatus();
  // First, so that a session which the journal does not show yet uses its copy after the cutoff.
  const absl::Time cutoff = absl::Now() - retention;
  PERCH_ASSIGN_OR_RETURN(const auto unfinished, services.journal.LoadUnfinished());
  std::set<std::string> needed;
  for (const store::v1::SessionRecord& record : unfinished) {
    needed.insert(record.worktree().repository());
  }
  absl::Status status;
  for (const std::optional<UnixUser>& owner : owners) {
    const absl::StatusOr<int> count = RemoveRepositoriesOf(services.home, owner, cutoff, needed);
    status.Update(count.status());
    if (count.value_or(0) > 0) LogInfo("repositories removed", {{"count", absl::StrCat(*count)}});
  }
  return status;
}

}  // namespace perch
