#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "supervisor/sessions/keeper_link.h"
#include "supervisor/sessions/launch_plan.h"
#include "supervisor/sessions/lifecycle.h"
#include "supervisor/sessions/progress.h"
#include "supervisor/sessions/result.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Carries one unfinished session to its terminal state. It acts only on what the journal, the
// session's directory and its keeper say, so a recovered session takes the same steps as a new one.
// For the loop's thread only.
class SessionRunner : public std::enable_shared_from_this<SessionRunner> {
 public:
  // Writes the result durably and forgets the runner. After an error it is called again later.
  using Commit = std::function<absl::Status(const Result&)>;

  // `variables` is the request's environment, if it has one and this daemon received it.
  SessionRunner(Services& services, store::v1::SessionRecord record,
                std::optional<v1::Environment> variables, Commit commit);

  const store::v1::SessionRecord& record() const { return record_; }
  const v1::Session& session() const { return record_.session(); }

  // Takes whatever step is due. Safe to call at any time.
  void Advance();

  // QUEUED to STARTING. After an error the session is still QUEUED.
  absl::Status Admit(const std::string& budget_day);
  void Hold(v1::QueueReason reason, std::string detail);
  // Ends a session that has not launched.
  void Refuse(Outcome outcome);
  // A keeper is told even if the store fails. Fails only if there was no keeper to tell either.
  absl::Status Cancel();

  // Calls `observer` now and after each change, for as long as it lives.
  void Observe(const std::shared_ptr<Observer>& observer);

 private:
  void Inspect();
  absl::Status TryInspect();
  absl::Status Reattach(int directory);
  absl::Status AcceptExit(const keeper::v1::Exit& exit);
  absl::Status SpawnKeeper(UniqueFd locked_directory);
  KeeperLink::Handlers LinkHandlers();
  void OnReport(const keeper::v1::Report& report);
  void OnGatewayStop(v1::ExitReason reason);
  void OnLinkClosed();
  void Launch();
  void Fetch();
  void OnFetched(const absl::StatusOr<std::string>& commit);
  void FailLaunch(const absl::Status& cause);
  void Follow(LaunchPlan plan);
  void Finish(const Ending& ending);
  void CommitResult(const std::shared_ptr<const Result>& result);

  // Runs `work` on `pool`, then `done` on the loop, and takes no step in between.
  template <typename Work, typename Done>
  void InBackground(WorkerPool& pool, Work work, Done done);
  void RetryLater(const absl::Status& cause, Task retry);
  absl::Status Save(Durability durability);
  void Publish();

  Services& services_;
  store::v1::SessionRecord record_;
  const SessionDirectory directory_;
  std::optional<v1::Environment> variables_;
  Commit commit_;

  std::unique_ptr<KeeperLink> link_;
  // What is known of the keeper at the other end of `link_`.
  struct KeeperState {
    // It has reported, or is new: either way, the fields below are true to it.
    bool known = false;
    bool switches_users = false;
    bool preparing = false;
    // Its answer to that.
    std::optional<keeper::v1::Gateway> gateway;
    bool launching = false;
    bool told_to_cancel = false;
    bool gateway_has_stopped = false;
  } keeper_;
  int failed_keepers_ = 0;
  int failed_attaches_ = 0;
  std::optional<Outcome> refusal_;
  // Set from its admission by this daemon until its launch.
  std::optional<absl::Time> admit_time_;

  bool busy_ = false;
  Pending retry_;
  Progress progress_;
  std::vector<std::weak_ptr<Observer>> observers_;
  // Runs while the repository is fetched. It is no pool's, so that a slow server holds up no other
  // launch.
  std::jthread fetch_;
};

}  // namespace perch
