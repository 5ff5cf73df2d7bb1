// The way to perch-source-keeper, which holds one stdio server for all the sessions that use it.
// docs/keeper-protocol.md has the contract.
#pragma once

#include <string>

#include "base/environment.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "perch/gateway/v1/gateway.pb.h"

namespace perch {

// In the keeper's directory. The keeper inherits that, locked, and the socket, listening.
inline constexpr char kSourceSocketName[] = "socket";
inline constexpr int kSourceLockFd = 3;
inline constexpr int kSourceListenerFd = 4;
// A keeper sends this to each connection, on a line, and then stays until that closes.
inline constexpr uint32_t kSourceProtocolVersion = 1;

// Starts `program` as the keeper of `directory`, unless one lives there. On OK it waits a while for
// a gateway. Returns the pid for the caller to reap, or 0. FAILED_PRECONDITION if the one that
// lives there was started under another `token_digest`, or is of a later release. It blocks.
absl::StatusOr<pid_t> EnsureSourceKeeper(const std::string& program, const Environment& environment,
                                         const std::string& directory,
                                         const std::string& token_digest,
                                         const gateway::v1::SourceKeeperPlan& plan);

}  // namespace perch
