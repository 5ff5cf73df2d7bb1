#include "supervisor/archive/archive.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/repeater.h"
#include "base/steady_time.h"
#include "supervisor/archive/copier.h"
#include "supervisor/archive/loans.h"
#include "supervisor/archive/orphans.h"
#include "supervisor/archive/s3_store.h"
#include "supervisor/archive/sweep.h"
#include "supervisor/sessions/retention.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

// A caller waits for a read, and nobody for a copy.
constexpr absl::Duration kReadPatience = absl::Seconds(5);
constexpr absl::Duration kCopyPatience = absl::Seconds(30);
constexpr absl::Duration kFirstRetry = absl::Milliseconds(100);
constexpr absl::Duration kLastRetry = absl::Seconds(5);
constexpr absl::Duration kProbeInterval = absl::Minutes(1);

std::string LoanDirectory(const Home& home) { return JoinPath(home.directory, "borrowed"); }

class ObjectArchive final : public Archive {
 public:
  ObjectArchive(Services& services, std::unique_ptr<ObjectStore> for_copies,
                std::unique_ptr<ObjectStore> for_reads)
      : services_(services),
        for_copies_(std::move(for_copies)),
        for_reads_(std::move(for_reads)),
        loans_(std::make_shared<Loans>(LoanDirectory(services.home))),
        copier_(*services.database, services.artifacts, ArchivedRecords(*for_copies_), Target(),
                [this] { copying_.Wake(); }) {
    services.artifacts.BorrowFrom(
        [loans = loans_](const std::string& ref) { return loans->Find(ref); });
    trimming_.Start([this] {
      loans_->EndOld();
      return absl::Seconds(10);
    });
  }
  ~ObjectArchive() override { StopCopying(); }

  void StartCopying() override {
    const std::lock_guard lock(threads_mutex_);
    copying_.Start([this] { return Copy(); });
    sweeping_.Start([this] { return Sweep(); });
  }

  void StopCopying() override {
    const std::lock_guard lock(threads_mutex_);
    is_stopped_ = true;
    for_copies_->Interrupt();
    copying_.Stop();
    sweeping_.Stop();
  }

  void StopReading() override { for_reads_->Interrupt(); }

  uint64_t Backlog() const override { return copier_.Backlog(); }

  absl::Status Health() const override {
    const std::lock_guard lock(health_mutex_);
    return health_;
  }

  absl::StatusOr<std::optional<store::v1::SessionRecord>> FindSession(
      const std::string& tenant, const std::string& id) override {
    PERCH_ASSIGN_OR_RETURN(auto record, records_.FindSession(id));
    if (!record || record->session().session().tenant() != tenant) return std::nullopt;
    return std::move(*record->mutable_session());
  }

  absl::StatusOr<bool> Borrow(const std::string& tenant, const std::string& ref,
                              bool with_bytes) override {
    // The record is read each time, since another node may have purged it. If its frames are
    // missing, that may have happened just now.
    for (int attempt = 0; attempt < 2; ++attempt) {
      PERCH_ASSIGN_OR_RETURN(const auto record, records_.FindArtifact(ref));
      if (!record) loans_->End(ref);
      if (!record || record->artifact().tenant() != tenant) return false;
      absl::Status lent = loans_->Lend(record->artifact(), with_bytes ? for_reads_.get() : nullptr);
      if (lent.ok()) return true;
      if (!absl::IsNotFound(lent)) return lent;
    }
    return absl::DataLossError(absl::StrCat("the archive has lost the bytes of ", ref));
  }

  absl::StatusOr<v1::Artifact> SetPinned(const std::string& tenant, const std::string& ref,
                                         bool pinned) override {
    PERCH_ASSIGN_OR_RETURN(const ArtifactStore::Record record,
                           PinOrphan(records_, tenant, ref, pinned));
    return Describe(record, services_.config().store);
  }

  absl::StatusOr<v1::PurgeArtifactsResponse> Purge(const std::string& tenant,
                                                   const v1::PurgeArtifactsRequest& request,
                                                   const std::set<std::string>& node_ids,
                                                   std::set<std::string>& owners) override {
    return PurgeOrphans(
        records_, tenant, request, node_ids, [this](const std::string& ref) { loans_->End(ref); },
        &owners);
  }

