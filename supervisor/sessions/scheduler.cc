#include "supervisor/sessions/scheduler.h"

#include <algorithm>

#include "absl/time/civil_time.h"
#include "base/proto_time.h"
#include "supervisor/workspace/checkout.h"

namespace perch {
namespace {

absl::CivilDay UtcDay(absl::Time time) { return absl::ToCivilDay(time, absl::UTCTimeZone()); }

template <typename Backoffs>
auto FindBackoff(Backoffs& backoffs, const std::string& tenant, absl::string_view agent) {
  return std::find_if(backoffs.begin(), backoffs.end(), [&](const v1::Backoff& backoff) {
    return backoff.tenant() == tenant && backoff.agent() == agent;
  });
}

}  // namespace

Ticket Ticket::Of(const store::v1::SessionRecord& record) {
  const v1::Session& session = record.session();
  const bool launches_nothing = record.sets_style() != v1::STYLE_LEVEL_UNSPECIFIED;
  return {.id = session.id(),
          .tenant = session.tenant(),
          .agent = launches_nothing ? std::nullopt : FindAgent(session.spec().agent().name()),
          .launches_nothing = launches_nothing,
          .priority = session.spec().priority(),
          .arrival = FromProto(session.create_time()),
          .chat = session.spec().chat(),
          .checkout = record.checkout(),
          .shares_checkout = session.spec().workspace().shared(),
          .reservation_micros = record.reservation_micros(),
          .budget_day = record.budget_day()};
}

std::string BudgetDay(absl::Time time) { return absl::FormatCivilTime(UtcDay(time)); }

Scheduler::Place Scheduler::PlaceOf(const Ticket& ticket) {
  return {-int64_t{ticket.priority}, ticket.arrival, ticket.id};
}

void Scheduler::Enqueue(Ticket ticket) {
  if (!ticket.chat.empty()) {
    chat_turns_[{ticket.tenant, ticket.chat}].emplace(ticket.arrival, ticket.id);
  }
  const Place place = PlaceOf(ticket);
  queued_.emplace(place, std::move(ticket));
}

void Scheduler::AddRunning(Ticket ticket) {
  Remove(ticket);
  if (ticket.agent) ++running_by_agent_[*ticket.agent];
  if (!ticket.checkout.empty()) edited_checkouts_[ticket.id] = ticket.checkout;
  reserved_[{ticket.tenant, ticket.budget_day}] += ticket.reservation_micros;
  // It has the turn, even against an older session that is submitted again.
  if (!ticket.chat.empty()) {
    chat_turns_[{ticket.tenant, ticket.chat}].emplace(absl::InfinitePast(), ticket.id);
  }
  const std::string id = ticket.id;
  running_.emplace(id, std::move(ticket));
}

void Scheduler::Remove(const Ticket& ticket) {
  if (const auto turns = chat_turns_.find({ticket.tenant, ticket.chat});
      turns != chat_turns_.end()) {
    turns->second.erase({ticket.arrival, ticket.id});
    turns->second.erase({absl::InfinitePast(), ticket.id});
    if (turns->second.empty()) chat_turns_.erase(turns);
  }
  queued_.erase(PlaceOf(ticket));
  const auto entry = running_.extract(ticket.id);
  if (entry.empty()) return;
  const Ticket& ran = entry.mapped();
  if (ran.agent) --running_by_agent_[*ran.agent];
  edited_checkouts_.erase(ran.id);
  const NamePair account(ran.tenant, ran.budget_day);
  reserved_[account] -= ran.reservation_micros;
  if (reserved_[account] == 0) reserved_.erase(account);
}

Scheduler::Plan Scheduler::Admit(const store::v1::QueueRecord& queue, absl::Time now,
                                 const SharedBudget* shared) {
  Plan plan;
  const std::string today = BudgetDay(now);
  for (auto next = queued_.begin(); next != queued_.end();) {
    Ticket& ticket = (next++)->second;
    v1::QueueReason reason = Obstacle(ticket, queue, now, plan);
    const Funds funds = reason == v1::QUEUE_REASON_UNSPECIFIED
                            ? FundsFor(ticket, today, shared, plan)
                            : Funds::kEnough;
    if (funds == Funds::kSpent) {
      Remove(plan.over_budget.emplace_back(ticket));
      continue;
    }
    if (funds == Funds::kReserved) {
      reason = v1::QUEUE_REASON_BUDGET;
      plan.revisit = std::min(plan.revisit, absl::FromCivil(UtcDay(now) + 1, absl::UTCTimeZone()));
    }
    if (reason == v1::QUEUE_REASON_UNSPECIFIED) {
      ticket.budget_day = today;
      AddRunning(plan.admitted.emplace_back(ticket));
      continue;
    }
    const std::string holder = reason == v1::QUEUE_REASON_CHAT_BUSY       ? HolderOfChat(ticket)
                               : reason == v1::QUEUE_REASON_CHECKOUT_BUSY ? HolderOfCheckout(ticket)
                                                                          : "";
    if (reason == ticket.waits_for && holder == ticket.waits_on) continue;
    ticket.waits_for = reason;
    ticket.waits_on = holder;
    plan.held.push_back(ticket);
  }
  if (shared == nullptr) return plan;
  for (const auto& [account, micros] : reserved_) {
    if (micros > 0) plan.needs[account].reserved = micros;
  }
  for (auto& [account, need] : plan.needs) need.charged = charged_(account.first, account.second);
  return plan;
}

Scheduler::Funds Scheduler::FundsFor(const Ticket& ticket, const std::string& day,
                                     const SharedBudget* shared, Plan& plan) const {
  const std::optional<double> limit = config_->budget.DailyUsd(ticket.tenant);
  if (!limit || (!ticket.agent && ticket.reservation_micros == 0)) return Funds::kEnough;
  const SharedBudget::Standing standing = shared != nullptr
                                              ? shared->StandingOf(ticket.tenant, day)
                                              : SharedBudget::Standing{.share = ToMicros(*limit)};
  const int64_t charged = charged_(ticket.tenant, day);
  // A session that reserves nothing still needs a budget that is not used up.
  const int64_t needed = std::max<int64_t>(ticket.reservation_micros, 1);
  if (needed > ToMicros(*limit) - charged - standing.charged_elsewhere) return Funds::kSpent;
  if (needed <= standing.share - charged - Reserved(ticket.tenant, day)) return Funds::kEnough;
  if (shared != nullptr) {
    std::vector<int64_t>& wanted = plan.needs[{ticket.tenant, day}].wanted;
    if (running_.size() + wanted.size() < config_->queue.max_running) wanted.push_back(needed);
  }
  return Funds::kReserved;
}

v1::QueueReason Scheduler::Obstacle(const Ticket& ticket, const store::v1::QueueRecord& queue,
                                    absl::Time now, Plan& plan) const {
  if (ticket.launches_nothing) {
    return HolderOfChat(ticket).empty() ? v1::QUEUE_REASON_UNSPECIFIED : v1::QUEUE_REASON_CHAT_BUSY;
  }
  if (queue.mode() == v1::QUEUE_MODE_PAUSED) return v1::QUEUE_REASON_PAUSED;
  if (running_.size() >= config_->queue.max_running) return v1::QUEUE_REASON_CAPACITY;
  if (!ticket.agent) return v1::QUEUE_REASON_UNSPECIFIED;

  const uint32_t limit = config_->agents.at(*ticket.agent).max_running;
  const auto running = running_by_agent_.find(*ticket.agent);
  if (limit != 0 && running != running_by_agent_.end() && running->second >= limit) {
    return v1::QUEUE_REASON_AGENT_CAPACITY;
  }
  const auto backoff = FindBackoff(queue.backoffs(), ticket.tenant, NameOf(*ticket.agent));
  if (backoff != queue.backoffs().end() && now < FromProto(backoff->until())) {
    plan.revisit = std::min(plan.revisit, FromProto(backoff->until()));
    return v1::QUEUE_REASON_BACKOFF;
  }
  if (!HolderOfChat(ticket).empty()) return v1::QUEUE_REASON_CHAT_BUSY;
  if (!HolderOfCheckout(ticket).empty()) return v1::QUEUE_REASON_CHECKOUT_BUSY;
  return v1::QUEUE_REASON_UNSPECIFIED;
}

std::string Scheduler::HolderOfChat(const Ticket& ticket) const {
  if (ticket.chat.empty()) return "";
  const std::string& first = chat_turns_.at({ticket.tenant, ticket.chat}).begin()->second;
  return first == ticket.id ? "" : first;
}

std::string Scheduler::HolderOfCheckout(const Ticket& ticket) const {
  if (ticket.checkout.empty() || ticket.shares_checkout) return "";
  for (const auto& [id, checkout] : edited_checkouts_) {
    if (CheckoutsOverlap(checkout, ticket.checkout)) return id;
  }
  return "";
}

int64_t Scheduler::Reserved(const std::string& tenant, const std::string& day) const {
  const auto found = reserved_.find({tenant, day});
  return found == reserved_.end() ? 0 : found->second;
}

bool Scheduler::ChatIsBusy(const std::string& tenant, const std::string& chat) const {
  return chat_turns_.contains({tenant, chat});
}

bool UpdateBackoff(const v1::Session& ended, const QueueConfig& config, absl::Time now,
                   store::v1::QueueRecord& queue) {
  if (!ended.spec().has_agent()) return false;
  auto& backoffs = *queue.mutable_backoffs();
  const auto found = FindBackoff(backoffs, ended.tenant(), ended.spec().agent().name());
  // A session that started before the pause ended says nothing new: it shared the fault, or got in
  // ahead of it.
  if (found != backoffs.end() && FromProto(ended.start_time()) < FromProto(found->until())) {
    return false;
  }
  if (ended.exit_reason() != v1::EXIT_REASON_RATE_LIMITED &&
      ended.exit_reason() != v1::EXIT_REASON_NO_AUTHENTICATION) {
    if (found == backoffs.end() || !ended.executor_succeeded()) return false;
    backoffs.erase(found);
    return true;
  }
  v1::Backoff& backoff = found == backoffs.end() ? *backoffs.Add() : *found;
  backoff.set_tenant(ended.tenant());
  backoff.set_agent(ended.spec().agent().name());
  const absl::Duration pause = config.backoff * (int64_t{1} << std::min(backoff.failures(), 30U));
  *backoff.mutable_until() = ToProto(now + std::min(pause, config.max_backoff));
  backoff.set_failures(backoff.failures() + 1);
  return true;
}

}  // namespace perch
