// Doing things with another user's rights, and no more.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/environment.h"
#include "base/status.h"
#include "base/unique_fd.h"

namespace perch {

struct UnixUser {
  bool operator==(const UnixUser&) const = default;

  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home;
  std::string shell;
};

// Asks the machine's accounts, and so may block.
absl::StatusOr<UnixUser> FindUnixUser(const std::string& name);

// `environment` with the user's HOME, USER, LOGNAME and SHELL, and without the variables that would
// lead its programs to someone else's files.
Environment EnvironmentOf(const UnixUser& user, Environment environment);

// FAILED_PRECONDITION names the capabilities that this process lacks to run, and to end, another
// user's processes.
absl::Status CheckCanSwitchUsers();

// While one lives, its thread reaches files with the user's rights alone, and Spawn runs programs
// as the user. The thread must meanwhile start no other, and open none of the process's own files.
class ActingAs {
 public:
  // Changes nothing without a user, or if the thread already acts as this one.
  static absl::StatusOr<ActingAs> Begin(const std::optional<UnixUser>& user);
  // Whom the thread acts as, or null.
  static const UnixUser* Current();

  ActingAs(ActingAs&& other) noexcept : began_(std::exchange(other.began_, false)) {}
  ActingAs& operator=(ActingAs&&) = delete;
  ~ActingAs();

 private:
  ActingAs() = default;

  bool began_ = false;
};

// For a child between fork and exec. It becomes the user for good, with no capability and no way
// to gain one. False, with errno, if any part failed.
bool BecomeUser(const UnixUser& user);

// From now on, what this thread executes inherits none of its ambient capabilities, unless a
// LendingCapabilities lives.
void WithholdCapabilities();

// While one lives, what its thread executes can switch users if this process can.
class LendingCapabilities {
 public:
  LendingCapabilities();
  LendingCapabilities(const LendingCapabilities&) = delete;
  LendingCapabilities& operator=(const LendingCapabilities&) = delete;
  ~LendingCapabilities();
};

// These are for a path that a session can write. They never wait for a pipe's other end, and while
// the thread acts as a user they refuse /proc, where a link would reach this process's open files.

// As open(2). Not valid, with errno, if it fails.
UniqueFd OpenUntrusted(const std::string& path, int flags);
// As ReadFile and WriteFile, for a regular file only.
absl::StatusOr<std::string> ReadUntrusted(const std::string& path, size_t max_bytes);
absl::Status WriteUntrusted(const std::string& path, absl::string_view content);

}  // namespace perch
