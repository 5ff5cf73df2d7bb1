#pragma once

#include <string>

#include "base/environment.h"
#include "base/files.h"
#include "base/status.h"

namespace perch {

inline constexpr char kSocketName[] = "perch.sock";

// Where one daemon keeps everything. Paths are absolute.
struct Home {
  // PERCH_HOME if it is set. Otherwise the service's home, if this is the packaged perch and is run
  // by root or by the service's user. Otherwise the XDG directories. Creates nothing.
  static absl::StatusOr<Home> Find(const Environment& environment);

  // For a `command` that makes files in the home. Fails if the service could not use those.
  absl::Status CheckOwnedFor(absl::string_view command) const;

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
  std::string pin_cache() const {
    return visitor_cache.empty() ? JoinPath(directory, "pin-cache") : visitor_cache;
  }
  // The authority that issues the daemon's own certificate.
  std::string tls() const { return JoinPath(directory, "tls"); }
  // Holds the id of the node that this home is, once it has been in a cluster.
  std::string node_file() const { return JoinPath(directory, "node-id"); }
  // Copies of the repositories that sessions name by URL.
  std::string repositories() const { return JoinPath(directory, "repositories"); }
  std::string worktrees() const { return JoinPath(directory, "worktrees"); }

  std::string directory;
  std::string config_file;
  // It is the packaged service's, so no client starts its daemon.
  bool is_service = false;
  // Set if the service's home is not this user's. It takes what the user must not leave there.
  std::string visitor_cache;
};

}  // namespace perch
