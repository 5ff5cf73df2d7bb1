#pragma once

#include <memory>
#include <string>
#include <vector>

#include "supervisor/sessions/services.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace perch {

// Serves `api`, with health and reflection, on the home's socket, and with TLS on TCP if the config
// asks for that. `tcp_address` then gets the address. It changes the umask for a moment, so no
// other thread may make files meanwhile.
absl::StatusOr<std::unique_ptr<grpc::Server>> StartApiServer(
    const Services& services, int home_fd, const std::vector<std::shared_ptr<grpc::Service>>& api,
    std::string& tcp_address);

}  // namespace perch
