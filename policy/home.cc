#include "policy/home.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/process.h"

namespace perch {
namespace {

absl::StatusOr<std::string> XdgDirectory(const Environment& environment, const std::string& name,
                                         absl::string_view under_home) {
  // The XDG specification says to ignore a relative path.
  const std::string base = ValueOf(environment, name);
  if (absl::StartsWith(base, "/")) return JoinPath(base, "perch");
  const std::string home = ValueOf(environment, "HOME");
  if (!absl::StartsWith(home, "/")) {
    return absl::FailedPreconditionError("set PERCH_HOME, or HOME to an absolute path");
  }
  return JoinPath(JoinPath(home, under_home), "perch");
}

// Only the package's own perch has one, so a checkout's programs and tests never reach the service.
std::optional<Home> ServiceHome() {
  const std::string folder = ParentOf(OwnProgramPath().value_or("/"));
  absl::string_view root = folder;
  if (!absl::ConsumeSuffix(&root, "/usr/bin")) return std::nullopt;
  const std::string users_home = absl::StrCat(root, "/var/lib/perch");
  struct stat info{};
  if (stat(users_home.c_str(), &info) != 0) return std::nullopt;
  return Home{
      .directory = JoinPath(users_home, "state"),
      .config_file = absl::StrCat(root, "/etc/perch/config.toml"),
      .is_service = true,
      .visitor_cache = info.st_uid == geteuid() ? "" : absl::StrCat(root, "/var/cache/perch"),
  };
}

// One spelling for each directory, which need not exist.
std::string Canonical(const std::string& directory) {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::weakly_canonical(directory, error);
  return error ? directory : (path / "").string();
}

}  // namespace

absl::StatusOr<Home> Home::Find(const Environment& environment) {
  Home home{.directory = ValueOf(environment, "PERCH_HOME")};
  const std::optional<Home> service = ServiceHome();
  if (home.directory.empty()) {
    if (service && (service->visitor_cache.empty() || geteuid() == 0)) return *service;
    PERCH_ASSIGN_OR_RETURN(home.directory,
                           XdgDirectory(environment, "XDG_STATE_HOME", ".local/state"));
    PERCH_ASSIGN_OR_RETURN(const std::string config,
                           XdgDirectory(environment, "XDG_CONFIG_HOME", ".config"));
    home.config_file = JoinPath(config, "config.toml");
    return home;
  }
  if (!absl::StartsWith(home.directory, "/")) {
    PERCH_ASSIGN_OR_RETURN(const std::string current, RealPath("."));
    home.directory = JoinPath(current, home.directory);
  }
  if (service && Canonical(home.directory) == Canonical(service->directory)) return *service;
  home.config_file = JoinPath(home.directory, "config.toml");
  return home;
}

absl::Status Home::CheckOwnedFor(absl::string_view command) const {
  if (visitor_cache.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(directory, " is the perch service's; run `sudo -u perch perch ", command,
                   "`, or set PERCH_HOME to another directory"));
}

}  // namespace perch
