#include "supervisor/sessions/manager.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/crash_point.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "routing/canary/assignment.h"
#include "supervisor/sessions/chat_styles.h"
#include "supervisor/sessions/cluster_link.h"
#include "supervisor/sessions/request.h"
#include "supervisor/sessions/sealer.h"
#include "supervisor/telemetry/log.h"
#include "supervisor/telemetry/metrics.h"

namespace perch {
namespace {

using store::v1::SessionRecord;

constexpr absl::Duration kStoreRetryInterval = absl::Milliseconds(500);
// A budget that cannot be read counts as spent.
constexpr int64_t kUnknownSpend = INT64_MAX / 2;

absl::Status CheckSameMeaning(const v1::Session& session, const v1::SessionSpec& spec,
                              const Config& config) {
  const std::vector<std::string> fields =
      Differences(session, WithDefaults(spec, config).value_or(spec));
  if (fields.empty()) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat(
      "the key \"", session.key(), "\" already names session ", session.id(),
      ", whose request differs in: ", absl::StrJoin(fields, ", "), "; other work needs a new key"));
}

std::string WaitDetail(const Ticket& ticket, const v1::Session& holder) {
  const bool checkout = ticket.waits_for == v1::QUEUE_REASON_CHECKOUT_BUSY;
  return absl::StrCat(
      holder.tenant() == ticket.tenant ? "held by session " + holder.id() : "in use",
      checkout ? "; a worktree or a shared workspace would not wait" : "");
}

}  // namespace

SessionManager::SessionManager(Services& services)
    : services_(services),
      ledger_(services.journal),
      scheduler_(services.config(),
                 [this](const std::string& tenant, const std::string& day) {
                   return ledger_.Charged(tenant, day).value_or(kUnknownSpend);
                 }),
      chats_(services, scheduler_),
      canaries_(*services.database),
      collector_(services) {}

absl::Status SessionManager::Recover() {
  PERCH_ASSIGN_OR_RETURN(queue_, services_.journal.LoadQueue());
  PERCH_ASSIGN_OR_RETURN(std::vector<SessionRecord> records, services_.journal.LoadUnfinished());
  // Every running session holds its place before any queued one is considered.
  for (SessionRecord& record : records) Adopt(std::move(record), std::nullopt)->Advance();
  LogInfo("recovered", {{"running", absl::StrCat(scheduler_.running())},
                        {"queued", absl::StrCat(scheduler_.queued())}});
  Dispatch();
  CleanUpEndedSessions();
  chats_.CleanUpClosedChats();
  chats_.CloseIdleChats();
  collector_.Start();
  return absl::OkStatus();
}

absl::StatusOr<v1::StartSessionResponse> SessionManager::Start(
    const v1::StartSessionRequest& request, Submission submission) {
  v1::StartSessionResponse response;
  std::optional<store::v1::KeyRecord> bound;
  if (!request.key().empty()) {
    PERCH_ASSIGN_OR_RETURN(bound, services_.journal.FindKey(submission.tenant, request.key()));
  }
  if (bound) {
    PERCH_ASSIGN_OR_RETURN(*response.mutable_session(),
                           Get(submission.tenant, bound->session_id()));
    // Of a session that went with its node, not even the request is known.
    if (bound->spec_sha256() != submission.spec_sha256 && response.session().has_spec()) {
      PERCH_RETURN_IF_ERROR(
          CheckSameMeaning(response.session(), request.spec(), services_.config()));
    }
    if (!MayResubmit(response.session())) return response;
  }
  response.mutable_warnings()->Assign(submission.warnings.begin(), submission.warnings.end());
  PERCH_ASSIGN_OR_RETURN(*response.mutable_session(), Claim(request, std::move(submission),
                                                            bound ? &response.session() : nullptr));
  response.set_created(true);
  return response;
}

