#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>

#include "routing/http/stream.h"

namespace perch {

// A listening socket.
struct Listener {
  // `address` is one of IPv4 or IPv6. For port 0 the kernel chooses one.
  static absl::StatusOr<Listener> Open(const std::string& address = "127.0.0.1", int port = 0);

  UniqueFd socket;
  int port = 0;
};

// Answers one request. The connection closes unless it read the body and finished a response.
using HttpHandler = std::function<void(HttpStream& client, HttpHead request)>;

struct ServingRules {
  // Otherwise, where the kernel tells who connected, only this user and root are served.
  bool admits_other_users = false;
  // In place of that rule, only this user is served, and nobody where the kernel does not tell.
  std::optional<uid_t> only_user;
  // The longest that one read or write may wait.
  absl::Duration peer_timeout = absl::InfiniteDuration();
};

// Serves in the background until the process exits, with a thread for each connection.
void ServeForEver(Listener listener, HttpHandler handler, ServingRules rules = {});

}  // namespace perch
