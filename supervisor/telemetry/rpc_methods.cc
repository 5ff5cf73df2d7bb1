#include "supervisor/telemetry/rpc_methods.h"

#include "perch/v1/access_service.pb.h"
#include "perch/v1/artifact_service.pb.h"
#include "perch/v1/backup_service.pb.h"
#include "perch/v1/canary_service.pb.h"
#include "perch/v1/cluster_service.pb.h"
#include "perch/v1/daemon_service.pb.h"
#include "perch/v1/session_service.pb.h"
#include "perch/v1/style_service.pb.h"

namespace perch {

using google::protobuf::MethodDescriptor;

const std::vector<const MethodDescriptor*>& RpcMethods() {
  static const auto* const kMethods = [] {
    auto* methods = new std::vector<const MethodDescriptor*>;
    for (const auto* request :
         {v1::StartSessionRequest::descriptor(), v1::PutArtifactRequest::descriptor(),
          v1::StartCanaryRequest::descriptor(), v1::GetStatusRequest::descriptor(),
          v1::GetChatStyleRequest::descriptor(), v1::GetCallerRequest::descriptor(),
          v1::CreateBackupRequest::descriptor(), v1::ListNodesRequest::descriptor()}) {
      const auto& service = *request->file()->service(0);
      for (int index = 0; index < service.method_count(); ++index) {
        methods->push_back(service.method(index));
      }
    }
    return methods;
  }();
  return *kMethods;
}

}  // namespace perch
