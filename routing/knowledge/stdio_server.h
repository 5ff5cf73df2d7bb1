#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "routing/knowledge/line_socket.h"
#include "routing/knowledge/source.h"

namespace perch {

// One run of an MCP server that speaks stdio. The calling process must be its subreaper and have no
// other child. Safe to call from any thread.
class StdioServer {
 public:
  // Starts and initialises it. `plan` must outlive the result.
  static absl::StatusOr<std::unique_ptr<StdioServer>> Start(
      const gateway::v1::SourceKeeperPlan& plan);
  ~StdioServer();

  // Gives up at the timeout, or once `is_wanted` is false, and tells the server so.
  SourceAnswer Call(absl::string_view method, absl::string_view parameters,
                    const std::function<bool()>& is_wanted);
  bool has_ended() const;
  // Closes its stdin, and kills it and all that it started if it does not exit soon after.
  void Stop();

 private:
  StdioServer(const gateway::v1::SourceKeeperPlan& plan, pid_t pid, UniqueFd input,
              UniqueFd output);

  absl::Status Write(absl::string_view line);
  void ReadUntilItEnds();

  const absl::Duration timeout_;
  const pid_t pid_;
  std::mutex input_mutex_;
  LineSocket input_;
  LineSocket output_;
  std::once_flag stopped_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, std::optional<SourceAnswer>> awaited_;
  bool has_ended_ = false;
  std::thread reader_;
};

}  // namespace perch
