#include "supervisor/sessions/services.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "artifacts/caveman/caveman_compressor.h"
#include "artifacts/caveman/helper_process.h"
#include "base/process.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/units.h"
#include "executors/keeper/cgroup.h"
#include "policy/config_edit.h"
#include "policy/environment.h"
#include "supervisor/sessions/cluster_link.h"
#include "supervisor/sessions/node_output.h"

namespace perch {
namespace {

// New work stops here, so that what is left serves the sessions that have already started.
constexpr uint64_t kMinFreeBytes = 2 << 20;

}  // namespace

Services::Services(const Home& home, Config config, std::unique_ptr<Database> database)
    : settings_(&all_settings_.emplace_back(Settings{std::move(config)})),
      home(home),
      database(std::move(database)),
      worktrees(home.worktrees(), Git(BasicVariables(environment))) {}

absl::StatusOr<std::unique_ptr<Services>> Services::Open(const Home& home, Config config) {
  PERCH_ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Journal::OpenDatabase(home));
  for (const std::string& directory : {home.sessions(), home.artifacts(), home.worktrees()}) {
    PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(directory));
  }
  PERCH_RETURN_IF_ERROR(InstallNodePreload(home));
  std::unique_ptr<Services> services(new Services(home, std::move(config), std::move(database)));
  PERCH_RETURN_IF_ERROR(services->tokens.Load());
  PERCH_RETURN_IF_ERROR(services->identity.Renew(services->config().tcp));
  PERCH_RETURN_IF_ERROR(services->FindContainment());
  PERCH_RETURN_IF_ERROR(RemoveAbandonedHelpers(home.scratch()));
  if (const ProjectionConfig& projection = services->config().projection; projection.use_caveman) {
    PERCH_RETURN_IF_ERROR(MakeDirectory(home.scratch()));
    const auto pin = [&own = *services] { return own.CurrentPaths().caveman_mcp; };
    services->compressor = MakeCavemanCompressor({pin, projection.timeout, home.scratch()});
  }
  PERCH_ASSIGN_OR_RETURN(const std::string own_path, OwnProgramPath());
  PERCH_ASSIGN_OR_RETURN(services->keeper_program,
                         FindProgram(JoinPath(ParentOf(own_path), "perch-keeper"), "", "/"));
  return services;
}

absl::Status Services::FindContainment() {
  const std::string& setting = config().limits.cgroup;
  if (setting == "off") return absl::OkStatus();
  const std::string parent = setting == "auto" ? OwnCgroup() : setting;
  const absl::StatusOr<bool> has_limits =
      PrepareCgroupParent(parent, "perch-probe-" + Sha256Hex(home.directory).substr(0, 16));
  if (!has_limits.ok()) {
    return setting == "auto" ? absl::OkStatus() : WithContext("limits.cgroup", has_limits.status());
  }
  cgroup_parent = parent;
  containment = *has_limits ? v1::CONTAINMENT_CGROUP_WITH_LIMITS : v1::CONTAINMENT_CGROUP;
  return absl::OkStatus();
}

void Services::Stop() {
  loop.Stop();
  reads.Stop();
  launches.Stop();
  results.Stop();
  projections.Stop();
  searches.Stop();
}

absl::StatusOr<std::vector<std::string>> Services::ReloadConfig() {
  const std::lock_guard lock(reload_mutex_);
  // A file that is being replaced must not count as one that sets nothing.
  if (!config().text.empty() && !PathExists(home.config_file)) {
    return absl::FailedPreconditionError(absl::StrCat(home.config_file, " is missing"));
  }
  absl::StatusOr<Config> next = LoadConfig(home.config_file);
  if (!next.ok()) return absl::FailedPreconditionError(next.status().message());
  std::vector<std::string> needs_restart = KeepStartSettings(config(), *next);
  refusal_ = identity.Renew(next->tcp);
  refused_text_ = next->text;
  PERCH_RETURN_IF_ERROR(refusal_);
  settings_ = &all_settings_.emplace_back(Settings{*std::move(next), needs_restart});
  return needs_restart;
}

void Services::ChangeShared(SharedChange change, ChangeDone done) {
  if (cluster != nullptr) return cluster->Change(std::move(change), std::move(done));
  loop.Post([this, change = std::move(change), done = std::move(done)] {
    const absl::Status status =
        change([this](const Batch& batch) { return database->Write(batch, Durability::kSynced); });
    status.ok() ? done(Unaware()) : done(status);
  });
}

PathsConfig Services::CurrentPaths() const {
  PathsConfig paths = config().paths;
  if (const absl::StatusOr<Config> next = LoadConfig(home.config_file); next.ok()) {
    paths.caveman.program = next->paths.caveman.program;
    paths.caveman_mcp = next->paths.caveman_mcp;
    paths.headroom.program = next->paths.headroom.program;
  }
  return paths;
}

std::vector<std::string> Services::Warnings() const {
  std::vector<std::string> warnings = WarningsOnConfigFile();
  if (const std::vector<std::string>& waiting = settings_.load()->needs_restart; !waiting.empty()) {
    warnings.push_back(absl::StrCat("the change to ", absl::StrJoin(waiting, ", "),
                                    " waits for a restart of the daemon"));
  }
  if (!style_texts().status().ok()) {
    warnings.push_back(ToValidUtf8(
        absl::StrCat("there are no styles or skills: ", style_texts().status().message())));
  }
  return warnings;
}

std::vector<std::string> Services::WarningsOnConfigFile() const {
  const absl::StatusOr<std::string> text = ReadConfigText(home.config_file);
  absl::Status next;
  if (const std::lock_guard lock(reload_mutex_); text.ok() && *text == refused_text_)
    next = refusal_;
  if (next.ok() && text.ok() && *text == config().text) return {};
  next.Update(LoadConfig(home.config_file).status());
  if (next.ok() && text.ok() && SameButForPins(*text, config().text)) return {};
  return {ToValidUtf8(
      next.ok() ? absl::StrCat(home.config_file,
                               " has changed since the daemon read it; `perch reload` applies it")
                : absl::StrCat("the daemon keeps its old config, and the next will not start: ",
                               next.message()))};
}

absl::Status Services::CheckQuota(const std::string& tenant, uint64_t more_bytes) const {
  const uint64_t quota = config().store.QuotaOf(tenant);
  if (quota == 0) return absl::OkStatus();
  PERCH_ASSIGN_OR_RETURN(const uint64_t used, artifacts.UsedBytes(tenant));
  if (used + more_bytes <= quota) return absl::OkStatus();
  PERCH_ASSIGN_OR_RETURN(const uint64_t stored, artifacts.StoredBytes(tenant));
  return absl::ResourceExhaustedError(absl::StrCat(
      "the quota of ", FormatSize(quota), " for tenant ", tenant, " has no room for this, with ",
      FormatSize(stored), " stored; `perch purge` frees space"));
}

absl::Status Services::CheckStore() const {
  PERCH_ASSIGN_OR_RETURN(const uint64_t free_bytes, FreeBytes(home.sessions()));
  if (free_bytes < kMinFreeBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the disk that holds ", home.directory, " is full (", FormatSize(free_bytes), " free)"));
  }
  return database->CheckWritable();
}

}  // namespace perch
