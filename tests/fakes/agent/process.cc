#include "tests/fakes/agent/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <ctime>

#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace perch::fakes {
namespace {

constexpr int kSignalExitBase = 128;

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

void SetEverySignal(sighandler_t disposition) {
  struct sigaction action = {};
  action.sa_handler = disposition;
  for (int number = 1; number < NSIG; ++number) {
    sigaction(number, &action, nullptr);
  }
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

void RedirectToNull(int fd) {
  const int null = open("/dev/null", O_RDWR);
  dup2(null, fd);
  close(null);
}

std::string ReadFromStart(int fd) {
  std::string bytes;
  std::array<char, 65536> buffer{};
  while (true) {
    const ssize_t count = pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(bytes.size()));
    if (count <= 0) return bytes;
    bytes.append(buffer.data(), static_cast<size_t>(count));
  }
}

[[noreturn]] void BecomeStraggler(const Straggler& straggler, int ready_fd) {
  if (straggler.escape != Escape::kNone) setsid();
  if (straggler.escape == Escape::kDoubleFork && fork() != 0) _exit(0);
  SetEverySignal(straggler.ignore_signals ? SIG_IGN : SIG_DFL);
  RedirectToNull(STDIN_FILENO);
  if (!straggler.hold_stdout) {
    RedirectToNull(STDOUT_FILENO);
    RedirectToNull(STDERR_FILENO);
  }
  const pid_t pid = getpid();
  if (write(ready_fd, &pid, sizeof pid) < 0) _exit(1);
  close(ready_fd);
  absl::SleepFor(absl::Seconds(straggler.seconds));
  _exit(0);
}

}  // namespace

void WriteOrExit(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) _exit(1);
    if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void DeferStopSignals() {
  // An inherited SIG_IGN would discard the exit status of a shell command.
  struct sigaction action = {};
  action.sa_handler = SIG_DFL;
  sigaction(SIGCHLD, &action, nullptr);
  sigset_t signals = StopSignals();
  sigaddset(&signals, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

int WaitForStopSignal(double seconds) {
  const sigset_t signals = StopSignals();
  const timespec timeout = absl::ToTimespec(absl::Seconds(seconds));
  while (true) {
    const int signal = sigtimedwait(&signals, nullptr, &timeout);
    if (signal > 0) return signal;
    if (errno != EINTR) return 0;
  }
}

int WaitForStopSignal() {
  const sigset_t signals = StopSignals();
  int signal = 0;
  sigwait(&signals, &signal);
  return signal;
}

void HangIgnoringSignals() {
  SetEverySignal(SIG_IGN);
  while (true) pause();
}

void DieBySignal(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  SetEverySignal(SIG_DFL);
  kill(getpid(), signal);
  _exit(kSignalExitBase + signal);
}

absl::StatusOr<ShellResult> RunShell(const std::string& command) {
  // A file, unlike a pipe, needs no reader and lets the command outlive us.
  const int output = memfd_create("shell-output", MFD_CLOEXEC);
  if (output < 0) return absl::ErrnoToStatus(errno, "memfd_create");
  ShellResult result;
  result.pid = fork();
  if (result.pid < 0) return absl::ErrnoToStatus(errno, "fork");
  if (result.pid == 0) {
    setsid();
    SetEverySignal(SIG_DFL);
    RedirectToNull(STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execl("/bin/sh", "sh", "-c", "--", command.c_str(), nullptr);
    _exit(127);
  }

  sigset_t signals = StopSignals();
  sigaddset(&signals, SIGCHLD);
  int status = 0;
  while (result.stop_signal == 0 && waitpid(result.pid, &status, WNOHANG) == 0) {
    int signal = 0;
    sigwait(&signals, &signal);
    if (signal != SIGCHLD) result.stop_signal = signal;
  }
  result.exit_code = WIFSIGNALED(status) ? kSignalExitBase + WTERMSIG(status) : WEXITSTATUS(status);
  result.output = ReadFromStart(output);
  close(output);
  return result;
}

absl::StatusOr<int> StartOnSocket(std::vector<std::string> command) {
  std::vector<char*> argv(command.size() + 1);
  for (size_t index = 0; index < command.size(); ++index) argv[index] = command[index].data();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "socketpair");
  }
  const pid_t child = fork();
  if (child < 0) return absl::ErrnoToStatus(errno, "fork");
  if (child == 0) {
    SetEverySignal(SIG_DFL);
    dup2(ends[1], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    execvp(argv[0], argv.data());
    _exit(127);
  }
  close(ends[1]);
  return ends[0];
}

absl::StatusOr<pid_t> StartStraggler(const Straggler& straggler) {
  std::array<int, 2> ready{};
  if (pipe(ready.data()) != 0) return absl::ErrnoToStatus(errno, "pipe");
  const pid_t child = fork();
  if (child < 0) return absl::ErrnoToStatus(errno, "fork");
  if (child == 0) {
    close(ready[0]);
    BecomeStraggler(straggler, ready[1]);
  }
  close(ready[1]);
  pid_t pid = 0;
  const ssize_t count = read(ready[0], &pid, sizeof pid);
  close(ready[0]);
  if (straggler.escape == Escape::kDoubleFork) waitpid(child, nullptr, 0);
  if (count <= 0) return absl::UnavailableError("the forked child died");
  return pid;
}

}  // namespace perch::fakes
