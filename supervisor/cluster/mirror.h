#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "base/repeater.h"
#include "supervisor/cluster/etcd_client.h"
#include "supervisor/cluster/roster.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Keeps this node's copy of what etcd has under "shared/": nodes in the roster, tokens and canaries
// in the journal, and budgets in memory. Safe to call from any thread but the loop's.
class Mirror {
 public:
  Mirror(Services& services, EtcdClient& etcd, Roster& roster, std::string cluster_id)
      : services_(services), etcd_(etcd), roster_(roster), cluster_id_(std::move(cluster_id)) {}

  // Gives the roster the members that the journal remembers.
  absl::Status Recall();
  // Reads all of it. Not after Start.
  absl::Status Load();
  // Follows it from now on. `changed` runs after each change to a member or a budget.
  void Start(std::function<void()> changed);
  // Close the client first.
  void Stop() { thread_.Stop(); }

  // Returns once the copy has the change that was made at `revision`, or with NoQuorum.
  absl::Status AwaitRevision(int64_t revision, absl::Duration patience = absl::Seconds(4));
  // That of the last change that the copy has, or 0.
  int64_t revision() const;
  // Why the copy cannot be loaded, if it cannot.
  absl::Status health() const;

  struct Budgets {
    // By their keys' rest, which is DAY/TENANT/NODE.
    std::map<std::string, cluster::v1::BudgetShare> shares;
    // 0 if they have not been loaded.
    int64_t revision = 0;
  };
  // Those whose keys' rest starts with `prefix`. For the loop's thread too.
  Budgets BudgetsUnder(const std::string& prefix) const;

 private:
  absl::Duration Follow();
  absl::Status CheckCharter();
  // For when the copy is stuck, as on a full disk.
  void RefuseRevokedTokens();
  // Applies to the roster and the journal.
  absl::Status Apply(const EtcdClient::Events& events);
  absl::Status WriteCopies(const Batch& batch);
  bool IsOwnRun(const std::string& journal_key) const;
  absl::Status DropMissing(const std::set<std::string>& seen);
  void Announce(int64_t revision, const EtcdClient::Events& events, bool is_whole);

  Services& services_;
  EtcdClient& etcd_;
  Roster& roster_;
  const std::string cluster_id_;
  std::function<void()> changed_;
  bool is_loaded_ = false;
  bool cannot_write_ = false;

  mutable std::mutex mutex_;
  std::condition_variable advanced_;
  Budgets budgets_;
  absl::Status health_;
  Repeater thread_;
};

}  // namespace perch
