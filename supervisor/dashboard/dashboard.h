// The daemon's HTTP side: the dashboard, /metrics and /healthz. docs/dashboard.md lists the routes.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "perch/v1/daemon_service.pb.h"
#include "policy/config.h"
#include "supervisor/access/caller.h"
#include "supervisor/dashboard/access.h"

namespace perch {

// Safe to call from any thread.
class Dashboard {
 public:
  // They are called on threads of its own, and may block.
  struct Sources {
    // The daemon's, as gRPC names it.
    std::string api_address;
    std::function<std::string()> metrics;
    std::function<absl::Status()> health;
  };

  // `database` and `tokens` must outlive this.
  Dashboard(HttpConfig config, Database& database, const TokenRegistry& tokens, Sources sources);
  // Waits for the requests that are being answered, and answers no more. Stop the API first.
  ~Dashboard();

  // Listens if it does not yet. Nothing else depends on that, so the reason why not is only
  // reported.
  v1::HttpStatus Listen();
  // The page's address, with a code that signs one browser in as `caller`.
  absl::StatusOr<v1::CreateDashboardLinkResponse> NewLink(
      const v1::CreateDashboardLinkRequest& request, const Caller& caller);

 private:
  class Site;
  // Shared with the listener's threads, which last until the process exits.
  std::shared_ptr<Site> site_;
};

}  // namespace perch