 private:
  std::string Target() const {
    const ArchiveConfig& config = services_.config().archive;
    return absl::StrCat(config.url, "/", config.bucket, "/", config.prefix);
  }

  absl::Duration Copy() {
    // A change wakes the thread, and must not cut a pause after a failure short.
    if (const absl::Time now = SteadyNow(); now < retry_at_) return retry_at_ - now;
    const absl::StatusOr<bool> more = CopySome();
    if (is_stopped_) return absl::InfiniteDuration();
    SetHealth(more.status());
    if (more.ok()) {
      retry_ = kFirstRetry;
      return *more ? absl::ZeroDuration() : kProbeInterval;
    }
    retry_at_ = SteadyNow() + retry_;
    return std::exchange(retry_, std::min(retry_ * 2, kLastRetry));
  }

  absl::StatusOr<bool> CopySome() {
    if (node_id_.empty()) {
      PERCH_ASSIGN_OR_RETURN(const std::string text, ReadFile(services_.home.node_file(), 1024));
      node_id_ = std::string(absl::StripAsciiWhitespace(text));
    }
    // So that a wrong key or bucket shows before there is anything to lose. It also keeps a store
    // that makes buckets on demand from making a mistyped one.
    if (!Health().ok() || SteadyNow() >= probe_at_) {
      PERCH_RETURN_IF_ERROR(for_copies_->List("probe", [](const auto&) { return false; }));
      probe_at_ = SteadyNow() + kProbeInterval;
    }
    return copier_.Step(node_id_);
  }

  void SetHealth(const absl::Status& health) {
    const std::lock_guard lock(health_mutex_);
    if (health == std::exchange(health_, health)) return;
    if (health.ok()) return LogInfo("archiving resumed");
    LogWarning("archiving failed", {{"cause", health.message()}});
  }

  absl::Duration Sweep() {
    const StoreConfig& config = services_.config().store;
    const absl::Duration interval = SweepInterval(config);
    // Its first turn comes a little after the start, and a reload may shorten the interval.
    const absl::Duration rest = std::min(interval, absl::Minutes(1));
    if (SteadyNow() < started_ + rest || SteadyNow() < swept_ + interval) return rest;
    const absl::Status status = SweepArchive(ArchivedRecords(*for_copies_), config, absl::Now());
    if (status.ok()) {
      swept_ = SteadyNow();
    } else if (!is_stopped_ && Health().ok()) {
      LogWarning("the archive's sweep failed", {{"cause", status.message()}});
    }
    return rest;
  }

  Services& services_;
  const std::unique_ptr<ObjectStore> for_copies_;
  const std::unique_ptr<ObjectStore> for_reads_;
  const ArchivedRecords records_{*for_reads_};
  const std::shared_ptr<Loans> loans_;
  Copier copier_;
  mutable std::mutex health_mutex_;
  absl::Status health_;

  // For `copying_` only.
  std::string node_id_;
  absl::Duration retry_ = kFirstRetry;
  absl::Time retry_at_ = absl::InfinitePast();
  absl::Time probe_at_ = absl::InfinitePast();
  // For `sweeping_` only.
  const absl::Time started_ = SteadyNow();
  absl::Time swept_ = absl::InfinitePast();

  std::mutex threads_mutex_;
  std::atomic<bool> is_stopped_ = false;
  Repeater copying_;
  Repeater sweeping_;
  Repeater trimming_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Archive>> Archive::Open(Services& services) {
  const ArchiveConfig& config = services.config().archive;
  PERCH_ASSIGN_OR_RETURN(auto for_copies, OpenS3Store(config, services.environment, kCopyPatience));
  PERCH_ASSIGN_OR_RETURN(auto for_reads, OpenS3Store(config, services.environment, kReadPatience));
  PERCH_RETURN_IF_ERROR(RemoveTree(LoanDirectory(services.home)));
  return std::make_unique<ObjectArchive>(services, std::move(for_copies), std::move(for_reads));
}

absl::Status Archive::NoteAbsence(Services& services) {
  PERCH_RETURN_IF_ERROR(RemoveTree(LoanDirectory(services.home)));
  return Copier::ForgetTarget(*services.database);
}

}  // namespace perch
