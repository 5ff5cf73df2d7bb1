#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/process_table.h"
#include "base/unix_user.h"

namespace perch {
namespace {

constexpr size_t kMaxCapturedBytes = 256 << 20;
constexpr int kExecPatienceMs = 5000;

bool IsExecutableFile(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) &&
         faccessat(AT_FDCWD, path.c_str(), X_OK, AT_EACCESS) == 0;
}

std::string Absolute(const std::string& path, const std::string& directory) {
  return absl::StartsWith(path, "/") ? path : JoinPath(directory, path);
}

absl::StatusOr<std::string> Captured(const UniqueFd& file) {
  if (lseek(file.get(), 0, SEEK_SET) != 0) return ErrnoError("lseek");
  return ReadAll(file.get(), kMaxCapturedBytes);
}

// For a child. Makes `sources[i]` its descriptor i, and closes all others.
bool KeepOnly(std::vector<int>& sources) {
  const int count = static_cast<int>(sources.size());
  for (int& source : sources) source = fcntl(source, F_DUPFD, count);
  for (int target = 0; target < count; ++target) {
    if (dup2(sources[target], target) < 0) return false;
  }
  closefrom(count);
  return true;
}

// posix_spawn cannot change the user, so this pays for a fork.
absl::StatusOr<pid_t> SpawnAs(const UnixUser& user, const Program& program,
                              std::vector<int> sources) {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd null, OpenFile("/dev/null", O_RDWR));
  PERCH_ASSIGN_OR_RETURN(Pipe failure, MakePipe());
  std::ranges::replace(sources, -1, null.get());
  const int failure_target = static_cast<int>(sources.size());
  sources.push_back(failure.write.get());
  const std::vector<std::string> entries = ToEntries(program.environment);
  const std::vector<char*> environment = ExecArray(entries);
  const std::vector<char*> argv = ExecArray(program.argv);

  const pid_t pid = fork();
  if (pid < 0) return ErrnoError("fork");
  if (pid == 0) {
    if (!KeepOnly(sources) || fcntl(failure_target, F_SETFD, FD_CLOEXEC) != 0) _exit(126);
    setsid();
    for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (BecomeUser(user) && chdir(program.directory.c_str()) == 0) {
      execve(argv[0], argv.data(), environment.data());
    }
    const int error = errno;
    _exit(write(failure_target, &error, sizeof error) > 0 ? 127 : 126);
  }
  failure.write.Reset();
  int error = 0;
  if (!AwaitExecOfUser(failure.read.get()) || read(failure.read.get(), &error, sizeof error) <= 0) {
    return pid;
  }
  kill(pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  return ErrnoError(absl::StrCat("cannot run ", program.argv[0], " as ", user.name), error);
}

}  // namespace

absl::StatusOr<std::string> FindProgram(const std::string& name, const std::string& search_path,
                                        const std::string& directory) {
  if (absl::StrContains(name, '/')) {
    std::string path = Absolute(name, directory);
    if (IsExecutableFile(path)) return path;
    const bool exists = faccessat(AT_FDCWD, path.c_str(), F_OK, AT_EACCESS) == 0;
    return absl::NotFoundError(
        absl::StrCat(name, exists ? " is not an executable file" : " does not exist"));
  }
  const std::string folders = search_path.empty() ? "/usr/local/bin:/usr/bin:/bin" : search_path;
  for (const absl::string_view folder : absl::StrSplit(folders, ':')) {
    std::string path = JoinPath(Absolute(std::string(folder), directory), name);
    if (IsExecutableFile(path)) return path;
  }
  return absl::NotFoundError(absl::StrCat(name, " is not on PATH"));
}

absl::StatusOr<std::string> OwnProgramPath() { return RealPath("/proc/self/exe"); }

bool AwaitExecOfUser(int failure) {
  pollfd watched{.fd = failure, .events = POLLIN};
  return TEMP_FAILURE_RETRY(poll(&watched, 1, kExecPatienceMs)) > 0;
}

absl::StatusOr<pid_t> Spawn(const Program& program, const std::vector<int>& descriptors) {
  if (const UnixUser* user = ActingAs::Current()) return SpawnAs(*user, program, descriptors);
  WithholdCapabilities();
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  const int count = static_cast<int>(descriptors.size());
  std::vector<UniqueFd> moved;
  for (int target = 0; target < count; ++target) {
    int source = descriptors[target];
    if (source < 0) {
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
      continue;
    }
    // An earlier action would overwrite a source that lies among the targets.
    if (source < target) source = moved.emplace_back(fcntl(source, F_DUPFD_CLOEXEC, count)).get();
    if (source < 0) return ErrnoError("dup");
    posix_spawn_file_actions_adddup2(&actions, source, target);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, count);
  posix_spawn_file_actions_addchdir_np(&actions, program.directory.c_str());

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const std::vector<std::string> entries = ToEntries(program.environment);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, program.argv.at(0).c_str(), &actions, &attributes,
                                ExecArray(program.argv).data(), ExecArray(entries).data());
  if (error != 0) return ErrnoError(absl::StrCat("cannot run ", program.argv[0]), error);
  return pid;
}

absl::StatusOr<Finished> RunProgram(const Program& program, const RunOptions& options) {
  // Files, not pipes, so that a child which keeps them open cannot hold us up.
  PERCH_ASSIGN_OR_RETURN(const UniqueFd input, MemoryFile(options.input));
  PERCH_ASSIGN_OR_RETURN(const UniqueFd output, MemoryFile(""));
  PERCH_ASSIGN_OR_RETURN(const UniqueFd errors, MemoryFile(""));
  const int output_fd = options.output_fd >= 0 ? options.output_fd : output.get();
  PERCH_ASSIGN_OR_RETURN(const pid_t pid, Spawn(program, {input.get(), output_fd, errors.get()}));

  const bool ended = AwaitExit(pid, options.timeout);
  if (!ended) kill(-pid, SIGKILL);
  int wait_status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid, &wait_status, 0)) < 0) return ErrnoError("waitpid");
  if (!ended) {
    return absl::DeadlineExceededError(absl::StrCat(program.argv[0], " did not end within ",
                                                    absl::FormatDuration(options.timeout)));
  }
  Finished finished;
  finished.exit_code =
      WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
  PERCH_ASSIGN_OR_RETURN(finished.output, Captured(output));
  PERCH_ASSIGN_OR_RETURN(finished.errors, Captured(errors));
  return finished;
}

}  // namespace perch
