// A small loopback HTTP server, which hides Boost.Beast from the other files.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace perch::fakes {

struct HttpRequest {
  std::string method;
  std::string target;
  // Names are in lower case.
  std::map<std::string, std::string> headers;
  std::string body;
};

struct HttpResponse {
  unsigned status = 200;
  std::map<std::string, std::string> headers;
  // Several pieces are sent as one chunk each.
  std::vector<std::string> body;
  double delay_seconds = 0;
  // Close the connection before the body's end is marked.
  bool drop = false;
};

// Called from one thread per connection.
using HttpHandler = std::function<HttpResponse(const HttpRequest&)>;

// Listens on 127.0.0.1, tells `on_listening` the port, and serves until the
// process ends. Returns only if it cannot listen.
absl::Status Serve(uint16_t port, const std::function<void(uint16_t)>& on_listening,
                   const HttpHandler& handler);

}  // namespace perch::fakes
