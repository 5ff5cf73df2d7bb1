#include "executors/keeper/cgroup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"

namespace perch {
namespace {

bool IsCgroup(const std::string& path) {
  struct statfs info{};
  return statfs(path.c_str(), &info) == 0 && info.f_type == CGROUP2_SUPER_MAGIC;
}

// The rest of the first line of the file that starts with `prefix`.
std::string LineAfter(const std::string& path, absl::string_view prefix) {
  const std::string content = ReadFile(path, 1 << 16).value_or("");
  for (absl::string_view line : absl::StrSplit(content, '\n')) {
    if (absl::ConsumePrefix(&line, prefix)) return std::string(line);
  }
  return "";
}

bool WriteControlFile(const std::string& path, absl::string_view value) {
  const absl::StatusOr<UniqueFd> file = OpenFile(path, O_WRONLY);
  return file.ok() && WriteAll(file->get(), value).ok();
}

// Making a cgroup takes less than putting a process in it, which needs write access to an ancestor
// that it shares with our own. Container runtimes may also filter clone3.
absl::Status TryProcessIn(const std::string& parent, int directory) {
  clone_args arguments{.flags = CLONE_INTO_CGROUP, .cgroup = static_cast<uint64_t>(directory)};
  const auto pid = static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof arguments));
  // Not _exit, where a sanitizer would take locks that other threads held at the clone.
  if (pid == 0) syscall(SYS_exit_group, 0);
  if (pid > 0) {
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, __WALL));
    return absl::OkStatus();
  }
  const bool is_outside = errno == EACCES;
  const absl::Status error = ErrnoError(absl::StrCat("cannot start a process under ", parent));
  return absl::FailedPreconditionError(absl::StrCat(
      error.message(), is_outside ? "; run the daemon inside the same delegated subtree" : ""));
}

}  // namespace

std::string OwnCgroup() {
  const std::string own = LineAfter("/proc/self/cgroup", "0::");
  for (const char* mount : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
    if (!own.empty() && IsCgroup(mount)) return absl::StrCat(mount, own == "/" ? "" : own);
  }
  return "";
}

absl::StatusOr<bool> PrepareCgroupParent(const std::string& parent, const std::string& probe_name) {
  if (!IsCgroup(parent)) {
    return absl::FailedPreconditionError(absl::StrCat(parent, " is not a cgroup v2 directory"));
  }
  // This fails, and changes nothing, unless the controllers are delegated and no process lives in
  // `parent` itself.
  WriteControlFile(JoinPath(parent, "cgroup.subtree_control"), "+memory +pids");

  const std::string path = JoinPath(parent, probe_name);
  const Cgroup probe(path);
  PERCH_ASSIGN_OR_RETURN(const UniqueFd directory, probe.Create());
  const absl::Status can_enter = TryProcessIn(parent, directory.get());
  const bool can_kill = PathExists(JoinPath(path, "cgroup.kill"));
  const bool has_limits = probe.LimitMemory(1 << 30) && probe.LimitProcesses(1);
  probe.Remove();
  if (!can_kill) return absl::FailedPreconditionError("cgroups need Linux 5.14 or later");
  PERCH_RETURN_IF_ERROR(can_enter);
  return has_limits;
}

absl::StatusOr<UniqueFd> Cgroup::Create() const {
  PERCH_RETURN_IF_ERROR(MakeDirectory(path_));
  // Programs such as the JVM read their cgroup's limits, whichever user they run as.
  chmod(path_.c_str(), 0755);
  return OpenDirectory(path_);
}

bool Cgroup::LimitMemory(uint64_t bytes) const {
  if (!Set("memory.max", absl::StrCat(bytes))) return false;
  Set("memory.swap.max", "0");
  Set("memory.oom.group", "1");
  return true;
}

bool Cgroup::LimitProcesses(uint32_t count) const { return Set("pids.max", absl::StrCat(count)); }

v1::ExitReason Cgroup::Breach() const {
  // "oom" counts this cgroup's own limit. "oom_kill" would count the machine's shortage too.
  if (Counter("memory.events", "oom") > 0) return v1::EXIT_REASON_MEMORY_LIMIT;
  if (Counter("pids.events", "max") > 0) return v1::EXIT_REASON_PROCESS_LIMIT;
  return v1::EXIT_REASON_UNSPECIFIED;
}

void Cgroup::Kill() const { Set("cgroup.kill", "1"); }

void Cgroup::Remove() const {
  if (rmdir(path_.c_str()) == 0 || errno != EBUSY) return;
  for (const std::string& name : ListDirectory(path_).value_or(std::vector<std::string>())) {
    Cgroup(JoinPath(path_, name)).Remove();
  }
  rmdir(path_.c_str());
}

bool Cgroup::Set(absl::string_view file, absl::string_view value) const {
  return WriteControlFile(JoinPath(path_, file), value);
}

uint64_t Cgroup::Counter(absl::string_view file, absl::string_view name) const {
  uint64_t value = 0;
  const std::string text = LineAfter(JoinPath(path_, file), absl::StrCat(name, " "));
  return absl::SimpleAtoi(text, &value) ? value : 0;
}

}  // namespace perch
