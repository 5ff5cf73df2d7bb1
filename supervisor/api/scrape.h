#pragma once

#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <string>

#include "supervisor/sessions/manager.h"
#include "supervisor/telemetry/metrics.h"

namespace perch {

// Brings the gauges up to date when they are asked for, so a daemon that nobody scrapes does no
// such work. Destroy it after the services have stopped.
class Scraper {
 public:
  Scraper(Services& services, const SessionManager& manager, Metrics& metrics)
      : services_(services), manager_(manager), metrics_(metrics) {}

  // The text of /metrics. It waits half a second at most, and gauges that have not been read by
  // then keep their values. Call it on none of the daemon's own threads.
  std::string Scrape();

 private:
  // Has `executor` run `read`, unless the group's previous read has not ended.
  template <typename Executor>
  std::shared_future<void> Refresh(GaugeGroup group, Executor& executor,
                                   absl::Status (Scraper::*read)());

  absl::Status ReadQueue();
  absl::Status ReadStore();
  absl::Status ReadCanaries();
  absl::Status ReadVerdicts();

  Services& services_;
  const SessionManager& manager_;
  Metrics& metrics_;

  std::mutex mutex_;
  std::map<GaugeGroup, std::shared_future<void>> reads_;
  std::chrono::steady_clock::time_point verdicts_expire_;
};

}  // namespace perch
