#include "policy/home.h"

#include "absl/strings/match.h"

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

}  // namespace

absl::StatusOr<Home> Home::Find(const Environment& environment) {
  Home home{.directory = ValueOf(environment, "PERCH_HOME")};
  if (home.directory.empty()) {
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
  home.config_file = JoinPath(home.directory, "config.toml");
  return home;
}

}  // namespace perch
