// The streaming calls on the artifact store.
#pragma once

#include "perch/v1/artifact_service.pb.h"
#include "perch/v1/daemon_service.pb.h"
#include "supervisor/api/calls.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Makes a PullStream, and has it pull.
template <typename Call, typename... Arguments>
Call* StartStream(Arguments&... arguments) {
  const auto call = std::make_shared<Call>(arguments...);
  call->Begin();
  call->Wake();
  return call.get();
}

grpc::ServerReadReactor<v1::PutArtifactRequest>* StartPut(grpc::CallbackServerContext& context,
                                                          Services& services,
                                                          v1::PutArtifactResponse& response);

grpc::ServerWriteReactor<v1::ReadArtifactResponse>* StartRead(
    grpc::CallbackServerContext& context, Services& services,
    const v1::ReadArtifactRequest& request);

grpc::ServerWriteReactor<v1::GrepArtifactResponse>* StartGrep(
    grpc::CallbackServerContext& context, Services& services,
    const v1::GrepArtifactRequest& request);

grpc::ServerWriteReactor<v1::ScrubStoreResponse>* StartScrub(grpc::CallbackServerContext& context,
                                                             Services& services);

}  // namespace perch
