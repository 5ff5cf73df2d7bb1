#include "executors/keeper/family.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/process.h"
#include "base/process_table.h"
#include "policy/environment.h"

namespace perch {
namespace {

ino_t InodeOf(int fd) {
  struct stat info{};
  return fstat(fd, &info) == 0 ? info.st_ino : 0;
}

}  // namespace

Family::Family(const std::string& cgroup_path, const keeper::v1::Limits& limits,
               std::optional<UnixUser> user)
    : user_(std::move(user)),
      memory_limit_(limits.memory_bytes()),
      process_limit_(limits.processes()) {
  PERCH_CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  WithholdCapabilities();
  if (cgroup_path.empty()) return;
  absl::StatusOr<UniqueFd> directory = Cgroup(cgroup_path).Create();
  if (!directory.ok()) return;
  cgroup_.emplace(cgroup_path);
  cgroup_directory_ = *std::move(directory);
  kernel_enforces_limits_ = (memory_limit_ == 0 || cgroup_->LimitMemory(memory_limit_)) &&
                            (process_limit_ == 0 || cgroup_->LimitProcesses(process_limit_));
}

Family::~Family() {
  if (cgroup_) cgroup_->Remove();
}

pid_t Family::Fork() {
  if (cgroup_) {
    // Moving a process into a cgroup afterwards stalls for milliseconds. Being born there does not.
    clone_args arguments{.flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD};
    arguments.cgroup = cgroup_directory_.get();
    const auto pid = static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof arguments));
    if (pid >= 0) return pid;
    // Container runtimes may filter clone3.
    kernel_enforces_limits_ = false;
  }
  return fork();
}

Family::Spawned Family::Spawn(const keeper::v1::Step& step, int stdout_fd, int stderr_fd) {
  const absl::StatusOr<UniqueFd> input =
      step.input().empty() ? OpenFile("/dev/null", O_RDONLY) : MemoryFile(step.input());
  absl::StatusOr<Pipe> failure = MakePipe();
  if (!input.ok() || !failure.ok()) return {.error_number = ENOMEM};

  std::vector<std::string> entries(step.environment().begin(), step.environment().end());
  entries.push_back(
      absl::StrCat(kOutputPipesVariable, "=", InodeOf(stdout_fd), ",", InodeOf(stderr_fd)));
  const std::vector<char*> environment = ExecArray(entries);
  const std::vector<char*> argv = ExecArray(step.argv());
  const pid_t keeper = getpid();
  if (user_) {
    // So that `> /dev/stdout` works. A pipe has no name by which another user could open it.
    for (const int fd : {stdout_fd, stderr_fd}) fchmod(fd, 0666);
  }

  const pid_t pid = Fork();
  if (pid < 0) return {.error_number = errno};
  if (pid == 0) {
    const auto fail = [&](const Spawned& why) {
      _exit(write(failure->write.get(), &why, sizeof why) > 0 ? 127 : 126);
    };
    setsid();
    if (user_ && !BecomeUser(*user_)) fail({.error_number = errno, .switch_failed = true});
    // After the switch, which would clear it.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper) _exit(127);
    if (step.has_umask()) umask(step.umask());
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    dup2(input->get(), STDIN_FILENO);
    dup2(stdout_fd, STDOUT_FILENO);
    dup2(stderr_fd, STDERR_FILENO);
    // A missing directory must not read as a missing program.
    if (chdir(step.directory().c_str()) != 0) fail({.error_number = ENOTDIR});
    execve(step.program().c_str(), argv.data(), environment.data());
    fail({.error_number = errno});
  }

  // A successful exec closes the pipe with nothing in it.
  failure->write.Reset();
  Spawned spawned{.pid = pid};
  if ((!user_ || AwaitExecOfUser(failure->read.get())) &&
      read(failure->read.get(), &spawned, sizeof spawned) > 0) {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  } else {
    empty_ = leader_has_exited_ = false;
  }
  return spawned;
}

std::optional<int> Family::Reap(pid_t leader) {
  std::optional<int> leader_status;
  int wait_status = 0;
  pid_t pid = 0;
  while ((pid = waitpid(-1, &wait_status, WNOHANG | __WALL)) > 0) {
    if (pid == leader) leader_status = wait_status;
    if (pid == exempt_) exempt_ = 0;
  }
  leader_has_exited_ |= leader_status.has_value();
  // A member's last ancestor stays a child, if only as a zombie, until it is reaped here.
  empty_ = pid < 0 || (exempt_ != 0 && leader_has_exited_ && Members().empty());
  return leader_status;
}

std::vector<ProcessInfo> Family::Members() const {
  std::vector<ProcessInfo> members;
  std::vector<pid_t> exempt = {exempt_};
  // Parents come before their children.
  for (const ProcessInfo& process : DescendantsOf(getpid())) {
    if (process.pid == exempt_ || std::ranges::find(exempt, process.parent) != exempt.end()) {
      exempt.push_back(process.pid);
    } else {
      members.push_back(process);
    }
  }
  return members;
}

void Family::Signal(int signal) const {
  if (signal == SIGKILL && cgroup_) cgroup_->Kill();
  for (const ProcessInfo& process : Members()) SignalProcess(process, signal);
}

v1::ExitReason Family::Breach() const {
  if (!has_limits()) return v1::EXIT_REASON_UNSPECIFIED;
  if (kernel_enforces_limits_) return cgroup_->Breach();
  const std::vector<ProcessInfo> members = Members();
  uint64_t tasks = 0;
  uint64_t resident = 0;
  for (const ProcessInfo& process : members) {
    tasks += process.threads;
    resident += process.resident_bytes;
  }
  if (process_limit_ != 0 && tasks > process_limit_) return v1::EXIT_REASON_PROCESS_LIMIT;
  if (memory_limit_ == 0 || resident <= memory_limit_) return v1::EXIT_REASON_UNSPECIFIED;
  // The cheap sum counts a shared page once for each process, so it only raises the question.
  uint64_t proportional = 0;
  // Only their own user may read the figure.
  const absl::StatusOr<ActingAs> acting = ActingAs::Begin(user_);
  for (const ProcessInfo& process : members) proportional += ProportionalBytes(process);
  return proportional > memory_limit_ ? v1::EXIT_REASON_MEMORY_LIMIT : v1::EXIT_REASON_UNSPECIFIED;
}

bool Family::RunsCommandSince(pid_t leader, uint64_t ticks) const {
  return std::ranges::any_of(Members(), [&](const ProcessInfo& process) {
    return !process.zombie && process.unix_session != leader && process.start_ticks >= ticks;
  });
}

}  // namespace perch
