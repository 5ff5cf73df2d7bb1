#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "perch/v1/daemon_service.pb.h"
#include "perch/v1/session_service.pb.h"
#include "supervisor/canary/canaries.h"
#include "supervisor/sessions/chats.h"
#include "supervisor/sessions/draft.h"
#include "supervisor/sessions/ledger.h"
#include "supervisor/sessions/retention.h"
#include "supervisor/sessions/runner.h"
#include "supervisor/sessions/scheduler.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Binds keys to sessions, admits them and records their results. For the loop's thread only, which
// is what makes a key's check and its claim one step. Where a call takes an `id`, a prefix will do.
class SessionManager {
 public:
  explicit SessionManager(Services& services);

  // Takes over from the previous daemon. Call it first.
  absl::Status Recover();

  // On OK the key's binding survives power loss. After an error of the store it may or may not
  // exist: retry with the same key.
  absl::StatusOr<v1::StartSessionResponse> Start(const v1::StartSessionRequest& request,
                                                 Submission submission);
  // Whether the queue and the store have room for a new session.
  absl::Status CheckAccepting(const v1::Session& session) const;
  absl::StatusOr<v1::Session> Get(const std::string& tenant, const std::string& id);
  absl::StatusOr<v1::Session> GetByKey(const std::string& tenant, const std::string& key);
  absl::StatusOr<v1::Session> Cancel(const std::string& tenant, const std::string& id);
  // Calls `observer` now and after each change, for as long as it lives.
  absl::Status Observe(const std::string& tenant, const std::string& id,
                       const std::shared_ptr<Observer>& observer);
  // Adds to a stored session what only this daemon's memory has.
  void Refresh(v1::Session& session) const;

  // Reloads the config, and acts on it at once. See Services::ReloadConfig.
  absl::StatusOr<std::vector<std::string>> ReloadConfig();

  // Admits the sessions that can start now.
  void Dispatch();
  absl::Status SetQueueMode(v1::QueueMode mode);
  // Of one tenant, or of all if `tenant` is empty.
  v1::QueueStatus QueueStatus(const std::string& tenant = "") const;
  absl::StatusOr<v1::BudgetStatus> BudgetStatus(const std::string& tenant);

  Chats& chats() { return chats_; }
  // Those of the unfinished sessions, by id.
  const std::map<std::string, std::shared_ptr<SessionRunner>>& runners() const { return runners_; }

 private:
  // A session's record, and its runner if it has not ended.
  struct Found {
    v1::Session session;
    std::shared_ptr<SessionRunner> runner;
  };
  absl::StatusOr<Found> Find(const std::string& tenant, const std::string& id);

  // `earlier` is the session that is submitted again, or null for a new one.
  absl::StatusOr<v1::Session> Claim(const v1::StartSessionRequest& request, Submission submission,
                                    const v1::Session* earlier);
  // Settles its chat, its purposes and its arm.
  absl::Status Place(store::v1::SessionRecord& record, const Submission& submission,
                     const v1::Session* earlier, Batch& batch) const;
  std::shared_ptr<SessionRunner> Adopt(store::v1::SessionRecord record,
                                       std::optional<v1::Environment> variables);
  absl::Status Commit(const Result& result);
  void CleanUpEndedSessions();

  Services& services_;
  Ledger ledger_;
  Scheduler scheduler_;
  Chats chats_;
  Canaries canaries_;
  Collector collector_;
  store::v1::QueueRecord queue_;
  std::map<std::string, std::shared_ptr<SessionRunner>> runners_;
  absl::Time last_arrival_;
  Pending next_dispatch_;
};

}  // namespace perch