absl::StatusOr<v1::Session> SessionManager::Claim(const v1::StartSessionRequest& request,
                                                  Submission submission,
                                                  const v1::Session* earlier) {
  PERCH_ASSIGN_OR_RETURN(SessionRecord record, std::move(submission.draft));
  v1::Session& session = *record.mutable_session();
  PERCH_RETURN_IF_ERROR(CheckAccepting(session));
  // A session's output is stored whatever its size, so the quota applies here.
  PERCH_RETURN_IF_ERROR(services_.CheckQuota(session.tenant(), 1));
  Batch batch;
  if (earlier != nullptr) {
    // The index has its entries under this spec and time, so they stay.
    session.set_id(earlier->id());
    *session.mutable_create_time() = earlier->create_time();
    *session.mutable_spec() = earlier->spec();
  } else {
    session.set_id(submission.claimed_id ? *submission.claimed_id : RandomId());
    last_arrival_ = std::max(absl::Now(), last_arrival_ + absl::Microseconds(1));
    *session.mutable_create_time() = ToProto(last_arrival_);
  }
  if (session.key().empty()) session.set_key(session.id());
  if (record.has_worktree()) record.mutable_worktree()->set_name(session.id());
  PERCH_RETURN_IF_ERROR(Place(record, submission, earlier, batch));
  std::vector<FinishedArtifact> prompt;
  if (session.spec().has_agent()) {
    PERCH_ASSIGN_OR_RETURN(*session.mutable_prompt(),
                           Sealer(services_.artifacts, session, prompt)
                               .SealText("prompt", request.spec().agent().prompt()));
    session.mutable_spec()->mutable_agent()->clear_prompt();
  }
  Journal::BindKey(session, submission.spec_sha256, batch);
  Journal::Save(record, earlier == nullptr ? v1::SESSION_STATE_UNSPECIFIED : earlier->state(),
                batch);
  PERCH_RETURN_IF_ERROR(services_.artifacts.Commit(prompt, std::move(batch)));
  CrashPoint("daemon.after_claim", session.id());
  LogInfo("session queued", {{"id", session.id()}, {"executor", ExecutorName(session.spec())}});
  DaemonMetrics().sessions_accepted.Add(1, KindOf(session.spec()));

  std::optional<v1::Environment> variables;
  if (record.has_environment()) variables = request.environment();
  const std::shared_ptr<SessionRunner> runner = Adopt(std::move(record), std::move(variables));
  Dispatch();
  runner->Advance();
  return runner->session();
}

absl::Status SessionManager::Place(SessionRecord& record, const Submission& submission,
                                   const v1::Session* earlier, Batch& batch) const {
  v1::Session& session = *record.mutable_session();
  PERCH_ASSIGN_OR_RETURN(std::optional<Chats::Joined> chat,
                         chats_.Join(record, submission.parent_purposes));
  const v1::Assignment* assignment = nullptr;
  if (chat && chat->record.has_assignment()) assignment = &chat->record.assignment();
  if (earlier != nullptr && earlier->has_assignment()) assignment = &earlier->assignment();
  if (record.sets_style() == v1::STYLE_LEVEL_UNSPECIFIED) {
    ChatSoFar so_far{.has_turns = chat && !chat->is_new};
    if (chat && chat->is_new) {
      PERCH_ASSIGN_OR_RETURN(const v1::ChatStyle style,
                             ChatStyles(services_).Get(session.tenant(), session.spec().chat()));
      // A message that sets a level may still be queued.
      so_far.has_level = style.stored_level() != v1::STYLE_LEVEL_UNSPECIFIED ||
                         scheduler_.ChatIsBusy(session.tenant(), session.spec().chat());
    }
    std::optional<uint64_t> unit;
    if (submission.claimed_id) unit = UnitInCluster(session);
    PERCH_RETURN_IF_ERROR(canaries_.Enter(assignment, so_far, unit, session, batch));
  }
  if (!chat) return absl::OkStatus();
  if (session.has_assignment()) *chat->record.mutable_assignment() = session.assignment();
  Journal::SaveChat(chat->record, batch);
  return absl::OkStatus();
}

