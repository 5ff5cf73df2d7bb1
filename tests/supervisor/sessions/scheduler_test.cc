#include "supervisor/sessions/scheduler.h"

#include <gmock/gmock.h>

#include "base/proto_time.h"

namespace perch {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr absl::Time kNoon = absl::FromUnixSeconds(12 * 3600);

class SchedulerTest : public ::testing::Test {
 protected:
  Ticket Add(Ticket ticket) {
    ticket.tenant = "local";
    ticket.agent = Agent::kCodex;
    ticket.arrival = kNoon + absl::Seconds(++arrivals_);
    scheduler_.Enqueue(ticket);
    return ticket;
  }

  std::vector<std::string> Admit(absl::Time now = kNoon) {
    plan_ = scheduler_.Admit(queue_, now);
    std::vector<std::string> ids;
    ids.reserve(plan_.admitted.size());
    for (const Ticket& ticket : plan_.admitted) ids.push_back(ticket.id);
    return ids;
  }

  // Returns how long the agent is paused after a session that started `now` and ended so.
  absl::Duration PauseAfter(v1::ExitReason reason, absl::Time now) {
    v1::Session session;
    session.set_tenant("local");
    session.mutable_spec()->mutable_agent()->set_name("codex");
    session.set_exit_reason(reason);
    session.set_executor_succeeded(reason == v1::EXIT_REASON_COMPLETED);
    *session.mutable_start_time() = ToProto(now);
    UpdateBackoff(session, config_.queue, now, queue_);
    return queue_.backoffs().empty() ? absl::Duration()
                                     : FromProto(queue_.backoffs(0).until()) - now;
  }

  Config config_;
  std::map<std::string, int64_t> charged_by_day_;
  Scheduler scheduler_{config_, [this](auto&, auto& day) { return charged_by_day_[day]; }};
  store::v1::QueueRecord queue_;
  Scheduler::Plan plan_;
  int arrivals_ = 0;
};

TEST_F(SchedulerTest, CheckoutsConflictByContainmentAndNotByName) {
  const Ticket first = Add({.id = "first", .checkout = "/a/b"});
  Add({.id = "above", .checkout = "/a"});
  Add({.id = "sibling", .checkout = "/a/bc"});
  Add({.id = "shared", .checkout = "/a/b", .shares_checkout = true});
  Add({.id = "same", .checkout = "/a/b"});
  EXPECT_THAT(Admit(), ElementsAre("first", "sibling", "shared"));

  // "same" did not agree to share with the one that did.
  scheduler_.Remove(first);
  EXPECT_THAT(Admit(), IsEmpty());
}

TEST_F(SchedulerTest, AnOlderSessionSubmittedAgainWaitsForItsChatsRunningOne) {
  const Ticket older = Add({.id = "older", .chat = "c"});
  scheduler_.Remove(older);
  Add({.id = "newer", .chat = "c"});
  EXPECT_THAT(Admit(), ElementsAre("newer"));

  scheduler_.Enqueue(older);
  EXPECT_THAT(Admit(), IsEmpty());
}

TEST_F(SchedulerTest, ANewDayHasANewBudget) {
  config_.budget.daily_usd = 1;
  Add({.id = "first", .reservation_micros = 600'000});
  Add({.id = "second", .reservation_micros = 600'000});
  EXPECT_THAT(Admit(), ElementsAre("first"));
  EXPECT_EQ(plan_.revisit, kNoon + absl::Hours(12));
  EXPECT_THAT(Admit(plan_.revisit), ElementsAre("second"));
}

TEST_F(SchedulerTest, ReservingNothingDoesNotEvadeASpentBudget) {
  config_.budget.daily_usd = 1;
  charged_by_day_["1970-01-01"] = 1'000'000;
  Add({.id = "free"});
  EXPECT_THAT(Admit(), IsEmpty());
  EXPECT_EQ(plan_.over_budget.size(), 1);
  EXPECT_EQ(scheduler_.queued(), 0);
}

TEST_F(SchedulerTest, BackoffDoublesToItsCapAndASuccessResetsIt) {
  config_.queue.max_backoff = absl::Seconds(5);
  const auto hour = [](int count) { return kNoon + absl::Hours(count); };
  EXPECT_EQ(PauseAfter(v1::EXIT_REASON_RATE_LIMITED, hour(0)), absl::Seconds(2));
  // A session that ran beside the first is the same fault.
  EXPECT_EQ(PauseAfter(v1::EXIT_REASON_RATE_LIMITED, hour(0)), absl::Seconds(2));
  EXPECT_EQ(PauseAfter(v1::EXIT_REASON_NO_AUTHENTICATION, hour(1)), absl::Seconds(4));
  EXPECT_EQ(PauseAfter(v1::EXIT_REASON_RATE_LIMITED, hour(2)), absl::Seconds(5));
  EXPECT_EQ(PauseAfter(v1::EXIT_REASON_COMPLETED, hour(3)), absl::ZeroDuration());
  EXPECT_EQ(PauseAfter(v1::EXIT_REASON_RATE_LIMITED, hour(4)), absl::Seconds(2));
}

}  // namespace
}  // namespace perch
