// The checks of the hermetic and the pinned layer.
#pragma once

#include <string>

#include "perch/v1/check.pb.h"
#include "supervisor/canary/check/check.h"
#include "supervisor/canary/check/rig.h"

namespace perch {

// What one check runs with, and what it leaves beside its verdict.
struct CheckRun {
  // Returns OK.
  absl::Status Pass(absl::string_view seen) { return End(v1::CHECK_STATUS_PASS, seen); }
  absl::Status Skip(absl::string_view cause) { return End(v1::CHECK_STATUS_SKIPPED, cause); }
  absl::Status End(v1::CheckStatus status, absl::string_view detail) {
    result.set_status(status);
    result.set_detail(std::string(detail));
    return absl::OkStatus();
  }

  // Not yet started.
  Rig& rig;
  const CheckOptions& options;
  v1::CheckResult& result;
};

// Each ends in Pass, in Skip, or in an error that says what failed.
absl::Status CheckLifecycle(CheckRun& run);
absl::Status CheckCancellation(CheckRun& run);
absl::Status CheckFallback(CheckRun& run);
absl::Status CheckNoDuplicate(CheckRun& run);
absl::Status CheckKnowledge(CheckRun& run);
absl::Status CheckTelemetry(CheckRun& run);
absl::Status CheckShield(CheckRun& run);
absl::Status CheckRetrieval(CheckRun& run);
absl::Status CheckCorpus(CheckRun& run);

// Starts the rig's pinned proxy with no gateway, and adds its version and findings to `proxy`.
absl::Status ObserveUnshielded(Rig& rig, v1::CheckedProxy& proxy);

// Sets the status and the detail of `result`. `directory` is new and empty.
void RunLiveSmoke(const LiveUser& user, const std::string& directory, v1::CheckResult& result);

}  // namespace perch
