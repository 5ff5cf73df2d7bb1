// The two calls that follow a session until it ends.
#pragma once

#include "perch/v1/session_service.pb.h"
#include "supervisor/api/calls.h"
#include "supervisor/sessions/manager.h"

namespace perch {

grpc::ServerUnaryReactor* StartWait(grpc::CallbackServerContext& context, Services& services,
                                    SessionManager& manager, const v1::WaitSessionRequest& request,
                                    v1::WaitSessionResponse& response);

grpc::ServerWriteReactor<v1::WatchSessionResponse>* StartWatch(
    grpc::CallbackServerContext& context, Services& services, SessionManager& manager,
    const v1::WatchSessionRequest& request);

}  // namespace perch
