#include "supervisor/sessions/retention.h"

#include <algorithm>
#include <future>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "supervisor/sessions/lifecycle.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

using Records = std::vector<ArtifactStore::Record>;

absl::Duration Interval(const StoreConfig& config) {
  constexpr absl::Duration kLongest = absl::Minutes(10);
  if (config.retention == absl::ZeroDuration()) return kLongest;
  return std::clamp(config.retention / 10, absl::Milliseconds(100), kLongest);
}

// An unfinished session still needs its prompt. If in doubt, the artifact stays.
bool IsProtected(const Services& services, const ArtifactStore::Record& record) {
  if (record.artifact().pinned()) return true;
  const auto owner = services.journal.Load(record.artifact().owner());
  if (!owner.ok()) return !absl::IsNotFound(owner.status());
  return owner->session().tenant() == record.tenant() && !IsTerminal(owner->session().state());
}

absl::Status ExpireOldArtifacts(const Services& services) {
  const StoreConfig& config = services.config.store;
  const absl::Time now = absl::Now();
  for (std::string position; config.retention != absl::ZeroDuration();) {
    PERCH_ASSIGN_OR_RETURN(Records old,
                           services.artifacts.ListOlder(now - config.retention, position));
    if (old.empty()) break;
    std::erase_if(old, [&services](const auto& record) { return IsProtected(services, record); });
    PERCH_ASSIGN_OR_RETURN(const Records expired, services.artifacts.Expire(old));
    if (!expired.empty()) LogInfo("artifacts expired", {{"count", absl::StrCat(expired.size())}});
  }
  PERCH_RETURN_IF_ERROR(services.artifacts.ForgetExpired(now - config.keys_outlive));
  return services.artifacts.RemoveOrphans();
}

// On the loop, which alone writes sessions.
absl::Status RemoveQuotes(const Services& services, const std::string& tenant,
                          const std::set<std::string>& owners) {
  Batch batch;
  for (const std::string& owner : owners) {
    absl::StatusOr<store::v1::SessionRecord> record = services.journal.Load(owner);
    if (!record.ok() || record->session().tenant() != tenant) continue;
    v1::Session& session = *record->mutable_session();
    if (!IsTerminal(session.state())) continue;
    session.clear_projection();
    session.clear_failed_commands();
    if (session.has_prompt()) session.clear_title();
    Journal::Save(*record, session.state(), batch);
  }
  return services.database->Write(batch, Durability::kSynced);
}

// Purges one request's artifacts, a page at a time.
class Purger {
 public:
  Purger(Services& services, const std::string& tenant, const v1::PurgeArtifactsRequest& request)
      : services_(services), tenant_(tenant), request_(request) {}

  absl::StatusOr<v1::PurgeArtifactsResponse> Run() {
    if (request_.refs().empty()) {
      for (std::string position;;) {
        PERCH_ASSIGN_OR_RETURN(Records page, services_.artifacts.List(tenant_, position));
        if (page.empty()) return response_;
        PERCH_RETURN_IF_ERROR(PurgePage(std::move(page)));
      }
    }
    // All are looked up first, so that a mistyped ref purges nothing.
    Records named;
    for (const std::string& ref : std::set(request_.refs().begin(), request_.refs().end())) {
      PERCH_ASSIGN_OR_RETURN(named.emplace_back(), services_.artifacts.Find(tenant_, ref));
    }
    PERCH_RETURN_IF_ERROR(PurgePage(std::move(named)));
    return response_;
  }

 private:
  bool IsSelected(const v1::Artifact& artifact) const {
    return !artifact.expired() &&
           (request_.owner().empty() || artifact.owner() == request_.owner()) &&
           FromProto(artifact.create_time()) <= start_ - FromProto(request_.older_than());
  }

  absl::Status PurgePage(Records page) {
    std::erase_if(page, [this](const auto& record) { return !IsSelected(record.artifact()); });
    const size_t selected = page.size();
    std::erase_if(page, [this](const auto& record) { return IsProtected(services_, record); });
    if (!request_.dry_run() && !page.empty()) {
      PERCH_ASSIGN_OR_RETURN(page, services_.artifacts.Expire(page));
      std::set<std::string> owners;
      for (const ArtifactStore::Record& record : page) owners.insert(record.artifact().owner());
      const auto removed = std::make_shared<std::promise<absl::Status>>();
      std::future<absl::Status> result = removed->get_future();
      services_.loop.Post([&services = services_, tenant = tenant_, owners, removed] {
        removed->set_value(RemoveQuotes(services, tenant, owners));
      });
      PERCH_RETURN_IF_ERROR(result.get());
    }
    response_.set_kept(response_.kept() + selected - page.size());
    response_.set_purged(response_.purged() + page.size());
    for (const ArtifactStore::Record& record : page) {
      response_.set_freed_bytes(response_.freed_bytes() + record.artifact().stored_bytes());
    }
    return absl::OkStatus();
  }

  Services& services_;
  const std::string& tenant_;
  const v1::PurgeArtifactsRequest& request_;
  const absl::Time start_ = absl::Now();
  v1::PurgeArtifactsResponse response_;
};

}  // namespace

void Collector::Start() {
  // Soon enough for a daemon that lives only for a few commands.
  const absl::Duration delay = std::min(Interval(services_.config.store), absl::Seconds(30));
  next_ = services_.loop.After(delay, [this] { Collect(); });
}

void Collector::Collect() {
  services_.results.Post([this] {
    const absl::Status status = ExpireOldArtifacts(services_);
    if (!status.ok()) LogWarning("collection failed", {{"cause", status.message()}});
    services_.loop.Post([this] { ForgetSessions(); });
  });
}

void Collector::ForgetSessions() {
  const StoreConfig& config = services_.config.store;
  absl::StatusOr<bool> more = false;
  if (config.retention != absl::ZeroDuration()) {
    more = services_.journal.ForgetSome(absl::Now() - config.retention - config.keys_outlive);
    if (!more.ok()) LogWarning("collection failed", {{"cause", more.status().message()}});
  }
  // In small steps, so that calls are served in between.
  next_ = more.value_or(false)
              ? services_.loop.After(absl::Milliseconds(1), [this] { ForgetSessions(); })
              : services_.loop.After(Interval(config), [this] { Collect(); });
}

absl::StatusOr<v1::PurgeArtifactsResponse> Purge(Services& services, const std::string& tenant,
                                                 const v1::PurgeArtifactsRequest& request) {
  if (request.refs().empty() && request.owner().empty() && !request.has_older_than()) {
    return absl::InvalidArgumentError("a purge needs refs, an owner or an age");
  }
  if (FromProto(request.older_than()) < absl::ZeroDuration()) {
    return absl::InvalidArgumentError("the age must not be negative");
  }
  return Purger(services, tenant, request).Run();
}

v1::Artifact Describe(const ArtifactStore::Record& record, const StoreConfig& config) {
  v1::Artifact artifact = record.artifact();
  if (!artifact.expired() && !artifact.pinned() && config.retention != absl::ZeroDuration()) {
    *artifact.mutable_expire_time() = ToProto(FromProto(artifact.create_time()) + config.retention);
  }
  return artifact;
}

}  // namespace perch