absl::Status SessionManager::CheckAccepting(const v1::Session& session) const {
  if (queue_.mode() == v1::QUEUE_MODE_DRAINING) {
    return absl::FailedPreconditionError(
        "the queue is draining, and takes no new session until `perch queue resume`");
  }
  if (scheduler_.queued() >= services_.config().queue.max_queued) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the queue is full, with ", scheduler_.queued(), " sessions"));
  }
  const uint32_t limit = services_.config().Tenant(session.tenant()).max_unfinished;
  if (!session.caller().empty() && runners_.size() >= limit) {
    const v1::QueueStatus own = QueueStatus(session.tenant());
    if (own.queued() + own.running() >= limit) {
      return absl::ResourceExhaustedError(absl::StrCat("the tenant has ", limit,
                                                       " unfinished sessions, which is tenants.",
                                                       session.tenant(), ".max_unfinished"));
    }
  }
  return services_.CheckStore();
}

std::shared_ptr<SessionRunner> SessionManager::Adopt(SessionRecord record,
                                                     std::optional<v1::Environment> variables) {
  const Ticket ticket = Ticket::Of(record);
  if (record.session().state() != v1::SESSION_STATE_QUEUED) {
    scheduler_.AddRunning(ticket);
  } else if (!record.session().cancel_requested()) {
    scheduler_.Enqueue(ticket);
  }
  return runners_[ticket.id] = std::make_shared<SessionRunner>(
             services_, std::move(record), std::move(variables),
             [this](const Result& result) { return Commit(result); });
}

absl::StatusOr<SessionManager::Found> SessionManager::Find(const std::string& tenant,
                                                           const std::string& id) {
  auto live = runners_.find(id);
  if (live == runners_.end() || live->second->session().tenant() != tenant) {
    absl::StatusOr<SessionRecord> stored = services_.journal.Find(tenant, id);
    if (absl::IsNotFound(stored.status()) && services_.cluster != nullptr) {
      if (auto guest = services_.cluster->FindGuest(tenant, id)) return Found{*std::move(guest)};
    }
    PERCH_ASSIGN_OR_RETURN(SessionRecord record, std::move(stored));
    live = runners_.find(record.session().id());
    if (live == runners_.end()) {
      if (IsTerminal(record.session().state())) return Found{record.session()};
      // Its claim was reported as failed, and reached the disk all the same.
      const std::shared_ptr<SessionRunner> runner = Adopt(std::move(record), std::nullopt);
      Dispatch();
      runner->Advance();
      return Found{runner->session(), runner};
    }
  }
  return Found{live->second->session(), live->second};
}

absl::StatusOr<v1::Session> SessionManager::Get(const std::string& tenant, const std::string& id) {
  PERCH_ASSIGN_OR_RETURN(Found found, Find(tenant, id));
  return std::move(found.session);
}

absl::StatusOr<v1::Session> SessionManager::GetByKey(const std::string& tenant,
                                                     const std::string& key) {
  PERCH_ASSIGN_OR_RETURN(const auto bound, services_.journal.FindKey(tenant, key));
  if (bound) return Get(tenant, bound->session_id());
  return absl::NotFoundError(absl::StrCat("no session has the key \"", OneLine(key, 80), "\""));
}

absl::StatusOr<v1::Session> SessionManager::Cancel(const std::string& tenant,
                                                   const std::string& id) {
  PERCH_ASSIGN_OR_RETURN(const Found found, Find(tenant, id));
  const v1::Session& session = found.session;
  if (found.runner) {
    if (session.state() == v1::SESSION_STATE_QUEUED) {
      scheduler_.Remove(Ticket::Of(found.runner->record()));
    }
    PERCH_RETURN_IF_ERROR(found.runner->Cancel());
    return found.runner->session();
  }
  if (session.state() == v1::SESSION_STATE_CANCELLED) return session;
  const std::string state = v1::SessionState_Name(session.state());
  return absl::FailedPreconditionError(absl::StrCat(
      "session ", session.id(), " has already ended as ", state.substr(state.rfind('_') + 1)));
}

absl::Status SessionManager::Observe(const std::string& tenant, const std::string& id,
                                     const std::shared_ptr<Observer>& observer) {
  PERCH_ASSIGN_OR_RETURN(const Found found, Find(tenant, id));
  if (found.runner) {
    found.runner->Observe(observer);
  } else {
    (*observer)(Progress::OfEnded(found.session));
  }
  return absl::OkStatus();
}

