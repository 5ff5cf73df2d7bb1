#include "supervisor/sessions/retention.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "supervisor/canary/canary_store.h"
#include "supervisor/sessions/lifecycle.h"
#include "supervisor/sessions/session_repository.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

using Records = std::vector<ArtifactStore::Record>;

absl::Duration Interval(const StoreConfig& config) {
  constexpr absl::Duration kLongest = absl::Minutes(10);
  if (config.retention == absl::ZeroDuration()) return kLongest;
  return std::clamp(config.retention / 10, absl::Milliseconds(100), kLongest);
}

absl::Status ExpireOldArtifacts(const Services& services) {
  const StoreConfig& config = services.config().store;
  if (config.retention == absl::ZeroDuration()) return absl::OkStatus();
  const absl::Time cutoff = absl::Now() - config.retention;
  for (std::string position;;) {
    PERCH_ASSIGN_OR_RETURN(Records old, services.artifacts.ListOlder(cutoff, position));
    if (old.empty()) break;
    std::erase_if(old, [&services](const auto& record) { return IsProtected(services, record); });
    PERCH_ASSIGN_OR_RETURN(const Records expired,
                           services.artifacts.Expire(old, ArtifactStore::Removal::kByAge));
    if (!expired.empty()) LogInfo("artifacts expired", {{"count", absl::StrCat(expired.size())}});
  }
  // As long as a session is kept, so that it never names a ref that is unknown.
  return services.artifacts.ForgetExpired(cutoff - config.keys_outlive);
}

}  // namespace

void Collector::Start() {
  // Soon enough for a daemon that lives only for a few commands.
  const absl::Duration delay = std::min(Interval(services_.config().store), absl::Seconds(30));
  next_ = services_.loop.After(delay, [this] { Collect(); });
}

void Collector::Collect() {
  services_.results.Post([this] {
    absl::Status status = ExpireOldArtifacts(services_);
    status.Update(services_.artifacts.RemoveOrphans());
    status.Update(RemoveUnusedRepositories(services_));
    if (!status.ok()) LogWarning("collection failed", {{"cause", status.message()}});
    services_.loop.Post([this] { ForgetSessions(); });
  });
}

void Collector::ForgetSessions() {
  const StoreConfig& config = services_.config().store;
  absl::StatusOr<bool> more = false;
  if (config.retention != absl::ZeroDuration()) {
    const absl::Time cutoff = absl::Now() - config.retention - config.keys_outlive;
    more = services_.journal.ForgetSome(cutoff);
    if (more.ok() && !*more) {
      const absl::Status forgotten = CanaryStore(*services_.database).ForgetIdle(cutoff);
      if (!forgotten.ok()) more = forgotten;
    }
    if (!more.ok()) LogWarning("collection failed", {{"cause", more.status().message()}});
  }
  // In small steps, so that calls are served in between.
  next_ = more.value_or(false)
              ? services_.loop.After(absl::Milliseconds(1), [this] { ForgetSessions(); })
              : services_.loop.After(Interval(config), [this] { Collect(); });
}

bool IsProtected(const Services& services, const ArtifactStore::Record& record) {
  if (record.artifact().pinned()) return true;
  const auto owner = services.journal.Load(record.artifact().owner());
  if (!owner.ok()) return !absl::IsNotFound(owner.status());
  return owner->session().tenant() == record.tenant() && !IsTerminal(owner->session().state());
}

v1::Artifact Describe(const ArtifactStore::Record& record, const StoreConfig& config) {
  v1::Artifact artifact = record.artifact();
  if (!artifact.expired() && !artifact.pinned() && config.retention != absl::ZeroDuration()) {
    *artifact.mutable_expire_time() = ToProto(FromProto(artifact.create_time()) + config.retention);
  }
  return artifact;
}

}  // namespace perch
