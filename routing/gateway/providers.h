#pragma once

#include <map>
#include <memory>
#include <string>

#include "perch/gateway/v1/gateway.pb.h"
#include "routing/http/client.h"

namespace perch {

// One provider's server, or the user's own gateway in its place.
class Provider {
 public:
  // `api_url` stands for "/v1". A wrong URL or forward proxy is an error only for a request.
  Provider(const std::string& api_url, const Environment& environment);

  // Why it cannot be used, if so. Nothing else may be called then.
  const absl::Status& status() const { return status_; }
  HttpClient& client() { return *client_; }
  // The target on the server for one such as "/v1/messages?beta=true".
  std::string TargetFor(absl::string_view target) const;

 private:
  absl::Status status_;
  std::unique_ptr<HttpClient> client_;
};

// A session's providers, by name. Safe to call from any thread.
class Providers {
 public:
  explicit Providers(const gateway::v1::Plan& plan);

  // Null if the session has no such provider.
  Provider* Find(absl::string_view name, bool chatgpt_login);

 private:
  std::map<std::pair<std::string, bool>, Provider> providers_;
};

}  // namespace perch
