#include "executors/keeper/leftovers.h"

#include <algorithm>
#include <csignal>
#include <iterator>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/process_table.h"
#include "executors/keeper/cgroup.h"
#include "policy/environment.h"

namespace perch {
namespace {

// The Unix session that the step led, or 0 if its number may have passed to another. A pid is not
// reused while a session of that number has members.
pid_t UnixSessionOf(const keeper::v1::StartMarker& marker) {
  const std::optional<ProcessInfo> leader = ReadProcess(marker.pid());
  return leader && leader->start_ticks != marker.start_ticks() ? 0 : marker.pid();
}

// Returns whether it found anything to kill.
bool KillMarked(const std::string& entry, const keeper::v1::StartMarker& marker) {
  std::vector<ProcessInfo> doomed =
      StartedWithVariable([&entry](absl::string_view candidate) { return candidate == entry; });
  std::erase_if(doomed, [](const ProcessInfo& process) { return process.pid == getpid(); });
  // Once a session has emptied, a stranger can get its number and leave members of its own.
  const pid_t unix_session = UnixSessionOf(marker);
  const auto is_member = [unix_session](const ProcessInfo& process) {
    return unix_session != 0 && process.unix_session == unix_session;
  };
  const std::optional<ProcessInfo> leader = ReadProcess(unix_session);
  if ((leader && is_member(*leader)) || std::ranges::any_of(doomed, is_member)) {
    // A signal to a group also reaches a child in mid-fork, so none of these outruns the lists.
    if (unix_session > 1 && unix_session != getpgrp()) kill(-unix_session, SIGSTOP);
    std::ranges::copy_if(AllProcesses(), std::back_inserter(doomed), is_member);
  }

  // Descendants are listed before any kill, which would cut their ancestry.
  for (size_t next = 0, roots = doomed.size(); next < roots; ++next) {
    const std::vector<ProcessInfo> descendants = DescendantsOf(doomed[next].pid);
    doomed.insert(doomed.end(), descendants.begin(), descendants.end());
  }
  bool found = false;
  for (const ProcessInfo& process : doomed) {
    if (process.zombie || process.pid == getpid()) continue;
    // One that has just exited by itself may have left a child.
    found |= SignalProcess(process, SIGKILL) || IsExitingOrGone(process.pid);
  }
  return found;
}

}  // namespace

void KillLeftovers(const std::string& session_id, const keeper::v1::StartMarker& marker) {
  if (!marker.boot_id().empty() && marker.boot_id() != BootId()) return;
  const absl::Time deadline = absl::Now() + absl::Seconds(5);
  const auto repeat_while = [deadline](const auto& condition) {
    while (condition() && absl::Now() < deadline) absl::SleepFor(absl::Milliseconds(2));
  };
  if (!marker.cgroup().empty()) {
    const Cgroup cgroup(marker.cgroup());
    cgroup.Kill();
    repeat_while([&cgroup] { return cgroup.populated(); });
    cgroup.Remove();
  }
  const std::string entry = absl::StrCat(kSessionIdVariable, "=", session_id);
  repeat_while([&] { return KillMarked(entry, marker); });
}

}  // namespace perch
