#pragma once

#include <map>
#include <mutex>
#include <set>

#include "base/repeater.h"
#include "supervisor/cluster/context.h"

namespace perch {

// This node's shares of the tenants' daily budgets. etcd holds every node's, and a share grows only
// while their sum is within the limit. So a node that is cut off can spend only what it holds.
class BudgetShares final : public SharedBudget, private Database::Follower {
 public:
  // No other thread may use the database meanwhile.
  explicit BudgetShares(const NodeContext& node);

  // Call it once the queue has told its needs.
  void Start();
  // Another node's share has changed.
  void Wake() { thread_.Wake(); }
  void Stop() { thread_.Stop(); }

  Standing StandingOf(const std::string& tenant, const std::string& day) const override;
  void SetNeeds(Needs needs) override;
  // A session waits for a larger share.
  bool is_awaited() const;

 private:
  using Account = Needs::key_type;

  void Extend(const Batch& batch, Batch& more) override;
  void Written() override {}

  absl::Status SettleAll();
  absl::Status Settle(const Account& account);

  const NodeContext& node_;
  mutable std::mutex mutex_;
  Needs needs_;
  // What the scheduler may use. It is never above what etcd has, and only the loop lowers it.
  std::map<Account, int64_t> shares_;
  Repeater thread_;
};

}  // namespace perch
