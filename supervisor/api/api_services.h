// The gRPC services of perch.v1. Their arguments must outlive them.
#pragma once

#include <memory>

#include "supervisor/dashboard/dashboard.h"
#include "supervisor/sessions/manager.h"
#include "supervisor/sessions/services.h"

namespace grpc {
class Service;
}

namespace perch {

std::shared_ptr<grpc::Service> MakeSessionService(Services& services, SessionManager& manager);
std::shared_ptr<grpc::Service> MakeArtifactService(Services& services);
std::shared_ptr<grpc::Service> MakeCanaryService(Services& services, SessionManager& manager);
std::shared_ptr<grpc::Service> MakeStyleService(Services& services);
// Shutdown sends this process SIGTERM.
std::shared_ptr<grpc::Service> MakeDaemonService(Services& services, SessionManager& manager,
                                                 Dashboard& dashboard);

}  // namespace perch
