#include "supervisor/workspace/git.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/unix_user.h"

namespace perch {
namespace {

// These override the user's configuration.
constexpr std::pair<const char*, const char*> kSettings[] = {
    {"core.hooksPath", "/dev/null"},
    // Each of these could hide an edit.
    {"core.fsmonitor", "false"},
    {"core.ignoreStat", "false"},
    {"core.trustCtime", "true"},
    {"core.checkStat", "default"},
    {"sparse.expectFilesOutsideOfPatterns", "false"},
    // A new worktree gets a reflog, which every git then appends to, whatever its own setting.
    {"core.logAllRefUpdates", "true"},
};

}  // namespace

Git::Git(Environment environment) : environment_(std::move(environment)) {
  environment_["GIT_TERMINAL_PROMPT"] = "0";
  int count = 0;
  for (const auto& [key, value] : kSettings) {
    environment_[absl::StrCat("GIT_CONFIG_KEY_", count)] = key;
    environment_[absl::StrCat("GIT_CONFIG_VALUE_", count)] = value;
    ++count;
  }
  environment_["GIT_CONFIG_COUNT"] = absl::StrCat(count);
}

Git Git::BoundTo(const std::string& git_directory) const {
  Git bound = *this;
  bound.environment_["GIT_DIR"] = git_directory;
  return bound;
}

absl::StatusOr<Program> Git::Prepare(const std::string& directory,
                                     std::vector<std::string> argv) const {
  absl::StatusOr<std::string> path = FindProgram(argv[0], ValueOf(environment_, "PATH"), "/");
  if (!path.ok()) return absl::FailedPreconditionError(path.status().message());
  argv[0] = *std::move(path);
  const UnixUser* user = ActingAs::Current();
  return Program{std::move(argv),
                 user != nullptr ? EnvironmentOf(*user, environment_) : environment_, directory};
}

absl::StatusOr<std::string> Git::Run(const std::string& directory,
                                     std::vector<std::string> arguments, int output_fd) const {
  arguments.insert(arguments.begin(), "git");
  PERCH_ASSIGN_OR_RETURN(const Program program, Prepare(directory, std::move(arguments)));
  return RunTool(program, {.output_fd = output_fd});
}

absl::StatusOr<std::string> Git::Line(const std::string& directory,
                                      std::vector<std::string> arguments) const {
  PERCH_ASSIGN_OR_RETURN(std::string line, Run(directory, std::move(arguments)));
  if (line.ends_with('\n')) line.pop_back();
  return line;
}

absl::StatusOr<std::string> RunTool(const Program& program, RunOptions options) {
  options.timeout = absl::Minutes(10);
  PERCH_ASSIGN_OR_RETURN(Finished finished, RunProgram(program, options));
  if (finished.exit_code == 0) return std::move(finished.output);
  return absl::FailedPreconditionError(
      finished.errors.empty() ? absl::StrCat(program.argv[0], " exited with ", finished.exit_code)
                              : OneLine(Utf8Tail(finished.errors, 400), 400));
}

}  // namespace perch
