#include "supervisor/client/daemon_process.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/process.h"
#include "base/process_table.h"
#include "base/unix_socket.h"
#include "policy/environment.h"

namespace perch {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(2);
constexpr absl::Duration kMaxPollInterval = absl::Milliseconds(100);
constexpr absl::Duration kRespawnPause = absl::Milliseconds(50);
constexpr absl::Duration kMaxRespawnPause = absl::Seconds(5);
constexpr absl::Duration kStartTimeout = absl::Seconds(30);
constexpr absl::Duration kServiceRestart = absl::Seconds(3);
constexpr absl::Duration kExitTimeout = absl::Minutes(1);
constexpr int kMaxKilledStarts = 20;
constexpr size_t kMaxReportBytes = 4096;

// A daemon that this process started. It is reaped whenever it exits.
class Child {
 public:
  Child() = default;
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ <= 0) return;
    std::thread([pid = pid_] { TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0)); }).detach();
  }

  // Its stderr is the log if `use_log` and that can be opened. Otherwise it is a pipe, which is
  // closed with this object.
  absl::Status Start(const Home& home, bool use_log) {
    Program program{.environment = ServiceVariables(CurrentEnvironment())};
    if (!ValueOf(CurrentEnvironment(), "PERCH_HOME").empty()) {
      program.environment["PERCH_HOME"] = home.directory;
    }
    PERCH_ASSIGN_OR_RETURN(const std::string self, OwnProgramPath());
    program.argv = {self, "serve"};

    absl::StatusOr<UniqueFd> log = OpenFile(home.log_file(), O_RDWR | O_CREAT | O_APPEND);
    if (use_log && log.ok()) {
      log_ = *std::move(log);
      log_start_ = FileSize(log_.get()).value_or(0);
    } else {
      PERCH_ASSIGN_OR_RETURN(pipe_, MakePipe());
    }
    const int errors = log_.valid() ? log_.get() : pipe_.write.get();
    PERCH_ASSIGN_OR_RETURN(pid_, Spawn(program, {-1, -1, errors}));
    pipe_.write.Reset();
    return absl::OkStatus();
  }

  // Its wait status, once.
  std::optional<int> PollExit() {
    int wait_status = 0;
    if (waitpid(pid_, &wait_status, WNOHANG) != pid_) return std::nullopt;
    pid_ = 0;
    return wait_status;
  }

  // The last line that it printed before it exited. Empty if a full disk cut that off.
  std::string LastWords() const {
    const std::string printed = Printed().value_or("");
    absl::string_view line = printed;
    if (!absl::ConsumeSuffix(&line, "\n")) return "";
    line = absl::StripTrailingAsciiWhitespace(line);
    line.remove_prefix(line.rfind('\n') + 1);
    return std::string(absl::StripPrefix(line, "perch: "));
  }

 private:
  absl::StatusOr<std::string> Printed() const {
    if (!log_.valid()) return ReadAll(pipe_.read.get(), 1 << 20);
    PERCH_ASSIGN_OR_RETURN(const uint64_t size, FileSize(log_.get()));
    const uint64_t tail = size - std::min<uint64_t>(size, kMaxReportBytes);
    return ReadAt(log_.get(), std::max(log_start_, tail), kMaxReportBytes);
  }

  pid_t pid_ = 0;
  UniqueFd log_;
  uint64_t log_start_ = 0;
  Pipe pipe_;
};

absl::Status StartTimedOut(const Home& home) {
  std::string cause = absl::StrCat("nothing listens on ", home.socket(), " after ",
                                   absl::FormatDuration(kStartTimeout));
  const absl::StatusOr<UniqueFd> lock = OpenFile(home.lock_file(), O_RDONLY);
  if (lock.ok() && !TryLock(lock->get()).value_or(true)) {
    absl::StrAppend(&cause, ", yet a process holds ", home.lock_file(),
                    ", such as a daemon that is stuck or still starting");
  }
  return absl::UnavailableError(absl::StrCat(cause, "; see ", home.log_file()));
}

// Polls until a daemon listens, which gives true, or until `give_up` holds.
template <typename Condition>
absl::StatusOr<bool> AwaitListener(const Home& home, absl::Time deadline, Condition give_up) {
  const absl::Time start = absl::Now();
  while (true) {
    PERCH_ASSIGN_OR_RETURN(const std::optional<pid_t> daemon, FindDaemon(home));
    if (daemon.has_value()) return true;
    if (give_up()) return false;
    if (absl::Now() > deadline) return StartTimedOut(home);
    absl::SleepFor(std::clamp((absl::Now() - start) / 10, kPollInterval, kMaxPollInterval));
  }
}

absl::StatusOr<bool> ListensWithin(const Home& home, absl::Duration patience,
                                   absl::Time deadline = absl::InfiniteFuture()) {
  const absl::Time until = absl::Now() + patience;
  return AwaitListener(home, deadline, [until] { return absl::Now() >= until; });
}

