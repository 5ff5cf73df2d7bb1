// cgroup v2, which holds a session's processes even when its keeper is killed.
#pragma once

#include <string>

#include "base/status.h"
#include "base/unique_fd.h"
#include "perch/keeper/v1/keeper.pb.h"

namespace perch {

// The directory of this process's own cgroup, or "" if cgroup v2 is not mounted.
std::string OwnCgroup();

// Readies `parent` to hold sessions, and tells whether the kernel will enforce their limits there.
// Fails unless this process can make cgroups in it, start processes in those, and kill them. It
// tries one called `probe_name`, which replaces any that a killed daemon left.
absl::StatusOr<bool> PrepareCgroupParent(const std::string& parent, const std::string& probe_name);

class Cgroup {
 public:
  explicit Cgroup(std::string path) : path_(std::move(path)) {}

  // Creates the cgroup and opens its directory.
  absl::StatusOr<UniqueFd> Create() const;

  // Each returns whether the kernel now enforces the limit.
  bool LimitMemory(uint64_t bytes) const;
  bool LimitProcesses(uint32_t count) const;
  // The limit that the kernel has had to enforce, if any.
  v1::ExitReason Breach() const;

  // Sends SIGKILL to everything in it, with no race against forks.
  void Kill() const;
  bool populated() const { return Counter("cgroup.events", "populated") > 0; }
  // Removes it, with any cgroups that its processes made. It must be empty.
  void Remove() const;

 private:
  bool Set(absl::string_view file, absl::string_view value) const;
  uint64_t Counter(absl::string_view file, absl::string_view name) const;

  std::string path_;
};

}  // namespace perch
