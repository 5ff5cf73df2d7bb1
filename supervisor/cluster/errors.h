// The errors by which nodes steer a request. Each has a reason, which travels as "perch-error".
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "base/error_reason.h"

namespace perch {

inline absl::Status NoQuorum(absl::string_view cause) {
  return WithReason(absl::UnavailableError(absl::StrCat("etcd does not answer: ", cause)),
                    "no-quorum");
}

inline absl::Status Unreachable(absl::string_view message) {
  return WithReason(absl::UnavailableError(message), "unreachable");
}
inline bool IsUnreachable(const absl::Status& status) { return ReasonOf(status) == "unreachable"; }

// The node claimed nothing, and another might take the session.
inline absl::Status Declined(absl::Status error) {
  return WithReason(std::move(error), "declined");
}
inline bool IsDeclined(const absl::Status& status) { return ReasonOf(status) == "declined"; }

// The key or the chat belongs to the node whose id is the message. No client sees this.
inline absl::Status MovedTo(const std::string& node_id) {
  return WithReason(absl::UnavailableError(node_id), "moved");
}
inline bool IsMoved(const absl::Status& status) { return ReasonOf(status) == "moved"; }

}  // namespace perch
