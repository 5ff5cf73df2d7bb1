// A user's TASKS.toml. docs/canary.md describes each key.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"
#include "perch/v1/canary.pb.h"

namespace perch {

struct BenchTask {
  std::string name;
  // An absolute path.
  std::string repository;
  std::string commit = "HEAD";
  std::string prompt;
  std::string check;
  // Zero leaves the configured one.
  absl::Duration timeout;
};

struct BenchFile {
  // Equal for files that describe the same experiment, however long it may go on.
  std::string Fingerprint() const;

  v1::CanarySpec spec;
  std::vector<BenchTask> tasks;
  // Zero if the file has none.
  double budget_usd = 0;
  // Zero means no limit.
  uint32_t max_repeats = 0;
  uint32_t parallel = 2;
};

// An error is INVALID_ARGUMENT, and names the file and the cause.
absl::StatusOr<BenchFile> LoadBenchFile(const std::string& path);

}  // namespace perch
