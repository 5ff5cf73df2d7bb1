#pragma once

#include <optional>
#include <string>

#include "base/environment.h"
#include "base/status.h"

namespace perch {

struct Url {
  // An http or https URL. Errors do not quote it, since it may hold a password.
  static absl::StatusOr<Url> Parse(const std::string& text);
  static Url Loopback(int port) { return {.host = "127.0.0.1", .port = port}; }

  // As in a Host field, which leaves out the scheme's usual port unless `always_port`.
  std::string Authority(bool always_port = false) const;
  bool IsLoopback() const;

  bool tls = false;
  // "user:password", decoded.
  std::string user;
  // Without an IPv6 address's brackets.
  std::string host;
  int port = 0;
  // Without a final slash.
  std::string path;
};

// The forward proxy that HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY, in either case, choose
// for `url`. Plain HTTP to loopback takes none.
absl::StatusOr<std::optional<Url>> ForwardProxyFor(const Url& url, const Environment& environment);

}  // namespace perch
