#include "supervisor/workspace/tether.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/process_table.h"
#include "base/text.h"

namespace perch {
namespace {

// A server's messages go to stderr, which is held in memory.
constexpr uint64_t kMaxTetheredBytes = 16 << 20;
constexpr uint64_t kQuotedErrorBytes = 400;

// Descriptor 3 is the lock, and 4 a pipe that closes when the daemon dies. The program gets
// neither, since a helper that it leaves running, such as an ssh master, would keep the lock.
constexpr char kTetherScript[] = R"sh({ read -r _ <&4; kill -KILL 0; } &
"$@" 3<&- 4<&-
status=$?
{ kill $!; wait; } 2>/dev/null
exit $status)sh";

absl::Status AwaitTethered(pid_t pid, int output, int errors, const Allowance& allowance) {
  while (!AwaitExit(pid, Allowance::kInterval)) {
    PERCH_RETURN_IF_ERROR(allowance.Check());
    if (FileSize(output).value_or(0) + FileSize(errors).value_or(0) > kMaxTetheredBytes) {
      return absl::ResourceExhaustedError("git printed too much");
    }
  }
  return absl::OkStatus();
}

}  // namespace

Allowance::Allowance(absl::Duration timeout, std::stop_token stop)
    : timeout_(timeout),
      deadline_(timeout == absl::ZeroDuration() ? absl::InfiniteFuture() : absl::Now() + timeout),
      stop_(std::move(stop)) {}

absl::Status Allowance::Check() const {
  if (stop_.stop_requested()) return absl::CancelledError("it was stopped");
  if (absl::Now() < deadline_) return absl::OkStatus();
  return absl::DeadlineExceededError("it took longer than " + absl::FormatDuration(timeout_));
}

absl::StatusOr<std::string> RunTethered(Program program, int lock_fd, const Allowance& allowance) {
  PERCH_RETURN_IF_ERROR(allowance.Check());
  const std::string name = program.argv[0];
  program.argv.insert(program.argv.begin(), {"/bin/sh", "-c", kTetherScript, "tether"});
  PERCH_ASSIGN_OR_RETURN(const UniqueFd output, MemoryFile(""));
  PERCH_ASSIGN_OR_RETURN(const UniqueFd errors, MemoryFile(""));
  PERCH_ASSIGN_OR_RETURN(const Pipe tether, MakePipe());
  PERCH_ASSIGN_OR_RETURN(const pid_t pid, Spawn(program, {-1, output.get(), errors.get(), lock_fd,
                                                          tether.read.get()}));

  const absl::Status ended = AwaitTethered(pid, output.get(), errors.get(), allowance);
  if (!ended.ok()) kill(-pid, SIGKILL);
  int wait_status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid, &wait_status, 0)) < 0) return ErrnoError("waitpid");
  PERCH_RETURN_IF_ERROR(ended);

  PERCH_ASSIGN_OR_RETURN(const uint64_t size,
                         FileSize(wait_status == 0 ? output.get() : errors.get()));
  if (wait_status == 0) return ReadAt(output.get(), 0, std::min(size, kMaxTetheredBytes));
  const uint64_t length = std::min(size, kQuotedErrorBytes);
  PERCH_ASSIGN_OR_RETURN(const std::string words, ReadAt(errors.get(), size - length, length));
  return absl::FailedPreconditionError(words.empty() ? name + " failed"
                                                     : OneLine(words, kQuotedErrorBytes));
}

}  // namespace perch
