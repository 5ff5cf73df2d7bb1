#include "supervisor/sessions/session_user.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "base/text.h"

namespace perch {
namespace {

template <typename... Parts>
absl::Status Unfit(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

bool MayAccess(const std::string& path, int mode) {
  return faccessat(AT_FDCWD, path.c_str(), mode, AT_EACCESS) == 0;
}

// The first of `path` and the directories above it that the acting user can change, or nothing.
std::string FindWritable(std::string path, uid_t uid) {
  for (bool is_above = false; path != "/"; path = ParentOf(path), is_above = true) {
    struct stat info{};
    if (stat(path.c_str(), &info) != 0) continue;
    // In a directory such as /tmp it cannot replace what is another's.
    const bool is_sticky = is_above && (info.st_mode & S_ISVTX) != 0;
    if (info.st_uid == uid || (!is_sticky && MayAccess(path, W_OK))) return path;
  }
  return "";
}

absl::Status CheckFiles(const UnixUser& user, const Home& home) {
  PERCH_ASSIGN_OR_RETURN(const std::string program, OwnProgramPath());
  std::vector<std::string> guarded = {program};
  for (const char* name : {"perch-keeper", "perch-gateway", "perch-source-keeper"}) {
    guarded.push_back(JoinPath(ParentOf(program), name));
  }
  for (const std::string& path : {home.directory, home.config_file}) {
    guarded.insert(guarded.end(), {path, RealPath(path).value_or(path)});
  }
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActingAs::Begin(user));
  struct stat info{};
  if (!user.home.starts_with('/') || !IsValidUtf8(user.home) ||
      stat(user.home.c_str(), &info) != 0 || !S_ISDIR(info.st_mode) || info.st_uid != user.uid) {
    return Unfit("its home, ", user.home, ", must be a directory that it owns");
  }
  if (MayAccess(home.directory, X_OK)) {
    return Unfit("it can enter ", home.directory, ", which must have the mode 700");
  }
  for (const std::string& path : guarded) {
    const std::string writable = FindWritable(path, user.uid);
    if (!writable.empty()) return Unfit("it can change ", writable, ", which perch depends on");
  }
  return absl::OkStatus();
}

absl::StatusOr<UnixUser> FindFitUser(const Config& config, const Home& home,
                                     const std::string& tenant, const std::string& name) {
  PERCH_ASSIGN_OR_RETURN(UnixUser user, FindUnixUser(name));
  if (user.uid == 0) return Unfit("it is root");
  if (user.uid == geteuid()) return Unfit("it is the daemon's own user");
  for (const auto& [other, settings] : config.tenants) {
    if (other == tenant || settings.user.empty()) continue;
    const absl::StatusOr<UnixUser> others = FindUnixUser(settings.user);
    if (others.ok() && others->uid == user.uid) return Unfit("another tenant has the same uid");
  }
  PERCH_RETURN_IF_ERROR(CheckFiles(user, home));
  return user;
}

}  // namespace

absl::StatusOr<std::optional<UnixUser>> UserOfTenant(const Config& config, const Home& home,
                                                     const std::string& tenant) {
  const auto settings = config.tenants.find(tenant);
  if (settings == config.tenants.end() || settings->second.user.empty()) return std::nullopt;
  const std::string& name = settings->second.user;
  absl::StatusOr<UnixUser> user = FindFitUser(config, home, tenant, name);
  if (user.ok()) return *std::move(user);
  return Unfit("tenants.", tenant, ".user, \"", OneLine(name, 80),
               "\", cannot be used: ", OneLine(user.status().message(), 600));
}

void DraftUser(const Config& config, const Home& home, const std::string& tenant,
               store::v1::SessionRecord& record) {
  const absl::StatusOr<std::optional<UnixUser>> user = UserOfTenant(config, home, tenant);
  if (!user.ok()) return record.set_user_fault(std::string(user.status().message()));
  if (const std::optional<UnixUser>& found = *user) *record.mutable_user() = MessageOf(*found);
}

absl::Status CheckUser(const Config& config, const Home& home,
                       const store::v1::SessionRecord& record) {
  if (!record.user_fault().empty()) return Unfit(record.user_fault());
  PERCH_ASSIGN_OR_RETURN(const std::optional<UnixUser> user,
                         UserOfTenant(config, home, record.session().tenant()));
  if (user == UserIn(record.user())) return absl::OkStatus();
  return Unfit("its tenant's user has changed since it was submitted: send the request again");
}

std::string ScratchOf(const Home& home, const store::v1::SessionRecord& record) {
  return JoinPath(
      record.has_user() ? JoinPath(record.user().home(), ".perch/sessions") : home.sessions(),
      record.session().id());
}

}  // namespace perch
