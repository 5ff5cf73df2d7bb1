#include "supervisor/api/scrape.h"

#include <sys/statvfs.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "supervisor/sessions/canary_reading.h"

namespace perch {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPatience(500);
// A verdict takes every run of its canary, so it is kept for this many times as long as it took.
constexpr int kVerdictLifetimeFactor = 100;
constexpr SteadyClock::duration kMaxVerdictLifetime = std::chrono::minutes(1);

CanaryDesign DesignOf(const v1::Canary& canary) {
  return canary.spec().has_live() ? CanaryDesign::kLive : CanaryDesign::kBench;
}

using CanariesByTenant = std::map<std::pair<std::string, CanaryDesign>, v1::Canary>;

// Each tenant's newest of each design, unless it has been stopped. A finished bench is seldom
// stopped.
absl::StatusOr<CanariesByTenant> CurrentCanaries(Database& database) {
  CanariesByTenant newest;
  PERCH_RETURN_IF_ERROR(CanaryStore(database).VisitAll([&newest](v1::Canary& canary) {
    if (canary.spec().has_live() && canary.has_stop_time()) return;
    v1::Canary& held = newest[{canary.tenant(), DesignOf(canary)}];
    if (FromProto(canary.create_time()) > FromProto(held.create_time())) held.Swap(&canary);
  }));
  std::erase_if(newest, [](const auto& entry) { return entry.second.has_stop_time(); });
  return newest;
}

}  // namespace

template <typename Executor>
std::shared_future<void> Scraper::Refresh(GaugeGroup group, Executor& executor,
                                          absl::Status (Scraper::*read)()) {
  std::shared_future<void>& latest = reads_[group];
  if (latest.valid() && latest.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return latest;
  }
  const auto done = std::make_shared<std::promise<void>>();
  latest = done->get_future().share();
  executor.Post([this, group, read, done] {
    if ((this->*read)().ok()) {
      metrics_.last_read.Set(absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()), group);
    }
    done->set_value();
  });
  return latest;
}

std::string Scraper::Scrape() {
  const SteadyClock::time_point now = SteadyClock::now();
  std::vector<std::shared_future<void>> reads;
  {
    const std::lock_guard lock(mutex_);
    reads = {Refresh(GaugeGroup::kQueue, services_.loop, &Scraper::ReadQueue),
             Refresh(GaugeGroup::kStore, services_.reads, &Scraper::ReadStore),
             Refresh(GaugeGroup::kCanaries, services_.reads, &Scraper::ReadCanaries)};
    if (now >= verdicts_expire_) {
      reads.push_back(Refresh(GaugeGroup::kVerdicts, services_.searches, &Scraper::ReadVerdicts));
    }
  }
  for (const std::shared_future<void>& read : reads) read.wait_until(now + kPatience);
  return metrics_.registry.Text();
}

absl::Status Scraper::ReadQueue() {
  const absl::Time now = absl::Now();
  decltype(metrics_.sessions_active)::Tally active;
  decltype(metrics_.queue_depth)::Tally depth;
  decltype(metrics_.queue_oldest_age)::Tally oldest;
  for (const auto& [id, runner] : manager_.runners()) {
    const v1::Session& session = runner->session();
    ++active.At(KindOf(session.spec()), session.path(), session.state());
    if (session.state() != v1::SESSION_STATE_QUEUED) continue;
    ++depth.At(session.queue_reason());
    double& age = oldest.At(session.queue_reason());
    age = std::max(age, absl::ToDoubleSeconds(now - FromProto(session.create_time())));
  }
  metrics_.sessions_active.SetAll(active);
  metrics_.queue_depth.SetAll(depth);
  metrics_.queue_oldest_age.SetAll(oldest);

  const v1::QueueStatus queue = manager_.QueueStatus();
  decltype(metrics_.queue_mode)::Tally mode;
  mode.At(queue.mode()) = 1;
  metrics_.queue_mode.SetAll(mode);
  metrics_.queue_max_running.Set(queue.max_running());
  return absl::OkStatus();
}

absl::Status Scraper::ReadStore() {
  metrics_.store_writable.Set(services_.CheckStore().ok() ? 1 : 0);
  struct statvfs disk{};
  if (statvfs(services_.home.artifacts().c_str(), &disk) != 0) return ErrnoError("statvfs");
  metrics_.disk_free.Set(static_cast<double>(disk.f_bavail * disk.f_frsize));
  metrics_.disk_size.Set(static_cast<double>(disk.f_blocks * disk.f_frsize));

  double total = 0;
  double fullest = 0;
  PERCH_ASSIGN_OR_RETURN(const auto by_tenant, services_.artifacts.StoredBytesByTenant());
  for (const auto& [tenant, bytes] : by_tenant) {
    const auto stored = static_cast<double>(bytes);
    const uint64_t quota = services_.config().store.QuotaOf(tenant);
    total += stored;
    if (quota != 0) fullest = std::max(fullest, stored / static_cast<double>(quota));
  }
  metrics_.store_bytes.Set(total);
  metrics_.store_quota_ratio.Set(fullest);
  return absl::OkStatus();
}

absl::Status Scraper::ReadCanaries() {
  PERCH_ASSIGN_OR_RETURN(const CanariesByTenant current, CurrentCanaries(*services_.database));
  decltype(metrics_.canaries)::Tally canaries;
  decltype(metrics_.halted_arms)::Tally halted;
  for (const auto& [key, canary] : current) {
    ++canaries.At(DesignOf(canary));
    for (const v1::ArmHalt& halt : canary.halts()) ++halted.At(DesignOf(canary), halt.reason());
  }
  metrics_.canaries.SetAll(canaries);
  metrics_.halted_arms.SetAll(halted);
  return absl::OkStatus();
}

absl::Status Scraper::ReadVerdicts() {
  const SteadyClock::time_point start = SteadyClock::now();
  // After an error too, which can come at the last run.
  const absl::Cleanup keep = [&] {
    const SteadyClock::time_point end = SteadyClock::now();
    const std::lock_guard lock(mutex_);
    verdicts_expire_ = end + std::min((end - start) * kVerdictLifetimeFactor, kMaxVerdictLifetime);
  };
  PERCH_ASSIGN_OR_RETURN(const CanariesByTenant current, CurrentCanaries(*services_.database));
  decltype(metrics_.canary_units)::Tally units;
  decltype(metrics_.canary_verdicts)::Tally verdicts;
  for (const auto& [key, canary] : current) {
    v1::GetCanaryRequest request;
    request.set_id(canary.id());
    PERCH_ASSIGN_OR_RETURN(const v1::CanaryReport report,
                           ReadCanary(services_, canary.tenant(), request));
    for (const v1::ArmReport& arm : report.arms()) {
      units.At(DesignOf(canary), arm.arm().path()) += static_cast<double>(arm.totals().units());
      ++verdicts.At(DesignOf(canary), arm.arm().path(), arm.verdict());
    }
  }
  metrics_.canary_units.SetAll(units);
  metrics_.canary_verdicts.SetAll(verdicts);
  return absl::OkStatus();
}

}  // namespace perch
