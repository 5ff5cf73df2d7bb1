// Counts the API's calls by the status that each ends with.
#pragma once

#include <grpcpp/support/server_interceptor.h>

#include "supervisor/telemetry/metrics.h"

namespace perch {

class CallCounter final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit CallCounter(Metrics& metrics) : metrics_(metrics) {}

  // Null for health, reflection and methods that do not exist. gRPC owns the result.
  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* call) override {
    const std::optional<RpcMethod> method = FindRpcMethod(absl::NullSafeStringView(call->method()));
    return method ? new OneCall(metrics_, *method) : nullptr;
  }

 private:
  class OneCall final : public grpc::experimental::Interceptor {
   public:
    OneCall(Metrics& metrics, RpcMethod method) : metrics_(metrics), method_(method) {}

    void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
      using Hook = grpc::experimental::InterceptionHookPoints;
      if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_STATUS)) {
        metrics_.CountCall(method_,
                           static_cast<absl::StatusCode>(batch->GetSendStatus().error_code()));
      }
      batch->Proceed();
    }

   private:
    Metrics& metrics_;
    const RpcMethod method_;
  };

  Metrics& metrics_;
};

}  // namespace perch