absl::Status StartDaemon(const Home& home, absl::Time deadline) {
  bool use_log = true;
  int killed = 0;
  absl::Duration pause = kRespawnPause;
  while (true) {
    Child child;
    PERCH_RETURN_IF_ERROR(child.Start(home, use_log));
    std::optional<int> ended;
    const auto has_ended = [&] { return (ended = child.PollExit()).has_value(); };
    PERCH_ASSIGN_OR_RETURN(const bool listening, AwaitListener(home, deadline, has_ended));
    if (listening) return absl::OkStatus();

    if (WIFSIGNALED(*ended) || WEXITSTATUS(*ended) == 0) {
      if (++killed == kMaxKilledStarts) {
        return absl::UnavailableError(
            absl::StrCat("it was killed or stopped ", killed, " times; see ", home.log_file()));
      }
    } else if (WEXITSTATUS(*ended) != kAlreadyServingCode) {
      const std::string words = child.LastWords();
      if (!words.empty()) return absl::UnavailableError(words);
      // The log may be on a full disk, so ask once more without it.
      if (!std::exchange(use_log, false)) {
        return absl::UnavailableError(absl::StrCat("it exited with code ", WEXITSTATUS(*ended)));
      }
    }
    // The daemon that holds the home is starting, on its way out, or stuck.
    PERCH_ASSIGN_OR_RETURN(const bool other, ListensWithin(home, pause, deadline));
    if (other) return absl::OkStatus();
    const bool lost = WIFEXITED(*ended) && WEXITSTATUS(*ended) != 0;
    pause = lost ? std::min(2 * pause, kMaxRespawnPause) : kRespawnPause;
  }
}

absl::Status StartInTurn(const Home& home) {
  PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(home.directory));
  // This lock only saves spawning daemons that would lose, so a start goes on without it.
  const absl::StatusOr<UniqueFd> lock =
      OpenFile(JoinPath(home.directory, "start.lock"), O_RDWR | O_CREAT);
  const auto our_turn = [&lock] { return !lock.ok() || TryLock(lock->get()).value_or(true); };
  const absl::Time deadline = absl::Now() + kStartTimeout;
  PERCH_ASSIGN_OR_RETURN(const bool listening, AwaitListener(home, deadline, our_turn));
  // The previous holder may have succeeded just before it let go.
  if (listening || FindDaemon(home).value_or(std::nullopt).has_value()) return absl::OkStatus();
  return StartDaemon(home, deadline);
}

// A session's keeper kills all that the session started. For a daemon, that would include the
// keepers of other sessions.
absl::Status AwaitStartFromOutside(const Home& home) {
  PERCH_ASSIGN_OR_RETURN(const bool listening, ListensWithin(home, kStartTimeout));
  if (listening) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "no daemon has listened on ", home.socket(), " for ", absl::FormatDuration(kStartTimeout),
      ", and one started inside a session would be killed when that ends; run `perch status` "
      "outside the session to start one"));
}

// A daemon started from here would lack the service's variables, limits and rights.
absl::Status AwaitService(const Home& home, absl::Duration patience) {
  PERCH_ASSIGN_OR_RETURN(const bool listening, ListensWithin(home, patience));
  if (listening) return absl::OkStatus();
  return absl::UnavailableError(
      "the perch service is not running; run `sudo systemctl start perch`, or set PERCH_HOME for a "
      "daemon of your own");
}

}  // namespace

absl::StatusOr<std::optional<pid_t>> FindDaemon(const Home& home) {
  const absl::StatusOr<UniqueFd> directory = OpenDirectory(home.directory);
  if (absl::IsNotFound(directory.status())) return std::nullopt;
  if (!directory.ok()) return directory.status();
  const absl::StatusOr<UniqueFd> connection = ConnectAt(directory->get(), kSocketName);
  if (absl::IsNotFound(connection.status()) || absl::IsUnavailable(connection.status())) {
    return std::nullopt;
  }
  if (!connection.ok()) return WithContext(home.directory, connection.status());
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection->get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return ErrnoError(home.socket());
  }
  return peer.pid;
}

std::string EnclosingSession(const Home& home) {
  const std::string id = ValueOf(CurrentEnvironment(), kSessionIdVariable);
  const bool is_name = !id.empty() && id[0] != '.' && !absl::StrContains(id, '/');
  return is_name && PathExists(JoinPath(home.sessions(), id)) ? id : "";
}

absl::Status EnsureDaemon(const Home& home, absl::Duration patience) {
  if (home.is_service) {
    return AwaitService(home, patience > absl::ZeroDuration() ? kStartTimeout : kServiceRestart);
  }
  if (!EnclosingSession(home).empty()) return AwaitStartFromOutside(home);
  PERCH_ASSIGN_OR_RETURN(const bool listening, ListensWithin(home, patience));
  return listening ? absl::OkStatus() : WithContext("cannot start the daemon", StartInTurn(home));
}

absl::Status AwaitDaemonExit(const Home& home, pid_t pid) {
  // Its exit releases its lock. Probing the lock instead would make a starting daemon refuse.
  if (pid != 0) {
    if (AwaitExit(pid, kExitTimeout)) return absl::OkStatus();
  } else {
    for (const absl::Time deadline = absl::Now() + kExitTimeout; absl::Now() < deadline;) {
      PERCH_ASSIGN_OR_RETURN(const std::optional<pid_t> daemon, FindDaemon(home));
      if (daemon != pid) return absl::OkStatus();
      absl::SleepFor(kPollInterval);
    }
  }
  return absl::DeadlineExceededError(
      absl::StrCat("the daemon still runs after ", absl::FormatDuration(kExitTimeout)));
}

}  // namespace perch
