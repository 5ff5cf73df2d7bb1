// The errors of this folder tell the kind of a source's fault by their code.
#pragma once

#include "base/status.h"
#include "base/text.h"
#include "perch/v1/knowledge.pb.h"

namespace perch {

inline absl::Status Misconfigured(absl::string_view detail) {
  return absl::InvalidArgumentError(detail);
}
inline absl::Status BadAnswer(absl::string_view detail) { return absl::DataLossError(detail); }
inline absl::Status NotStored(absl::string_view detail) { return absl::AbortedError(detail); }

inline v1::SourceFaultKind FaultKindOf(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kInvalidArgument:
      return v1::SOURCE_FAULT_KIND_MISCONFIGURED;
    case absl::StatusCode::kUnauthenticated:
      return v1::SOURCE_FAULT_KIND_UNAUTHORIZED;
    case absl::StatusCode::kDeadlineExceeded:
      return v1::SOURCE_FAULT_KIND_TIMEOUT;
    case absl::StatusCode::kOutOfRange:
      return v1::SOURCE_FAULT_KIND_TOO_LARGE;
    case absl::StatusCode::kDataLoss:
      return v1::SOURCE_FAULT_KIND_BAD_ANSWER;
    case absl::StatusCode::kCancelled:
      return v1::SOURCE_FAULT_KIND_CANCELLED;
    case absl::StatusCode::kAborted:
      return v1::SOURCE_FAULT_KIND_NOT_STORED;
    default:
      return v1::SOURCE_FAULT_KIND_UNREACHABLE;
  }
}

inline v1::SourceFault FaultOf(const absl::Status& error) {
  v1::SourceFault fault;
  fault.set_kind(FaultKindOf(error));
  fault.set_detail(ToValidUtf8(error.message()));
  return fault;
}

}  // namespace perch
