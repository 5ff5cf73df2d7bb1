#include "base/process_table.h"

#include <poll.h>
#include <sys/syscall.h>

#include <ctime>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/steady_time.h"

namespace perch {
namespace {

constexpr size_t kMaxProcFileBytes = 16 << 20;

// A process can vanish at any moment, so a file that cannot be read counts as empty.
std::string ProcFile(pid_t pid, absl::string_view name) {
  return ReadFile(absl::StrCat("/proc/", pid, "/", name), kMaxProcFileBytes).value_or("");
}

std::vector<pid_t> NumberedEntries(const std::string& directory) {
  std::vector<pid_t> numbers;
  for (const std::string& name : ListDirectory(directory).value_or(std::vector<std::string>())) {
    if (pid_t number = 0; absl::SimpleAtoi(name, &number)) numbers.push_back(number);
  }
  return numbers;
}

std::vector<ProcessInfo> ChildrenOf(pid_t parent) {
  std::vector<ProcessInfo> children;
  for (const pid_t thread : NumberedEntries(absl::StrCat("/proc/", parent, "/task"))) {
    const std::string list = ProcFile(parent, absl::StrCat("task/", thread, "/children"));
    for (const absl::string_view word : absl::StrSplit(list, ' ', absl::SkipWhitespace())) {
      pid_t pid = 0;
      if (!absl::SimpleAtoi(word, &pid)) continue;
      const std::optional<ProcessInfo> child = ReadProcess(pid);
      if (child && child->parent == parent) children.push_back(*child);
    }
  }
  return children;
}

// The last that the kernel gave out, to a process or a thread. 0 if it is unknown.
pid_t NewestPid() {
  const std::string load = ReadFile("/proc/loadavg", 256).value_or("");
  pid_t pid = 0;
  return absl::SimpleAtoi(load.substr(load.rfind(' ') + 1), &pid) ? pid : 0;
}

enum class Look {
  kClear,
  // It may have left a child that the listing came too early for.
  kGone,
  kInExec,
};

Look LookAt(pid_t pid, absl::FunctionRef<bool(absl::string_view)> matches, uint64_t since_ticks,
            std::vector<ProcessInfo>& found) {
  const std::optional<ProcessInfo> before = ReadProcess(pid);
  if (before && before->start_ticks < since_ticks) return Look::kClear;
  const absl::StatusOr<std::string> read =
      ReadFile(absl::StrCat("/proc/", pid, "/environ"), kMaxProcFileBytes);
  const std::string variables = read.value_or("");
  for (const absl::string_view entry : absl::StrSplit(variables, '\0')) {
    if (!before || !matches(entry)) continue;
    found.push_back(*before);
    return Look::kClear;
  }
  const std::optional<ProcessInfo> after = ReadProcess(pid);
  if (!after || !after->has_memory) return Look::kGone;
  // A read that meets an exec gives a part of the variables, or none.
  return !read.ok() || after->environment_bytes == variables.size() ? Look::kClear : Look::kInExec;
}

}  // namespace

std::optional<ProcessInfo> ReadProcess(pid_t pid) {
  const std::string stat = ProcFile(pid, "stat");
  // The second field is the program's name, which may hold blanks and brackets.
  const size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  const std::vector<absl::string_view> fields =
      absl::StrSplit(absl::string_view(stat).substr(name_end + 2), ' ');
  // Numbered as in proc(5).
  const auto field = [&fields](size_t number) { return fields[number - 3]; };
  ProcessInfo process{.pid = pid};
  uint64_t pages = 0;
  uint64_t environment_start = 0;
  uint64_t environment_end = 0;
  if (fields.size() < 49 || !absl::SimpleAtoi(field(4), &process.parent) ||
      !absl::SimpleAtoi(field(6), &process.unix_session) ||
      !absl::SimpleAtoi(field(20), &process.threads) ||
      !absl::SimpleAtoi(field(22), &process.start_ticks) || !absl::SimpleAtoi(field(24), &pages) ||
      !absl::SimpleAtoi(field(50), &environment_start) ||
      !absl::SimpleAtoi(field(51), &environment_end)) {
    return std::nullopt;
  }
  process.resident_bytes = pages * sysconf(_SC_PAGESIZE);
  // A process whose first thread has exited shows as a zombie while the others run on.
  process.zombie = field(3) == "Z" && process.threads <= 1;
  process.has_memory = field(23) != "0";
  // The start of its code is the last that exec sets.
  if (field(26) != "0") process.environment_bytes = environment_end - environment_start;
  return process;
}

bool IsExitingOrGone(pid_t pid) { return !ReadProcess(pid).value_or(ProcessInfo()).has_memory; }

std::vector<ProcessInfo> AllProcesses() {
  std::vector<ProcessInfo> processes;
  for (const pid_t pid : NumberedEntries("/proc")) {
    if (const std::optional<ProcessInfo> process = ReadProcess(pid)) processes.push_back(*process);
  }
  return processes;
}

std::vector<ProcessInfo> DescendantsOf(pid_t root) {
  static const bool kKernelListsChildren = PathExists("/proc/thread-self/children");
  std::map<pid_t, std::vector<ProcessInfo>> by_parent;
  if (!kKernelListsChildren) {
    for (const ProcessInfo& process : AllProcesses()) by_parent[process.parent].push_back(process);
  }
  std::vector<ProcessInfo> found;
  const auto add_children = [&](pid_t parent) {
    const std::vector<ProcessInfo> children =
        kKernelListsChildren ? ChildrenOf(parent) : std::move(by_parent[parent]);
    found.insert(found.end(), children.begin(), children.end());
  };
  add_children(root);
  for (size_t next = 0; next < found.size(); ++next) add_children(found[next].pid);
  return found;
}

uint64_t TicksSinceBoot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  const uint64_t per_second = sysconf(_SC_CLK_TCK);
  return now.tv_sec * per_second + now.tv_nsec * per_second / 1'000'000'000;
}

