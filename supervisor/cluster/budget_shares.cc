#include "supervisor/cluster/budget_shares.h"

#include <numeric>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/on_loop.h"
#include "supervisor/cluster/layout.h"

namespace perch {
namespace {

constexpr absl::Duration kSettleRetry = absl::Milliseconds(250);
constexpr absl::Duration kSettleInterval = absl::Minutes(10);

std::string AccountPrefix(const std::string& tenant, const std::string& day) {
  return absl::StrCat(day, "/", tenant, "/");
}

}  // namespace

BudgetShares::BudgetShares(const NodeContext& node) : node_(node) {
  node.services.database->AddFollower(*this);
}

SharedBudget::Standing BudgetShares::StandingOf(const std::string& tenant,
                                                const std::string& day) const {
  const std::string prefix = AccountPrefix(tenant, day);
  Standing standing;
  for (const auto& [name, share] : node_.mirror.BudgetsUnder(prefix).shares) {
    const std::string id = name.substr(prefix.size());
    if (id == node_.self()) continue;
    // A lost session is charged what it reserved.
    const int64_t charged =
        node_.roster.Find(id).is_removed() ? share.held_micros() : share.charged_micros();
    standing.charged_elsewhere += charged;
    standing.reserved_elsewhere += share.held_micros() - charged;
  }
  const std::lock_guard lock(mutex_);
  if (const auto own = shares_.find({tenant, day}); own != shares_.end())
    standing.share = own->second;
  return standing;
}

void BudgetShares::SetNeeds(Needs needs) {
  const std::lock_guard lock(mutex_);
  if (needs == needs_) return;
  needs_ = std::move(needs);
  std::erase_if(shares_, [this](const auto& share) { return !needs_.contains(share.first); });
  for (auto& [account, share] : shares_) {
    const Need& need = needs_.at(account);
    share = std::min(share, std::accumulate(need.wanted.begin(), need.wanted.end(),
                                            need.charged + need.reserved));
  }
  thread_.Wake();
}

bool BudgetShares::is_awaited() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(needs_, [](const auto& need) { return !need.second.wanted.empty(); });
}

void BudgetShares::Extend(const Batch& batch, Batch&) {
  for (const Batch::Change& change : batch.changes) {
    // Only the loop writes these, so a task of its own comes after the write.
    if (change.key.starts_with(layout::kSpend)) node_.services.loop.Post([this] { Wake(); });
  }
}

void BudgetShares::Start() {
  thread_.Start([this] { return SettleAll().ok() ? kSettleInterval : kSettleRetry; });
}

absl::Status BudgetShares::SettleAll() {
  if (node_.roster.is_self_removed()) return absl::OkStatus();
  PERCH_RETURN_IF_ERROR(node_.mirror.health());
  const std::string yesterday = BudgetDay(absl::Now() - absl::Hours(24));
  const std::string too_old = BudgetDay(absl::Now() - absl::Hours(48));
  const Mirror::Budgets all = node_.mirror.BudgetsUnder("");
  if (all.revision == 0) return absl::UnavailableError("the budgets are not known yet");
  std::set<Account> accounts;
  for (const auto& [name, share] : all.shares) {
    const std::vector<std::string> parts = absl::StrSplit(name, '/');
    if (parts.size() == 3 && parts[2] == node_.self()) accounts.emplace(parts[1], parts[0]);
  }
  // Each tenant has a key for each day, so this skips to the recent ones.
  for (std::string after;;) {
    PERCH_ASSIGN_OR_RETURN(const auto next,
                           node_.services.database->Range(layout::kSpend, after, "\xff", 1));
    if (next.empty()) break;
    const Account account = absl::StrSplit(next[0].rest, '/');
    accounts.insert(account);
    after = std::max(next[0].rest, absl::StrCat(account.first, "/", too_old));
  }
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [account, need] : needs_) accounts.insert(account);
  }
  for (const Account& account : accounts) {
    if (account.second >= yesterday) PERCH_RETURN_IF_ERROR(Settle(account));
  }
  if (all.shares.empty() || all.shares.begin()->first >= yesterday) return absl::OkStatus();
  return node_.etcd.Run(Txn().Delete(layout::kBudgets, layout::kBudgets + yesterday)).status();
}

absl::Status BudgetShares::Settle(const Account& account) {
  const auto& [tenant, day] = account;
  const std::string prefix = AccountPrefix(tenant, day);
  Need need;
  int64_t usable = 0;
  {
    const std::lock_guard lock(mutex_);
    if (needs_.contains(account)) need = needs_.at(account);
    if (shares_.contains(account)) usable = shares_.at(account);
  }
  // After the needs, so that the cost of a session that ends meanwhile is in at least one of the
  // two.
  PERCH_ASSIGN_OR_RETURN(const int64_t charged, node_.services.journal.LoadSpend(tenant, day));
  Mirror::Budgets known = node_.mirror.BudgetsUnder(prefix);
  const cluster::v1::BudgetShare before = known.shares[prefix + node_.self()];
  const std::optional<double> limit = node_.services.config().budget.DailyUsd(tenant);
  int64_t room = limit ? ToMicros(*limit) + before.held_micros() : 0;
  for (const auto& [name, share] : known.shares) room -= share.held_micros();
  int64_t held = std::max(charged, need.charged + need.reserved);
  for (const int64_t wanted : need.wanted) held += held + wanted <= room ? wanted : 0;
  const bool grows = held > std::max(usable, need.charged + need.reserved) && !need.wanted.empty();
  held = std::max(held, usable);

  if (grows || held != before.held_micros() || charged != before.charged_micros()) {
    cluster::v1::BudgetShare share;
    share.set_charged_micros(charged);
    share.set_held_micros(held);
    PERCH_ASSIGN_OR_RETURN(
        const etcd::Outcome outcome,
        node_.etcd.Run(
            Txn()
                .IfNoneNewer(layout::kBudgets + prefix, known.revision)
                .Put(layout::kBudgets + prefix + node_.self(), share.SerializeAsString())));
    // The change that came first will wake this thread.
    if (!outcome.held()) return absl::OkStatus();
    PERCH_RETURN_IF_ERROR(node_.mirror.AwaitRevision(outcome.header().revision()));
  }
  if (!grows) return absl::OkStatus();
  OnLoop(node_.services.loop, [&] {
    {
      const std::lock_guard lock(mutex_);
      shares_[account] = held;
      // So that the next needs count as new, and give back what is not used.
      needs_[account].wanted.push_back(0);
    }
    node_.manager.Dispatch();
  });
  return absl::OkStatus();
}

}  // namespace perch