void SessionManager::Refresh(v1::Session& session) const {
  const auto live = runners_.find(session.id());
  if (live != runners_.end() && live->second->session().state() == session.state()) {
    session = live->second->session();
  }
}

absl::Status SessionManager::SetQueueMode(v1::QueueMode mode) {
  if (mode == v1::QUEUE_MODE_UNSPECIFIED || !v1::QueueMode_IsValid(mode)) {
    return absl::InvalidArgumentError("the mode must be OPEN, PAUSED or DRAINING");
  }
  store::v1::QueueRecord queue = queue_;
  queue.set_mode(mode);
  if (mode == v1::QUEUE_MODE_OPEN) queue.clear_backoffs();
  Batch batch;
  Journal::SaveQueue(queue, batch);
  PERCH_RETURN_IF_ERROR(services_.database->Write(batch, Durability::kSynced));
  queue_ = std::move(queue);
  LogInfo("queue mode set", {{"mode", v1::QueueMode_Name(mode)}});
  Dispatch();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> SessionManager::ReloadConfig() {
  const absl::Duration retention = services_.config().store.retention;
  absl::StatusOr<std::vector<std::string>> needs_restart = services_.ReloadConfig();
  if (!needs_restart.ok()) {
    // The cause quotes the file, so it is not for the log.
    LogWarning("config refused, keeping the old one", {{"see", "perch reload"}});
    return needs_restart;
  }
  SetLogFormat(services_.config().logs_json);
  LogInfo("config reloaded", {{"needs_restart", absl::StrJoin(*needs_restart, ",")}});
  scheduler_.SetConfig(services_.config());
  Dispatch();
  chats_.CloseIdleChats();
  if (services_.config().store.retention != retention) collector_.Start();
  return needs_restart;
}

v1::QueueStatus SessionManager::QueueStatus(const std::string& tenant) const {
  v1::QueueStatus status;
  status.set_mode(queue_.mode());
  status.set_max_running(services_.config().queue.max_running);
  for (const v1::Backoff& backoff : queue_.backoffs()) {
    if (!tenant.empty() && backoff.tenant() != tenant) continue;
    if (FromProto(backoff.until()) > absl::Now()) *status.add_backoffs() = backoff;
  }
  if (tenant.empty()) {
    status.set_queued(runners_.size() - scheduler_.running());
    status.set_running(scheduler_.running());
    return status;
  }
  for (const auto& [id, runner] : runners_) {
    if (runner->session().tenant() != tenant) continue;
    if (runner->session().state() == v1::SESSION_STATE_QUEUED) {
      status.set_queued(status.queued() + 1);
    } else {
      status.set_running(status.running() + 1);
    }
  }
  return status;
}

absl::StatusOr<v1::BudgetStatus> SessionManager::BudgetStatus(const std::string& tenant) {
  v1::BudgetStatus status;
  status.set_day(BudgetDay(absl::Now()));
  if (const auto limit = services_.config().budget.DailyUsd(tenant)) status.set_limit_usd(*limit);
  PERCH_ASSIGN_OR_RETURN(const int64_t charged, ledger_.Charged(tenant, status.day()));
  SharedBudget::Standing others;
  if (services_.cluster != nullptr)
    others = services_.cluster->budget().StandingOf(tenant, status.day());
  status.set_charged_usd(ToUsd(charged + others.charged_elsewhere));
  status.set_reserved_usd(
      ToUsd(scheduler_.Reserved(tenant, status.day()) + others.reserved_elsewhere));
  return status;
}

void SessionManager::Dispatch() {
  const absl::Time now = absl::Now();
  ClusterLink* const cluster = services_.cluster;
  if (cluster != nullptr && cluster->is_removed()) return;
  Scheduler::Plan plan =
      scheduler_.Admit(queue_, now, cluster != nullptr ? &cluster->budget() : nullptr);
  if (cluster != nullptr) {
    cluster->budget().SetNeeds(std::move(plan.needs));
    cluster->NoteQueue(QueueStatus());
  }
  for (Ticket& ticket : plan.admitted) {
    if (runners_.at(ticket.id)->Admit(ticket.budget_day).ok()) continue;
    scheduler_.Remove(ticket);
    scheduler_.Enqueue(std::move(ticket));
    plan.revisit = std::min(plan.revisit, now + kStoreRetryInterval);
  }
  for (const Ticket& ticket : plan.held) {
    const auto holder = runners_.find(ticket.waits_on);
    runners_.at(ticket.id)->Hold(
        ticket.waits_for,
        holder == runners_.end() ? "" : WaitDetail(ticket, holder->second->session()));
  }
  for (const Ticket& ticket : plan.over_budget) {
    const v1::BudgetStatus budget = BudgetStatus(ticket.tenant).value_or(v1::BudgetStatus());
    runners_.at(ticket.id)->Refuse(
        {v1::EXIT_REASON_BUDGET_EXHAUSTED,
         absl::StrFormat(
             "the daily budget of $%.10g has $%.10g left, and the session reserves $%.10g",
             budget.limit_usd(),
             ToUsd(std::max<int64_t>(0, ToMicros(budget.limit_usd() - budget.charged_usd()))),
             ToUsd(ticket.reservation_micros))});
  }
  next_dispatch_.reset();
  if (plan.revisit != absl::InfiniteFuture()) {
    next_dispatch_ = services_.loop.After(plan.revisit - now, [this] { Dispatch(); });
  }
}

absl::Status SessionManager::Commit(const Result& result) {
  const SessionRecord& record = result.record;
  const v1::Session& session = record.session();
  Batch batch;
  Journal::Save(record, v1::SESSION_STATE_RUNNING, batch);
  PERCH_RETURN_IF_ERROR(chats_.EndTurn(result, batch));
  PERCH_RETURN_IF_ERROR(canaries_.NoteResult(session, batch));

  // A power loss can undo an admission, and with it the day.
  const std::string day =
      record.budget_day().empty() ? BudgetDay(absl::Now()) : record.budget_day();
  PERCH_ASSIGN_OR_RETURN(int64_t charged, ledger_.Charged(session.tenant(), day));
  if (session.has_cost()) {
    charged += ToMicros(session.cost().charged_usd());
    Journal::SaveSpend(session.tenant(), day, charged, batch);
  }
  store::v1::QueueRecord queue = queue_;
  if (UpdateBackoff(session, services_.config().queue, absl::Now(), queue)) {
    Journal::SaveQueue(queue, batch);
  }
  PERCH_RETURN_IF_ERROR(services_.artifacts.Commit(result.artifacts, std::move(batch)));
  CrashPoint("daemon.after_commit", session.id());

  ledger_.Set(session.tenant(), day, charged);
  queue_ = std::move(queue);
  scheduler_.Remove(Ticket::Of(record));
  runners_.erase(session.id());
  DaemonMetrics().CountEnd(session, absl::Now());
  LogInfo("session ended", {{"id", session.id()},
                            {"state", v1::SessionState_Name(session.state())},
                            {"reason", v1::ExitReason_Name(session.exit_reason())},
                            {"stdout_bytes", absl::StrCat(session.stdout().size())},
                            {"stderr_bytes", absl::StrCat(session.stderr().size())}});
  // After the runner has told its observers, who then read from the store and not from the spool.
  services_.loop.Post([this, record] {
    Dispatch();
    if (!record.session().launched()) return;
    services_.results.Post([this, record] { CleanUp(services_, record).IgnoreError(); });
  });
  return absl::OkStatus();
}

void SessionManager::CleanUpEndedSessions() {
  for (const std::string& id :
       ListDirectory(services_.home.sessions()).value_or(std::vector<std::string>())) {
    if (runners_.contains(id)) continue;
    // A directory that the journal does not know may hold the only copy of something.
    const absl::StatusOr<SessionRecord> record = services_.journal.Load(id);
    if (!record.ok()) continue;
    if (record->session().launched()) {
      services_.results.Post([this, record] { CleanUp(services_, *record).IgnoreError(); });
    } else {
      // A power loss undid its removal. Not in the background, since it may be submitted again.
      CleanUp(services_, *record).IgnoreError();
    }
  }
}

}  // namespace perch
