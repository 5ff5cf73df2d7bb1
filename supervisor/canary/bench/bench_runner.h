#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "supervisor/canary/bench/bench_file.h"
#include "supervisor/client/client.h"

namespace perch {

// Runs a bench's blocks through the public API. It keeps no state of its own: the order follows
// from the canary's id and each run has a key, so another runner goes on where this one was
// interrupted.
class BenchRunner {
 public:
  // Told of each run as it ends.
  using Watcher = std::function<void(const v1::Session&, const v1::CanaryReport&)>;

  // `file` and `client` must outlive this. `environment` is the agents'.
  BenchRunner(const BenchFile& file, Client& client, v1::Canary canary, v1::Environment environment)
      : file_(file),
        client_(client),
        canary_(std::move(canary)),
        environment_(std::move(environment)) {}

  // Until every arm has a verdict, or a limit is reached. Returns why it stopped, in words.
  // FAILED_PRECONDITION if a run was blocked by something that the operator must supply.
  absl::StatusOr<std::string> Run(const Watcher& watcher);

 private:
  // Of one block, by arm.
  using Runs = std::map<std::string, v1::Session>;

  const BenchTask& TaskOf(uint64_t block);
  std::string KeyOf(uint64_t block, const std::string& arm) const;
  absl::StatusOr<Runs> FindRuns(uint64_t block);
  bool Wants(int arm) const;
  std::optional<std::string> WhyStop(uint64_t block) const;
  absl::Status RunBlock(uint64_t block, const Runs& earlier, const Watcher& watcher);
  absl::Status Start(uint64_t block, const std::string& arm, const v1::Session* earlier);
  absl::Status FinishOldest(const Watcher& watcher);
  absl::Status Refresh();

  const BenchFile& file_;
  Client& client_;
  const v1::Canary canary_;
  const v1::Environment environment_;
  v1::CanaryReport report_;
  // The tasks of one round, in the order in which they run.
  std::optional<uint64_t> round_;
  std::vector<const BenchTask*> order_;
  // By task. A branch that moves does not change a task that has run.
  std::map<std::string, std::string> commits_;
  std::deque<std::string> running_;
};

// The commit that the task names now. INVALID_ARGUMENT says why there is none.
absl::StatusOr<std::string> ResolveCommit(const BenchTask& task);

}  // namespace perch
