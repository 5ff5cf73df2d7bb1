#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "perch/store/v1/records.pb.h"
#include "policy/config.h"

namespace perch {

// What admission needs to know of a session.
struct Ticket {
  static Ticket Of(const store::v1::SessionRecord& record);

  std::string id;
  std::string tenant;
  std::optional<Agent> agent;
  // It only sets its chat's style, and so waits for nothing but its turn there.
  bool launches_nothing = false;
  int32_t priority = 0;
  absl::Time arrival;
  std::string chat;
  // The checkout that it edits in place, if any, and whether it will do so beside another agent.
  std::string checkout;
  bool shares_checkout = false;
  int64_t reservation_micros = 0;
  // Set at admission.
  std::string budget_day;
  // Why it was last passed over, and the id of the session in its way, if one was.
  v1::QueueReason waits_for = v1::QUEUE_REASON_UNSPECIFIED;
  std::string waits_on;
};

// The UTC day of `time`, as YYYY-MM-DD.
std::string BudgetDay(absl::Time time);

// A cluster's budgets, of which a node must be given a share before it admits a session. Amounts
// are in millionths of a dollar, for one tenant and day.
class SharedBudget {
 public:
  virtual ~SharedBudget() = default;

  struct Standing {
    int64_t charged_elsewhere = 0;
    int64_t reserved_elsewhere = 0;
    // What this node's sessions may have charged and reserved together.
    int64_t share = 0;
  };
  virtual Standing StandingOf(const std::string& tenant, const std::string& day) const = 0;

  struct Need {
    bool operator==(const Need&) const = default;

    int64_t charged = 0;
    int64_t reserved = 0;
    // The reservations of the sessions that wait only for a larger share, in their order.
    std::vector<int64_t> wanted;
  };
  // By tenant and day. It replaces the last. What is not needed goes back at once.
  using Needs = std::map<std::pair<std::string, std::string>, Need>;
  virtual void SetNeeds(Needs needs) = 0;
};

// Decides which queued sessions start. It does no input or output, and is told the time.
class Scheduler {
 public:
  // What a tenant's ended sessions were charged on a day.
  using Charged = std::function<int64_t(const std::string& tenant, const std::string& day)>;

  // `config` must outlive this.
  Scheduler(const Config& config, Charged charged)
      : config_(&config), charged_(std::move(charged)) {}
  void SetConfig(const Config& config) { config_ = &config; }

  void Enqueue(Ticket ticket);
  // For a session that an earlier daemon admitted.
  void AddRunning(Ticket ticket);
  // Frees all that the session holds, queued or running.
  void Remove(const Ticket& ticket);

  struct Plan {
    // These now count as running.
    std::vector<Ticket> admitted;
    // Today's budget could not cover these even if nothing ran. They have left the queue.
    std::vector<Ticket> over_budget;
    // These wait for another reason than before.
    std::vector<Ticket> held;
    // When time alone may change the answer.
    absl::Time revisit = absl::InfiniteFuture();
    // With a shared budget: for each account that has reservations or wants some.
    SharedBudget::Needs needs;
  };
  // A session that has to wait holds up no other, except later ones of its own chat. `shared` is
  // null on a single machine.
  Plan Admit(const store::v1::QueueRecord& queue, absl::Time now,
             const SharedBudget* shared = nullptr);

  size_t queued() const { return queued_.size(); }
  size_t running() const { return running_.size(); }
  int64_t Reserved(const std::string& tenant, const std::string& day) const;
  bool ChatIsBusy(const std::string& tenant, const std::string& chat) const;

 private:
  using Place = std::tuple<int64_t, absl::Time, std::string>;
  using NamePair = std::pair<std::string, std::string>;
  static Place PlaceOf(const Ticket& ticket);

  // UNSPECIFIED if only the budget can still hold the session back.
  v1::QueueReason Obstacle(const Ticket& ticket, const store::v1::QueueRecord& queue,
                           absl::Time now, Plan& plan) const;
  enum class Funds { kEnough, kReserved, kSpent };
  Funds FundsFor(const Ticket& ticket, const std::string& day, const SharedBudget* shared,
                 Plan& plan) const;
  // Each returns the id of the session in the way, or "".
  std::string HolderOfChat(const Ticket& ticket) const;
  std::string HolderOfCheckout(const Ticket& ticket) const;

  const Config* config_;
  Charged charged_;
  std::map<Place, Ticket> queued_;
  std::map<std::string, Ticket> running_;
  std::map<Agent, uint32_t> running_by_agent_;
  // By session id.
  std::map<std::string, std::string> edited_checkouts_;
  // By tenant and day.
  std::map<NamePair, int64_t> reserved_;
  // By tenant and chat: its sessions, in the order that they take their turns.
  std::map<NamePair, std::set<std::pair<absl::Time, std::string>>> chat_turns_;
};

// Updates the back-off of the session's agent for how the session ended. Returns whether that
// changed `queue`.
bool UpdateBackoff(const v1::Session& ended, const QueueConfig& config, absl::Time now,
                   store::v1::QueueRecord& queue);

}  // namespace perch
