#include "supervisor/sessions/runner.h"

#include <fcntl.h>

#include <csignal>
#include <system_error>

#include "absl/time/clock.h"
#include "base/crash_point.h"
#include "base/process_table.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "base/unix_user.h"
#include "policy/path_choice.h"
#include "supervisor/canary/canaries.h"
#include "supervisor/sessions/cluster_link.h"
#include "supervisor/sessions/session_path.h"
#include "supervisor/sessions/session_repository.h"
#include "supervisor/telemetry/log.h"
#include "supervisor/telemetry/metrics.h"

namespace perch {
namespace {

constexpr absl::Duration kRetryInterval = absl::Milliseconds(500);
// A dying keeper, or a child of ours between fork and exec, can hold the lock for a moment after
// the socket has closed.
constexpr absl::Duration kLockRetryInterval = absl::Milliseconds(2);
constexpr int kQuickAttaches = 100;

Outcome EnvironmentLost() {
  return {v1::EXIT_REASON_ENVIRONMENT_LOST,
          "its environment, which is held in memory only, was lost before the launch: send the "
          "same request again under its key"};
}

}  // namespace

SessionRunner::SessionRunner(Services& services, store::v1::SessionRecord record,
                             std::optional<v1::Environment> variables, Commit commit)
    : services_(services),
      record_(std::move(record)),
      directory_(services.DirectoryOf(session().id())),
      variables_(std::move(variables)),
      commit_(std::move(commit)) {
  progress_.output_is_known = session().state() == v1::SESSION_STATE_QUEUED;
  // It described the previous daemon's troubles.
  record_.mutable_session()->clear_wait_detail();
}

void SessionRunner::Advance() {
  if (session().cancel_requested() || refusal_) fetch_.request_stop();
  if (link_ && (session().cancel_requested() || refusal_)) {
    if (std::exchange(keeper_.told_to_cancel, true)) return;
    keeper::v1::Request request;
    request.mutable_cancel();
    return link_->Send(request);
  }
  if (busy_) return;
  if (!link_) Inspect();
  if (!link_ || busy_) return;
  if (session().cancel_requested() || refusal_) return Advance();
  const bool keeper_is_busy = keeper_.launching || (keeper_.preparing && !keeper_.gateway);
  if (keeper_.known && !keeper_is_busy && session().state() == v1::SESSION_STATE_STARTING) Launch();
}

absl::Status SessionRunner::Admit(const std::string& budget_day) {
  v1::Session& session = *record_.mutable_session();
  if (session.state() != v1::SESSION_STATE_QUEUED) return absl::OkStatus();
  session.set_state(v1::SESSION_STATE_STARTING);
  session.clear_queue_reason();
  session.clear_wait_detail();
  record_.set_budget_day(budget_day);
  // No sync: after a power loss the start marker, not this state, tells whether anything ran.
  if (absl::Status saved = Save(Durability::kBuffered); !saved.ok()) {
    session.set_state(v1::SESSION_STATE_QUEUED);
    return saved;
  }
  CrashPoint("daemon.after_admit", session.id());
  DaemonMetrics().CountAdmission(session, admit_time_.emplace(absl::Now()));
  Publish();
  Advance();
  return absl::OkStatus();
}

void SessionRunner::Hold(v1::QueueReason reason, std::string detail) {
  record_.mutable_session()->set_wait_detail(std::move(detail));
  record_.mutable_session()->set_queue_reason(reason);
  Publish();
}

void SessionRunner::Refuse(Outcome outcome) {
  refusal_ = std::move(outcome);
  Advance();
}

absl::Status SessionRunner::Cancel() {
  record_.mutable_session()->set_cancel_requested(true);
  const absl::Status saved = Save(Durability::kSynced);
  CrashPoint("daemon.after_cancel", session().id());
  const bool keeper_is_told = link_ != nullptr;
  Publish();
  Advance();
  return keeper_is_told ? absl::OkStatus() : saved;
}

void SessionRunner::Observe(const std::shared_ptr<Observer>& observer) {
  std::erase_if(observers_, [](const auto& weak) { return weak.expired(); });
  observers_.push_back(observer);
  progress_.session = std::make_shared<v1::Session>(session());
  (*observer)(progress_);
}

void SessionRunner::Inspect() {
  if (const absl::Status status = TryInspect(); !status.ok()) {
    RetryLater(status, [this] { Advance(); });
  }
}

absl::Status SessionRunner::TryInspect() {
  Findings findings{.state = session().state(),
                    .cancel_requested = session().cancel_requested(),
                    .refused = refusal_.has_value(),
                    .holds_environment = variables_.has_value(),
                    .environment_lost = record_.has_environment() && !variables_,
                    .failed_keepers = failed_keepers_};
  Ending ending;
  absl::StatusOr<UniqueFd> directory = OpenDirectory(directory_.path());
  if (directory.ok()) {
    PERCH_ASSIGN_OR_RETURN(const bool locked, TryLock(directory->get()));
    if (!locked) return Reattach(directory->get());
    PERCH_ASSIGN_OR_RETURN(ending.exit, directory_.ReadExit());
    PERCH_ASSIGN_OR_RETURN(ending.lost, directory_.ReadStartMarker());
    findings.has_exit_file = ending.exit.has_value();
    findings.has_start_marker = ending.lost.has_value();
  } else if (!absl::IsNotFound(directory.status())) {
    return directory.status();
  }

  switch (OnKeeperGone(findings)) {
    case NextStep::kWait:
      return absl::OkStatus();
    case NextStep::kSpawnKeeper:
      return SpawnKeeper(directory.ok() ? *std::move(directory) : UniqueFd());
    case NextStep::kSeal:
      PERCH_RETURN_IF_ERROR(AcceptExit(*ending.exit));
      break;
    case NextStep::kDeclareLost:
      if (!ending.lost) ending.lost.emplace();
      break;
    case NextStep::kEndCancelled:
      ending.refusal = {v1::EXIT_REASON_CANCELLED, "cancelled before it was launched"};
      break;
    case NextStep::kEndRefused:
      ending.refusal = *refusal_;
      break;
    case NextStep::kEndEnvironmentLost:
      ending.refusal = EnvironmentLost();
      break;
    case NextStep::kEndKeeperFailed:
      ending.refusal = {v1::EXIT_REASON_LAUNCH_FAILED,
                        "perch-keeper keeps exiting before the launch: see the daemon's log"};
      break;
  }
  Finish(ending);
  return absl::OkStatus();
}

absl::Status SessionRunner::Reattach(int directory) {
  auto link = KeeperLink::Attach(services_.loop, directory, LinkHandlers());
  if (link.ok()) {
    link_ = *std::move(link);
    failed_attaches_ = 0;
    return absl::OkStatus();
  }
  if (++failed_attaches_ < kQuickAttaches) {
    retry_ = services_.loop.After(kLockRetryInterval, [this] { Advance(); });
    return absl::OkStatus();
  }
  if (session().cancel_requested()) {
    PERCH_ASSIGN_OR_RETURN(const auto marker, directory_.ReadStartMarker());
    if (marker) {
      SignalProcess({.pid = marker->keeper_pid(), .start_ticks = marker->keeper_start_ticks()},
                    SIGUSR1);
    }
  }
  return WithContext("cannot reach its keeper", link.status());
}

absl::Status SessionRunner::AcceptExit(const keeper::v1::Exit& exit) {
  if (exit.executor().has_spawn_errno()) {
    // Nothing ran. The exit file that proves it is about to go, and RUNNING without it means LOST.
    record_.mutable_session()->set_state(v1::SESSION_STATE_STARTING);
    record_.mutable_session()->set_launched(false);
    return Save(Durability::kSynced);
  }
  if (progress_.output_is_known) return absl::OkStatus();
  // The keeper ended while no daemon listened, and synced all of its output first.
  const auto size_of = [](const std::string& path) -> uint64_t {
    const absl::StatusOr<UniqueFd> file = OpenFile(path, O_RDONLY);
    return file.ok() ? FileSize(file->get()).value_or(0) : 0;
  };
  progress_.stdout_bytes = size_of(directory_.stdout_file());
  progress_.stderr_bytes = size_of(directory_.stderr_file());
  progress_.output_is_known = true;
  Publish();
  return absl::OkStatus();
}

absl::Status SessionRunner::SpawnKeeper(UniqueFd locked_directory) {
  if (!locked_directory.valid()) {
    PERCH_RETURN_IF_ERROR(MakeDirectory(directory_.path()));
    PERCH_ASSIGN_OR_RETURN(locked_directory, OpenDirectory(directory_.path()));
    PERCH_ASSIGN_OR_RETURN(const bool locked, TryLock(locked_directory.get()));
    if (!locked) return absl::UnavailableError("another process holds a new session's directory");
  }
  std::optional<LendingCapabilities> lending;
  if (record_.has_user()) lending.emplace();
  PERCH_ASSIGN_OR_RETURN(
      link_, KeeperLink::Spawn(services_, directory_, locked_directory.get(), LinkHandlers()));
  // Only its report tells whether it can switch users.
  keeper_.known = !record_.has_user();
  if (variables_) {
    keeper::v1::Request request;
    request.mutable_park()->set_environment(variables_->SerializeAsString());
    link_->Send(request);
  }
  CrashPoint("daemon.after_spawn", session().id());
  return absl::OkStatus();
}

KeeperLink::Handlers SessionRunner::LinkHandlers() {
  return {[this](const keeper::v1::Report& report) { OnReport(report); },
          [this] { OnLinkClosed(); }};
}

void SessionRunner::OnReport(const keeper::v1::Report& report) {
  keeper_.known = true;
  keeper_.switches_users = report.switches_users();
  keeper_.launching |= report.launching();
  keeper_.preparing |= report.preparing();
  if (report.has_gateway()) {
    keeper_.gateway = report.gateway();
    NoteGatewayFault(report.gateway(), *record_.mutable_session());
  }
  if (report.gateway_stop_reason() != v1::EXIT_REASON_UNSPECIFIED &&
      !std::exchange(keeper_.gateway_has_stopped, true)) {
    OnGatewayStop(report.gateway_stop_reason());
  }
  progress_.output_is_known = true;
  record_.mutable_session()->set_verifying(report.checking());
  if (session().state() != v1::SESSION_STATE_QUEUED && !fetch_.joinable()) {
    record_.mutable_session()->clear_wait_detail();
  }
  if (report.has_parked() && !variables_) {
    if (!variables_.emplace().ParseFromString(report.parked().environment())) variables_.reset();
  }
  const bool started = report.start_unix_micros() != 0;
  if (started && session().state() != v1::SESSION_STATE_RUNNING) {
    CrashPoint("daemon.before_running", session().id());
    v1::Session& session = *record_.mutable_session();
    session.set_state(v1::SESSION_STATE_RUNNING);
    session.set_launched(true);
    *session.mutable_start_time() = ToProto(absl::FromUnixMicros(report.start_unix_micros()));
    DaemonMetrics().CountLaunch(session, std::exchange(admit_time_, std::nullopt));
    // The keeper repeats all of this to the next daemon.
    Save(Durability::kBuffered).IgnoreError();
  }
  if (started) {
    variables_.reset();
    progress_.stdout_bytes = report.stdout_synced();
    progress_.stderr_bytes = report.stderr_synced();
  } else if (record_.has_environment() && !variables_ && !keeper_.launching) {
    // An earlier daemon died between starting this keeper and handing it the environment.
    refusal_ = EnvironmentLost();
  }
  Publish();
  Advance();
}

void SessionRunner::OnGatewayStop(v1::ExitReason reason) {
  Batch batch;
  // If either step fails, the result halts the arm.
  if (Canaries(*services_.database).NoteStopping(session(), reason, batch).ok() &&
      !batch.changes.empty()) {
    services_.database->Write(batch, Durability::kSynced).IgnoreError();
  }
}

void SessionRunner::OnLinkClosed() {
  if (link_->spawned_here()) ++failed_keepers_;
  if (const absl::Status refusal = link_->refusal(); !refusal.ok()) {
    link_.reset();
    keeper_ = {};
    return RetryLater(refusal, [this] { Advance(); });
  }
  // A queued session's environment goes with its keeper, whether or not the daemon has restarted.
  if (session().state() == v1::SESSION_STATE_QUEUED) variables_.reset();
  link_.reset();
  keeper_ = {};
  Advance();
}

void SessionRunner::Launch() {
  if (LacksBaseCommit(record_)) return Fetch();
  InBackground(
      services_.launches,
      [&services = services_, record = record_, gateway = keeper_.gateway,
       variables = variables_.value_or(v1::Environment())] {
        return PlanLaunch(services, record, variables, gateway);
      },
      [this](absl::StatusOr<LaunchPlan> plan) {
        if (!plan.ok()) return FailLaunch(plan.status());
        if (!link_ || session().cancel_requested()) return Advance();
        Follow(*std::move(plan));
      });
}

void SessionRunner::Fetch() {
  try {
    fetch_ =
        std::jthread([this, record = record_,
                      variables = variables_.value_or(v1::Environment())](std::stop_token stop) {
          auto commit = FetchBaseCommit(services_, record, variables, std::move(stop));
          services_.loop.Post([this, commit = std::move(commit)] { OnFetched(commit); });
        });
  } catch (const std::system_error& error) {
    return RetryLater(ErrnoError("cannot start a thread", error.code().value()),
                      [this] { Advance(); });
  }
  busy_ = true;
  record_.mutable_session()->set_wait_detail("fetching the repository");
  Publish();
}

void SessionRunner::OnFetched(const absl::StatusOr<std::string>& commit) {
  fetch_.join();
  busy_ = false;
  record_.mutable_session()->clear_wait_detail();
  Publish();
  if (session().cancel_requested() || refusal_) return Advance();
  if (!commit.ok()) return FailLaunch(absl::FailedPreconditionError(commit.status().message()));
  record_.mutable_worktree()->set_base_commit(*commit);
  // The branch may move, and whatever becomes of this daemon, the diff is against this commit.
  if (const absl::Status saved = Save(Durability::kSynced); !saved.ok()) {
    record_.mutable_worktree()->clear_base_commit();
    return RetryLater(saved, [this] { Advance(); });
  }
  CrashPoint("daemon.after_fetch", session().id());
  Advance();
}

void SessionRunner::FailLaunch(const absl::Status& cause) {
  const absl::Status store = services_.CheckStore();
  if (!store.ok()) return RetryLater(store, [this] { Advance(); });
  Refuse(
      {absl::IsNotFound(cause) ? v1::EXIT_REASON_EXECUTOR_MISSING : v1::EXIT_REASON_LAUNCH_FAILED,
       std::string(cause.message())});
}

void SessionRunner::Follow(LaunchPlan plan) {
  *record_.mutable_session() = std::move(plan.session);
  if (plan.refusal) return Refuse(*std::move(plan.refusal));
  if (services_.cluster != nullptr && services_.cluster->is_removed())
    return Refuse({v1::EXIT_REASON_LAUNCH_FAILED, "its node has been removed from the cluster"});
  if (record_.has_user() && !keeper_.switches_users) {
    return Refuse({v1::EXIT_REASON_LAUNCH_FAILED,
                   "its perch-keeper cannot switch users: it is of an earlier release, or it did "
                   "not inherit the daemon's capabilities"});
  }
  if (HasFallenBack(session()) || plan.request.launch().uses_gateway()) {
    // Whatever becomes of this daemon, the result must name the path that ran.
    if (const absl::Status saved = Save(Durability::kSynced); !saved.ok()) {
      return RetryLater(saved, [this] { Advance(); });
    }
  } else if (session().spec().has_agent()) {
    Save(Durability::kBuffered).IgnoreError();
  }
  keeper_.preparing |= plan.request.has_prepare();
  keeper_.launching = plan.request.has_launch();
  link_->Send(plan.request);
  if (keeper_.launching) return CrashPoint("daemon.after_launch", session().id());
  CrashPoint("daemon.after_prepare", session().id());
}

void SessionRunner::Finish(const Ending& ending) {
  InBackground(
      services_.results,
      [&services = services_, record = record_, ending] {
        return BuildResult(services, record, ending);
      },
      [this, ending](absl::StatusOr<Result> result) {
        if (!result.ok()) return RetryLater(result.status(), [this, ending] { Finish(ending); });
        CrashPoint("daemon.after_seal", session().id());
        CommitResult(std::make_shared<Result>(*std::move(result)));
      });
}

void SessionRunner::CommitResult(const std::shared_ptr<const Result>& result) {
  const std::shared_ptr<SessionRunner> alive = shared_from_this();
  if (const absl::Status status = commit_(*result); !status.ok()) {
    return RetryLater(status, [this, result] { CommitResult(result); });
  }
  // For good: a timer that is still set must not bring the session back.
  busy_ = true;
  record_ = result->record;
  progress_ = Progress::OfEnded(session());
  Publish();
}

template <typename Work, typename Done>
void SessionRunner::InBackground(WorkerPool& pool, Work work, Done done) {
  busy_ = true;
  // The runner cannot end, and so cannot be destroyed, before `done` has run.
  pool.Post([this, work = std::move(work), done = std::move(done)] {
    auto outcome = std::make_shared<decltype(work())>(work());
    services_.loop.Post([this, outcome, done] {
      busy_ = false;
      done(std::move(*outcome));
    });
  });
}

void SessionRunner::RetryLater(const absl::Status& cause, Task retry) {
  if (session().wait_detail().empty()) {
    LogWarning("session held up, retrying", {{"id", session().id()}, {"cause", cause.message()}});
    record_.mutable_session()->set_wait_detail(OneLine(cause.message(), 400));
    progress_.output_is_known = true;
    Publish();
  }
  busy_ = true;
  retry_ = services_.loop.After(kRetryInterval, [this, retry = std::move(retry)] {
    busy_ = false;
    retry();
  });
}

absl::Status SessionRunner::Save(Durability durability) {
  Batch batch;
  // Unfinished states share their index entries.
  Journal::Save(record_, session().state(), batch);
  return services_.database->Write(batch, durability);
}

void SessionRunner::Publish() {
  if (observers_.empty()) return;
  progress_.session = std::make_shared<v1::Session>(session());
  for (const std::weak_ptr<Observer>& weak : observers_) {
    if (const std::shared_ptr<Observer> observer = weak.lock()) (*observer)(progress_);
  }
}

}  // namespace perch
