#pragma once

#include <string>

#include "base/environment.h"
#include "base/files.h"
#include "base/status.h"

namespace perch {

inline constexpr char kSocketName[] = "perch.sock";

// Where one daemon keeps everything. Paths are absolute.
struct Home {
  // PERCH_HOME if it is set, and otherwise the XDG directories. Creates nothing.
  static absl::StatusOr<Home> Find(const Environment& environment);

  std::string socket() const { return JoinPath(directory, kSocketName); }
  // The daemon holds a flock on this file for as long as it runs.
  std::string lock_file() const { return JoinPath(directory, "daemon.lock"); }
  // The stderr of a daemon that a client started.
  std::string log_file() const { return JoinPath(directory, "daemon.log"); }
  std::string journal() const { return JoinPath(directory, "journal"); }
  std::string sessions() const { return JoinPath(directory, "sessions"); }
  std::string artifacts() const { return JoinPath(directory, "artifacts"); }
  // For files that no daemon needs from the one before it.
  std::string scratch() const { return JoinPath(directory, "scratch"); }
  // What proxies keep for a session or a chat.
  std::string leases() const { return JoinPath(directory, "leases"); }
  // The sockets of the keepers of stdio servers for Memory and Context.
  std::string sources() const { return JoinPath(directory, "sources"); }
  // What makes a pinned virtual environment quick to check and to start. It can be deleted.
  std::string pin_cache() const { return JoinPath(directory, "pin-cache"); }
  std::string worktrees() const { return JoinPath(directory, "worktrees"); }

  std::string directory;
  std::string config_file;
};

}  // namespace perch
