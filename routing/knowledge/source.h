// A Memory or Context server, as a client of MCP sees it.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/status.h"
#include "base/units.h"
#include "perch/gateway/v1/gateway.pb.h"
#include "routing/knowledge/source_fault.h"
#include "routing/wire/json.h"

namespace perch {

struct SourceRequest {
  absl::Status CheckCancelled() const {
    return cancelled != nullptr && *cancelled ? absl::CancelledError("cancelled")
                                              : absl::OkStatus();
  }

  absl::string_view method;
  // A JSON object.
  absl::string_view parameters;
  bool is_write = false;
  // Once true, the answer is no longer wanted. May be null.
  const std::atomic<bool>* cancelled = nullptr;
};

struct SourceAnswer {
  static SourceAnswer NotDone(absl::Status fault) {
    return {.outcome = v1::CALL_OUTCOME_NOT_DONE, .fault = std::move(fault)};
  }
  static SourceAnswer Unknown(absl::Status fault) {
    return {.outcome = v1::CALL_OUTCOME_UNKNOWN, .fault = std::move(fault)};
  }
  // From a JSON-RPC response.
  static SourceAnswer Of(JsonSpan response);

  bool answered() const { return outcome == v1::CALL_OUTCOME_ANSWERED; }

  v1::CallOutcome outcome = v1::CALL_OUTCOME_UNSPECIFIED;
  // The response's `result`, or its `error`, as it came.
  std::string json;
  bool is_error = false;
  // Why there is no answer, or only an error that another source might not give. It quotes nothing
  // that the server said.
  absl::Status fault;
};

// The most that a transport reads for one answer: its `max_result`, and room for the envelope.
inline uint64_t MaxResponseBytes(const gateway::v1::Source& plan) {
  return plan.max_result_bytes() + 1024;
}

inline absl::Status TooLarge(const gateway::v1::Source& plan) {
  return absl::OutOfRangeError("its answer is over the max_result of " +
                               FormatSize(plan.max_result_bytes()));
}

inline absl::Status TimedOut(absl::Duration timeout) {
  return absl::DeadlineExceededError("it did not answer within " + absl::FormatDuration(timeout));
}

// Safe to call from any thread.
class SourceClient {
 public:
  virtual ~SourceClient() = default;

  // Opens the MCP session if need be. A write reaches the server at most once.
  virtual SourceAnswer Send(const SourceRequest& request) = 0;
  // Ends the MCP session.
  virtual void Close() = 0;
};

// `plan` must outlive the result.
std::unique_ptr<SourceClient> MakeHttpSource(const gateway::v1::Source& plan);
std::unique_ptr<SourceClient> MakeKeptSource(const gateway::v1::Source& plan);

}  // namespace perch
