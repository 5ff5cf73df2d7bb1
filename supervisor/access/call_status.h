#pragma once

#include <grpcpp/server_context.h>

#include "base/error_reason.h"
#include "base/text.h"

namespace perch {

// An error gets the trailer "perch-error" with its reason, by which a client also tells it from a
// lost connection.
inline grpc::Status ToGrpc(grpc::CallbackServerContext& context, const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  context.AddTrailingMetadata("perch-error", ReasonOf(status));
  return {static_cast<grpc::StatusCode>(status.code()),
          ToValidUtf8(Utf8Head(status.message(), 2000))};
}

}  // namespace perch
