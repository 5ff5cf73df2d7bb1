#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/database.h"
#include "perch/store/v1/canary_records.pb.h"
#include "perch/v1/canary_service.pb.h"

namespace perch {

// The durable record of canaries, their runs and the proxies' checks. Safe to call from any thread.
// Changes go into a batch, which the caller writes. docs/formats.md lists the keys.
class CanaryStore {
 public:
  using Record = store::v1::CanaryRecord;
  using Run = store::v1::CanaryRunRecord;

  // `database` must outlive this.
  explicit CanaryStore(Database& database) : database_(database) {}

  // For a new one.
  static void Index(const v1::Canary& canary, Batch& batch);
  static void Save(const Record& record, Batch& batch);
  // Ends its being the tenant's live canary.
  static void Retire(const v1::Canary& canary, Batch& batch);

  absl::StatusOr<std::optional<Record>> Load(const std::string& tenant,
                                             const std::string& id) const;
  // The one that assigns the tenant's sessions.
  absl::StatusOr<std::optional<Record>> LoadLive(const std::string& tenant) const;
  // By a unique prefix of its id. With none, the live one, or else the newest.
  absl::StatusOr<Record> Find(const std::string& tenant, const std::string& prefix) const;
  absl::StatusOr<v1::ListCanariesResponse> List(const std::string& tenant,
                                                const v1::ListCanariesRequest& request) const;

  // Of every tenant. `visit` must not use the database.
  absl::Status VisitAll(const std::function<void(v1::Canary&)>& visit) const;

  static void SaveRun(const Run& run, Batch& batch);
  // In the order of their units: all, or those of one. `visit` may use the database.
  absl::Status VisitRuns(const std::string& canary_id, std::optional<uint64_t> unit,
                         const std::function<void(Run)>& visit) const;

  static void SaveCheck(const v1::ProxyCheck& check, Batch& batch);
  // One that failed, if any stands.
  absl::StatusOr<std::optional<v1::ProxyCheck>> LoadCheck(const v1::ProxySetup& setup) const;

  // Deletes the canaries, other than live ones, that have had no run since `time`.
  absl::Status ForgetIdle(absl::Time time) const;

 private:
  Database& database_;
};

}  // namespace perch
