// A small loopback HTTP server and client, which hide Boost.Beast from the other files.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace perch::fakes {

// Names are in lower case.
using Headers = std::map<std::string, std::string>;

// Empty if the header is absent.
std::string Header(const Headers& headers, const std::string& name);

using BodySink = std::function<void(const std::string&)>;

struct HttpRequest {
  std::string method;
  std::string target;
  Headers headers;
  std::string body;

  std::string Path() const { return target.substr(0, target.find('?')); }
};

struct HttpResponse {
  unsigned status = 200;
  Headers headers;
  // Several pieces are sent as one chunk each.
  std::vector<std::string> body;
  // If set, gives the sink each further piece as it comes. An error drops the connection.
  std::function<absl::Status(const BodySink&)> rest;
  double delay_seconds = 0;
  // Close the connection before the body's end is marked.
  bool drop = false;
  std::function<void()> on_sent;
};

HttpResponse JsonResponse(unsigned status, std::string body);

struct Url {
  std::string scheme;
  // Host and port.
  std::string authority;
  std::string target;
};

Url SplitUrl(const std::string& url);

// Sends a request whose target is a whole URL, which must be plain HTTP on loopback. Returns once
// the response's head has arrived; its body comes through `rest`.
absl::StatusOr<HttpResponse> Fetch(const HttpRequest& request);

// The same, but waits for the body and returns it as one piece.
absl::StatusOr<HttpResponse> FetchWhole(const HttpRequest& request);

// Called from one thread per connection.
using HttpHandler = std::function<HttpResponse(const HttpRequest&)>;

// Listens on 127.0.0.1, tells `on_listening` the port, and serves until the
// process ends. Returns only if it cannot listen.
absl::Status Serve(uint16_t port, const std::function<void(uint16_t)>& on_listening,
                   const HttpHandler& handler);

}  // namespace perch::fakes
