#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/process_table.h"
#include "base/unique_fd.h"
#include "base/unix_user.h"
#include "executors/keeper/cgroup.h"
#include "perch/keeper/v1/keeper.pb.h"

namespace perch {

// Every process under this keeper. The keeper is their subreaper, so none leaves the family by
// calling setsid or by forking twice.
class Family {
 public:
  // Uses a new cgroup at `cgroup_path` too, if that is not empty and can be made. With a `user`,
  // every step runs as that one.
  Family(const std::string& cgroup_path, const keeper::v1::Limits& limits,
         std::optional<UnixUser> user);
  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;
  ~Family();

  // From now on this child, with all under it, is not of the family. 0 exempts none.
  void Exempt(pid_t pid) { exempt_ = pid; }

  struct Spawned {
    pid_t pid = 0;
    // If not 0, nothing ran.
    int error_number = 0;
    // The error is from becoming the user.
    bool switch_failed = false;
  };
  // Starts the step in a Unix session of its own. It gets SIGKILL if the keeper dies.
  Spawned Spawn(const keeper::v1::Step& step, int stdout_fd, int stderr_fd);

  // Collects those that have exited, and returns the wait status of `leader` if it is among them.
  std::optional<int> Reap(pid_t leader);
  // The last Reap found nobody left.
  bool empty() const { return empty_; }

  void Signal(int signal) const;

  bool has_limits() const { return memory_limit_ != 0 || process_limit_ != 0; }
  // The limit that is, or under a cgroup's controllers ever was, exceeded.
  v1::ExitReason Breach() const;

  // Whether a process that started at `ticks` or later runs outside the Unix session of `leader`,
  // as the agents' shell commands do.
  bool RunsCommandSince(pid_t leader, uint64_t ticks) const;

 private:
  pid_t Fork();
  std::vector<ProcessInfo> Members() const;

  std::optional<UnixUser> user_;
  std::optional<Cgroup> cgroup_;
  UniqueFd cgroup_directory_;
  uint64_t memory_limit_;
  uint32_t process_limit_;
  bool kernel_enforces_limits_ = false;
  bool empty_ = true;
  pid_t exempt_ = 0;
  bool leader_has_exited_ = false;
};

}  // namespace perch