std::string BootId() {
  return std::string(
      absl::StripAsciiWhitespace(ReadFile("/proc/sys/kernel/random/boot_id", 64).value_or("")));
}

std::vector<ProcessInfo> StartedWithVariable(absl::FunctionRef<bool(absl::string_view)> matches,
                                             uint64_t since_ticks) {
  const absl::Time give_up = SteadyNow() + absl::Seconds(1);
  std::vector<ProcessInfo> found;
  std::set<pid_t> judged;
  while (found.empty() && SteadyNow() < give_up) {
    bool settled = true;
    for (const pid_t pid : NumberedEntries("/proc")) {
      if (judged.contains(pid)) continue;
      const Look look = LookAt(pid, matches, since_ticks, found);
      if (look != Look::kInExec) judged.insert(pid);
      settled &= look == Look::kClear;
    }
    if (settled || !found.empty()) break;
    // A process that keeps handing over to a child may not live as long as a listing takes.
    LookAt(NewestPid(), matches, since_ticks, found);
    // It may be a thread, and then a listing has its process.
    std::erase_if(found, [](const ProcessInfo& process) { return process.threads > 1; });
  }
  return found;
}

uint64_t ProportionalBytes(const ProcessInfo& process) {
  const std::string rollup = ProcFile(process.pid, "smaps_rollup");
  for (absl::string_view line : absl::StrSplit(rollup, '\n')) {
    uint64_t kibibytes = 0;
    if (absl::ConsumePrefix(&line, "Pss:") && absl::ConsumeSuffix(&line, "kB") &&
        absl::SimpleAtoi(line, &kibibytes)) {
      return kibibytes << 10;
    }
  }
  return process.resident_bytes;
}

UniqueFd OpenPidFd(pid_t pid) {
  return UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
}

bool SignalProcess(const ProcessInfo& process, int signal) {
  // Open first and check second: the descriptor then names the process that was checked.
  const UniqueFd handle = OpenPidFd(process.pid);
  const std::optional<ProcessInfo> current = ReadProcess(process.pid);
  return handle.valid() && current && current->start_ticks == process.start_ticks &&
         syscall(SYS_pidfd_send_signal, handle.get(), signal, nullptr, 0) == 0;
}

bool AwaitExit(pid_t pid, absl::Duration timeout) {
  const UniqueFd handle = OpenPidFd(pid);
  if (!handle.valid()) return errno == ESRCH;
  pollfd exited{.fd = handle.get(), .events = POLLIN};
  const timespec limit = absl::ToTimespec(timeout);
  return TEMP_FAILURE_RETRY(ppoll(&exited, 1, &limit, nullptr)) > 0;
}

}  // namespace perch
