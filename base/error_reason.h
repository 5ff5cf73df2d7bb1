// A word on an error, for programs that must tell apart two errors of one code.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace perch {

inline constexpr char kReasonPayload[] = "perch/reason";

inline absl::Status WithReason(absl::Status error, absl::string_view reason) {
  error.SetPayload(kReasonPayload, absl::Cord(reason));
  return error;
}

// "other" if it was given none.
inline std::string ReasonOf(const absl::Status& error) {
  return std::string(error.GetPayload(kReasonPayload).value_or(absl::Cord("other")));
}

}  // namespace perch
