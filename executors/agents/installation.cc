#include "executors/agents/installation.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/process.h"
#include "base/unix_user.h"
#include "policy/environment.h"

namespace perch {
namespace {

// OpenCode needs a second for either command on an idle machine.
constexpr absl::Duration kVersionTimeout = absl::Seconds(10);
constexpr absl::Duration kDatabaseTimeout = absl::Seconds(30);
constexpr size_t kMaxVersionBytes = 64;

// The agent, who runs it, and its program's real path, inode, size and time of modification.
using BuildKey = std::tuple<Agent, uid_t, std::string, ino_t, off_t, time_t, int64_t>;

struct Build {
  // Held while the program runs, so that other callers wait for the answer.
  std::mutex mutex;
  bool probed = false;
  std::string version;
  bool is_real_opencode = false;
  // Databases that the program did not create when asked. It is not asked again.
  std::set<std::string> absent_databases;
};

std::optional<BuildKey> KeyOf(Agent agent, const std::string& program) {
  const absl::StatusOr<std::string> path = RealPath(program);
  struct stat file = {};
  if (!path.ok() || stat(path->c_str(), &file) != 0) return std::nullopt;
  const UnixUser* user = ActingAs::Current();
  return BuildKey{agent,
                  user != nullptr ? user->uid : geteuid(),
                  *path,
                  file.st_ino,
                  file.st_size,
                  file.st_mtim.tv_sec,
                  file.st_mtim.tv_nsec};
}

// The first word like "2.1.358" or "v1.2.0-beta.1".
std::string VersionIn(absl::string_view output) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains(".-+", c); };
  for (absl::string_view word : absl::StrSplit(output, absl::ByAnyChar(" \t\r\n"))) {
    absl::ConsumePrefix(&word, "v");
    if (absl::StrContains(word, '.') && absl::ascii_isdigit(word.front()) &&
        word.size() <= kMaxVersionBytes && std::all_of(word.begin(), word.end(), allowed)) {
      return std::string(word);
    }
  }
  return "";
}

std::string AskVersion(const std::string& program, const Environment& environment) {
  const absl::StatusOr<Finished> run = RunProgram(
      {.argv = {program, "--version"}, .environment = environment}, {.timeout = kVersionTimeout});
  return run.ok() && run->exit_code == 0 ? VersionIn(run->output) : "";
}

// A stand-in can print OpenCode's bare version number, and might take any other command for a
// task. The real one also makes its cache directory on every start, so it is given an empty place.
void ProbeOpenCode(const std::string& program, Environment environment, Build& build) {
  const std::string temporary = ValueOf(environment, "TMPDIR");
  std::string cache =
      JoinPath(absl::StartsWith(temporary, "/") ? temporary : "/tmp", "perch-probe-XXXXXX");
  if (mkdtemp(cache.data()) == nullptr) {
    build.version = AskVersion(program, environment);
    return;
  }
  environment["XDG_CACHE_HOME"] = cache;
  build.version = AskVersion(program, environment);
  build.is_real_opencode = !build.version.empty() && PathExists(JoinPath(cache, "opencode"));
  RemoveTree(cache).IgnoreError();
}

// Empty if the database is no file, or its place is unknown.
std::string OpenCodeDatabase(const Environment& environment) {
  std::string name = ValueOf(environment, "OPENCODE_DB");
  if (absl::StartsWith(name, "/")) return name;
  std::string data = ValueOf(environment, "XDG_DATA_HOME");
  if (data.empty() && !ValueOf(environment, "HOME").empty()) {
    data = JoinPath(ValueOf(environment, "HOME"), ".local/share");
  }
  if (name == ":memory:" || !absl::StartsWith(data, "/")) return "";
  return JoinPath(JoinPath(data, "opencode"), name.empty() ? "opencode.db" : name);
}

// First starts that overlap can fail on creating the database. `db path` creates it, and loads no
// plugin and no project.
void CreateOpenCodeDatabase(const std::string& program, Environment environment, Build& build) {
  const std::string database = OpenCodeDatabase(environment);
  if (database.empty() || PathExists(database) || build.absent_databases.contains(database)) return;
  environment["OPENCODE_DISABLE_MODELS_FETCH"] = "1";
  // If this fails, so will the session, with OpenCode's own message.
  RunProgram({.argv = {program, "db", "path"}, .environment = std::move(environment)},
             {.timeout = kDatabaseTimeout})
      .IgnoreError();
  if (!PathExists(database)) build.absent_databases.insert(database);
}

}  // namespace

struct Installations::State {
  Build& BuildOf(const BuildKey& key) {
    const std::lock_guard lock(mutex);
    return builds[key];
  }

  std::mutex mutex;
  // Never erased, so references stay valid.
  std::map<BuildKey, Build> builds;
};

Installations::Installations() : state_(std::make_unique<State>()) {}
Installations::~Installations() = default;

std::string Installations::Prepare(Agent agent, const std::string& program,
                                   const Environment& environment) {
  const std::optional<BuildKey> key = KeyOf(agent, program);
  if (!key.has_value()) return "";
  Environment variables = ForAgent("", environment);
  // It may hold a key.
  variables.erase("OPENCODE_CONFIG_CONTENT");

  Build& build = state_->BuildOf(*key);
  const std::lock_guard lock(build.mutex);
  if (!std::exchange(build.probed, true)) {
    if (agent == Agent::kOpenCode) {
      ProbeOpenCode(program, variables, build);
    } else {
      build.version = AskVersion(program, variables);
    }
  }
  if (build.is_real_opencode) CreateOpenCodeDatabase(program, std::move(variables), build);
  return build.version;
}

}  // namespace perch
