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
std::shared_ptr<grpc::Service> MakeCanaryService(Services& services);
std::shared_ptr<grpc::Service> MakeClusterService(Services& services);
std::shared_ptr<grpc::Service> MakeStyleService(Services& services);
std::shared_ptr<grpc::Service> MakeAccessService(Services& services);
std::shared_ptr<grpc::Service> MakeBackupService(Services& services);
// Shutdown sends this process SIGTERM. `tcp_address` is read on the loop's thread.
std::shared_ptr<grpc::Service> MakeDaemonService(Services& services, SessionManager& manager,
                                                 Dashboard& dashboard,
                                                 const std::string& tcp_address);

}  // namespace perch
