#include "supervisor/canary/check/scratch.h"

#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/steady_time.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGHUP};
constexpr absl::Duration kPollInterval = absl::Milliseconds(5);
constexpr absl::Duration kKillPatience = absl::Seconds(10);

std::array<struct sigaction, kStopSignals.size()> earlier_actions;
std::atomic<int> noted_signal = 0;
std::atomic<int> signal_event = -1;

void NoteSignal(int signal) {
  const int error_number = errno;
  noted_signal = signal;
  eventfd_write(signal_event, 1);
  errno = error_number;
}

absl::StatusOr<std::string> MakeScratchDirectoryIn(const std::string& parent) {
  PERCH_ASSIGN_OR_RETURN(const std::string real, RealPath(parent));
  struct statvfs mount{};
  if (statvfs(real.c_str(), &mount) != 0) return ErrnoError(real);
  // The name goes into requests, which hold only text.
  if ((mount.f_flag & ST_NOEXEC) != 0 || StripControlCodes(real) != real) {
    return absl::FailedPreconditionError(
        absl::StrCat(real, " is mounted noexec, or its name is not text"));
  }
  std::string path = JoinPath(real, "perch-check-XXXXXX");
  if (mkdtemp(path.data()) == nullptr) return ErrnoError(real);
  return path;
}

}  // namespace

DeferredSignals::DeferredSignals() {
  noted_signal = 0;
  signal_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action{};
  action.sa_handler = NoteSignal;
  action.sa_flags = SA_RESTART;
  for (size_t index = 0; index < kStopSignals.size(); ++index) {
    sigaction(kStopSignals[index], nullptr, &earlier_actions[index]);
    // As under nohup.
    if (earlier_actions[index].sa_handler == SIG_IGN) continue;
    sigaction(kStopSignals[index], &action, nullptr);
  }
}

DeferredSignals::~DeferredSignals() {
  for (size_t index = 0; index < kStopSignals.size(); ++index) {
    sigaction(kStopSignals[index], &earlier_actions[index], nullptr);
  }
  close(signal_event.exchange(-1));
  if (noted_signal != 0) raise(noted_signal);
}

absl::Status DeferredSignals::Check() {
  return noted_signal == 0 ? absl::OkStatus() : absl::CancelledError("the check was interrupted");
}

int DeferredSignals::fd() { return signal_event; }

absl::Status AwaitCondition(absl::string_view what, absl::Duration patience,
                            absl::FunctionRef<absl::StatusOr<bool>()> holds) {
  for (const absl::Time deadline = SteadyNow() + patience;; absl::SleepFor(kPollInterval)) {
    PERCH_RETURN_IF_ERROR(DeferredSignals::Check());
    PERCH_ASSIGN_OR_RETURN(const bool done, holds());
    if (done) return absl::OkStatus();
    if (SteadyNow() > deadline) {
      return absl::DeadlineExceededError(
          absl::StrCat("waited ", absl::FormatDuration(patience), " in vain for ", what));
    }
  }
}

absl::StatusOr<std::string> MakeScratchDirectory() {
  if (const std::string own = ValueOf(CurrentEnvironment(), "TMPDIR"); !own.empty()) {
    if (absl::StatusOr<std::string> made = MakeScratchDirectoryIn(own); made.ok()) return made;
  }
  absl::StatusOr<std::string> made = MakeScratchDirectoryIn("/tmp");
  if (made.ok()) return made;
  return WithContext("no temporary directory will do; set TMPDIR", made.status());
}

std::string ReadProcessFile(pid_t pid, absl::string_view name) {
  return ReadFile(absl::StrCat("/proc/", pid, "/", name), 4 << 20).value_or("");
}

std::vector<ProcessInfo> ProcessesUnder(const std::string& directory) {
  const std::string mark = absl::StrCat("TMPDIR=", directory, "/");
  const uint64_t own_start = ReadProcess(getpid()).value_or(ProcessInfo()).start_ticks;
  return StartedWithVariable(
      [&mark](absl::string_view entry) { return absl::StartsWith(entry, mark); }, own_start);
}

void KillProcessesUnder(const std::string& directory) {
  const absl::Time deadline = SteadyNow() + kKillPatience;
  while (SteadyNow() < deadline) {
    const std::vector<ProcessInfo> processes = ProcessesUnder(directory);
    if (processes.empty()) return;
    for (const ProcessInfo& process : processes) SignalProcess(process, SIGKILL);
    for (const ProcessInfo& process : processes) AwaitExit(process.pid, absl::Seconds(1));
  }
}

std::vector<std::string> FilesUnder(const std::string& directory) {
  std::vector<std::string> files;
  for (std::vector<std::string> pending = {directory}; !pending.empty();) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0) continue;
    if (S_ISREG(status.st_mode)) files.push_back(path);
    if (!S_ISDIR(status.st_mode)) continue;
    for (const std::string& name : ListDirectory(path).value_or(std::vector<std::string>())) {
      pending.push_back(JoinPath(path, name));
    }
  }
  return files;
}

}  // namespace perch
