#pragma once

#include <functional>

#include "routing/http/stream.h"

namespace perch {

// A listening socket on 127.0.0.1, at a port that the kernel chose.
struct Listener {
  static absl::StatusOr<Listener> Open();

  UniqueFd socket;
  int port = 0;
};

// Answers one request. The connection closes unless it read the body and finished a response.
using HttpHandler = std::function<void(HttpStream& client, HttpHead request)>;

// Serves in the background until the process exits, with a thread for each connection. Where the
// kernel tells who connected, only this user and root are served.
void ServeForEver(Listener listener, HttpHandler handler);

}  // namespace perch
