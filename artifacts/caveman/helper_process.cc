#include "artifacts/caveman/helper_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/process_table.h"
#include "base/units.h"

namespace perch {
namespace {

// How long killed processes get to disappear.
constexpr absl::Duration kKillPatience = absl::Seconds(5);

// Kills the members of `unix_session`, and whatever has left that and is known by the variable that
// it inherited.
void KillMarked(const std::string& directory, pid_t unix_session, uint64_t since_ticks) {
  const std::string mark = absl::StrCat("TMPDIR=", directory);
  const absl::Time give_up = absl::Now() + kKillPatience;
  for (bool found = true; found && absl::Now() < give_up;) {
    std::vector<ProcessInfo> doomed = StartedWithVariable(
        [&mark](absl::string_view entry) { return entry == mark; }, since_ticks);
    for (const ProcessInfo& process : AllProcesses()) {
      const bool is_member = process.unix_session == unix_session && !process.zombie;
      if (is_member && process.start_ticks >= since_ticks) doomed.push_back(process);
    }
    found = false;
    for (const ProcessInfo& process : doomed) {
      found |= SignalProcess(process, SIGKILL) || IsExitingOrGone(process.pid);
      AwaitExit(process.pid, absl::Milliseconds(100));
    }
  }
}

}  // namespace

absl::Status RemoveAbandonedHelpers(const std::string& scratch) {
  for (const std::string& name : ListDirectory(scratch).value_or(std::vector<std::string>())) {
    KillMarked(JoinPath(scratch, name), /*unix_session=*/-1, /*since_ticks=*/0);
  }
  return RemoveTree(scratch);
}

HelperProcess::HelperProcess(std::string directory, Limits limits)
    : directory_(std::move(directory)), limits_(limits), start_ticks_(TicksSinceBoot()) {}

absl::StatusOr<std::unique_ptr<HelperProcess>> HelperProcess::Start(const VerifiedProgram& program,
                                                                    const std::string& scratch,
                                                                    Limits limits,
                                                                    const std::string& proxy_home) {
  std::unique_ptr<HelperProcess> helper(
      new HelperProcess(JoinPath(scratch, absl::StrCat("caveman-", RandomId())), limits));
  const std::string& directory = helper->directory_;
  PERCH_RETURN_IF_ERROR(MakeDirectory(scratch));
  PERCH_RETURN_IF_ERROR(MakeDirectory(directory));

  PERCH_ASSIGN_OR_RETURN(Pipe input, MakePipe());
  PERCH_ASSIGN_OR_RETURN(Pipe output, MakePipe());
  if (fcntl(input.write.get(), F_SETFL, O_NONBLOCK) != 0) return ErrnoError("fcntl");
  Environment environment = {{"CAVEMAN_HOME", proxy_home.empty() ? directory : proxy_home},
                             {"DO_NOT_TRACK", "1"},
                             {"HOME", directory},
                             {"PATH", "/usr/local/bin:/usr/bin:/bin"},
                             {"TMPDIR", directory}};
  if (proxy_home.empty()) environment["CAVEMAN_MCP_EPHEMERAL"] = "1";
  PERCH_ASSIGN_OR_RETURN(
      helper->pid_, program.Spawn({.argv = {}, .environment = environment, .directory = directory},
                                  {input.read.get(), output.write.get(), -1}));
  helper->exited_ = OpenPidFd(helper->pid_);
  if (!helper->exited_.valid()) return ErrnoError("pidfd_open");
  helper->input_ = std::move(input.write);
  helper->output_ = std::move(output.read);
  return helper;
}

HelperProcess::~HelperProcess() {
  if (pid_ > 0) {
    // Until it is reaped, its pid cannot come to name another group or session.
    KillAll();
    TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  }
  RemoveTree(directory_).IgnoreError();
}

void HelperProcess::KillAll() const {
  kill(-pid_, SIGKILL);
  KillMarked(directory_, pid_, start_ticks_);
}

absl::Status HelperProcess::Write(absl::string_view bytes) {
  while (!bytes.empty()) PERCH_RETURN_IF_ERROR(Exchange(bytes));
  return absl::OkStatus();
}

absl::StatusOr<std::string> HelperProcess::ReadLine() {
  size_t end = received_.find('\n', line_start_);
  while (end == std::string::npos) {
    const size_t searched = received_.size();
    absl::string_view nothing;
    PERCH_RETURN_IF_ERROR(Exchange(nothing));
    end = received_.find('\n', searched);
  }
  const size_t start = std::exchange(line_start_, end + 1);
  return received_.substr(start, end - start);
}

absl::Status HelperProcess::Exchange(absl::string_view& unsent) {
  const absl::Duration left = limits_.deadline - absl::Now();
  if (left <= absl::ZeroDuration()) return absl::DeadlineExceededError("it did not answer in time");

  std::array<pollfd, 3> watched = {{{output_.get(), POLLIN, 0},
                                    {exited_.get(), POLLIN, 0},
                                    {unsent.empty() ? -1 : input_.get(), POLLOUT, 0}}};
  const timespec limit = absl::ToTimespec(left);
  if (ppoll(watched.data(), watched.size(), &limit, nullptr) < 0 && errno != EINTR) {
    return ErrnoError("poll");
  }
  const auto& [output, exited, input] = watched;
  // Output first: a helper may answer and exit at once.
  if (output.revents != 0) return Receive();
  if (exited.revents != 0) {
    pollfd last_words = output;
    return poll(&last_words, 1, 0) > 0 ? Receive() : WhyItEnded();
  }
  if (input.revents != 0) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(input_.get(), unsent.data(), unsent.size()));
    if (count >= 0) {
      unsent.remove_prefix(count);
    } else if (errno != EAGAIN) {
      // It reads no more. Its exit status, or the deadline, says why.
      input_.Reset();
    }
  }
  return absl::OkStatus();
}

absl::Status HelperProcess::Receive() {
  std::array<char, 65536> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(output_.get(), buffer.data(), buffer.size()));
  if (count < 0) return ErrnoError("read");
  if (count == 0) output_.Reset();
  received_.append(buffer.data(), count);
  if (received_.size() <= limits_.output_bytes) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("it wrote more than ", FormatSize(limits_.output_bytes)));
}

absl::Status HelperProcess::WhyItEnded() const {
  siginfo_t end{};
  if (waitid(P_PID, pid_, &end, WEXITED | WNOWAIT) != 0) return ErrnoError("waitid");
  return absl::AbortedError(
      absl::StrCat(end.si_code == CLD_EXITED ? "it exited with code " : "it was ended by signal ",
                   end.si_status, " before it answered"));
}

}  // namespace perch
