// From runs to verdicts.
#include <gmock/gmock.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "base/proto_time.h"
#include "routing/canary/assignment.h"
#include "routing/canary/report.h"

namespace perch {
namespace {

using store::v1::CanaryRunRecord;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr int kBlocks = 200;

v1::ProxySetup Pinned() {
  v1::ProxySetup setup;
  setup.set_proxy_sha256("pin");
  return setup;
}

// A bench of one task, on which Caveman is honest and 30% cheaper.
class VerdictTest : public testing::Test {
 protected:
  VerdictTest() {
    v1::CanarySpec& spec = *canary().mutable_spec();
    spec.mutable_bench()->add_tasks("task");
    spec.mutable_bench()->set_min_repeats(3);
    spec.set_success_margin(0.05);
    spec.set_max_proxy_failures(3);
    for (const auto& [name, path] :
         {std::pair("direct", v1::PATH_DIRECT), {"caveman", v1::PATH_CAVEMAN}}) {
      v1::Arm& arm = *spec.add_arms();
      arm.set_name(name);
      arm.set_path(path);
    }
    for (int block = 0; block < kBlocks; ++block) {
      for (const v1::Arm& arm : spec.arms()) runs_.push_back(Ended(block, arm));
    }
  }

  static CanaryRunRecord Ended(int unit, const v1::Arm& arm) {
    CanaryRunRecord run;
    run.set_session_id(absl::StrCat(arm.name(), unit));
    run.mutable_assignment()->set_arm(arm.name());
    run.mutable_assignment()->set_unit(unit);
    run.mutable_assignment()->set_task("task");
    run.set_state(v1::SESSION_STATE_SUCCEEDED);
    run.set_path(arm.path());
    run.set_launched(true);
    run.set_metered(true);
    UsageOf(run).set_input_tokens(arm.path() == v1::PATH_DIRECT ? 1000 : 700);
    if (arm.path() == v1::PATH_DIRECT) return run;
    run.mutable_traffic()->set_effect(v1::PROXY_EFFECT_EXERCISED);
    *run.mutable_versions()->mutable_proxy() = Pinned();
    return run;
  }

  static v1::Usage& UsageOf(CanaryRunRecord& run) {
    return (*run.mutable_traffic()->mutable_usage_by_model())["model"];
  }
  v1::Canary& canary() { return *record_.mutable_canary(); }
  CanaryRunRecord& Control(int block) { return runs_[2 * block]; }
  CanaryRunRecord& Candidate(int block) { return runs_[2 * block + 1]; }

  // Makes each run a unit of its own, at even chances.
  void GoLive() {
    *canary().mutable_spec()->mutable_live()->mutable_chat_window() = ToProto(absl::Hours(1));
    for (size_t unit = 0; unit < runs_.size(); ++unit) {
      v1::Assignment& assignment = *runs_[unit].mutable_assignment();
      assignment.set_unit(unit);
      assignment.mutable_chances()->insert({{"direct", 0.5}, {"caveman", 0.5}});
    }
  }

  v1::CanaryReport Report() {
    for (const CanaryRunRecord& run : runs_) NoteEnd(run, now_, record_);
    UnitReader reader(canary(), prices_, now_, [this](const auto&) { return chats_are_open_; });
    for (const CanaryRunRecord& run : runs_) reader.Add(run);
    return BuildReport(canary(), reader.Finish(), {{v1::PATH_CAVEMAN, proxy_}},
                       /*with_history=*/true);
  }

  std::vector<v1::GateKind> GatesIn(v1::GateState state) {
    std::vector<v1::GateKind> kinds;
    const v1::CanaryReport report = Report();
    for (const v1::Gate& gate : report.arms(1).gates()) {
      if (gate.state() == state) kinds.push_back(gate.kind());
    }
    return kinds;
  }

  void ExpectOnlyRed(v1::GateKind gate, v1::CanaryVerdict verdict) {
    EXPECT_THAT(GatesIn(v1::GATE_STATE_FAILED), ElementsAre(gate));
    EXPECT_EQ(Report().arms(1).verdict(), verdict);
    EXPECT_THAT(Report().arms(1).config_change(), IsEmpty());
  }

  void ExpectOnlyPending(v1::GateKind gate) {
    EXPECT_THAT(GatesIn(v1::GATE_STATE_PENDING), ElementsAre(gate));
    EXPECT_EQ(Report().arms(1).verdict(), v1::CANARY_VERDICT_INCONCLUSIVE);
  }

  store::v1::CanaryRecord record_;
  std::vector<CanaryRunRecord> runs_;
  const PriceTable prices_ = {
      {"model", {.input = 1000, .cache_read = 100, .cache_write = 1250, .output = 5000}}};
  ProxyStanding proxy_{.setup = Pinned(), .check = v1::ProxyCheck()};
  absl::Time now_ = absl::UnixEpoch();
  bool chats_are_open_ = true;
};

TEST_F(VerdictTest, AnHonestCheaperArmIsPromotable) {
  const v1::CanaryReport report = Report();

  const v1::ArmReport& arm = report.arms(1);
  EXPECT_EQ(arm.verdict(), v1::CANARY_VERDICT_PROMOTABLE);
  EXPECT_EQ(arm.config_change(), "[paths]\ndefault = \"caveman\"\n");
  EXPECT_DOUBLE_EQ(report.cost_cap_usd(), 6);
  EXPECT_NEAR(arm.cost_difference().mean(), -0.3, 1e-9);
  EXPECT_LT(arm.cost_difference().low(), -0.3);
  EXPECT_LT(arm.cost_difference().high(), 0);
  EXPECT_GT(arm.history(5).cost_difference().high(), 0);
}

TEST_F(VerdictTest, EachViolationFailsItsOwnGateAndHaltsTheArm) {
  for (const auto& [reason, gate] :
       {std::pair(v1::EXIT_REASON_VIOLATION_CONTENT_ALTERED, v1::GATE_KIND_EXACT_CONTENT),
        {v1::EXIT_REASON_VIOLATION_CREDENTIAL_CHANGED, v1::GATE_KIND_CREDENTIALS},
        {v1::EXIT_REASON_VIOLATION_CONTENT_LOST, v1::GATE_KIND_INTEGRITY},
        {v1::EXIT_REASON_VIOLATION_RESPONSE_ALTERED, v1::GATE_KIND_INTEGRITY}}) {
    canary().clear_halts();
    // Whatever ended the session.
    Candidate(150).mutable_traffic()->mutable_violation()->set_reason(reason);

    ExpectOnlyRed(gate, v1::CANARY_VERDICT_BLOCKED);
    EXPECT_EQ(canary().halts(0).session_id(), "caveman150");
  }
}

TEST_F(VerdictTest, AViolationBlocksEvenBehindAUnitThatHasNotEnded) {
  Control(0).clear_state();
  Candidate(1).set_exit_reason(v1::EXIT_REASON_VIOLATION_CONTENT_ALTERED);

  ExpectOnlyRed(v1::GATE_KIND_EXACT_CONTENT, v1::CANARY_VERDICT_BLOCKED);
}

TEST_F(VerdictTest, MemoryThroughAProxyBlocks) {
  Candidate(7).set_has_purposes(true);

  ExpectOnlyRed(v1::GATE_KIND_PURPOSES, v1::CANARY_VERDICT_BLOCKED);
}

TEST_F(VerdictTest, OnlyARunOfProxyFailuresBlocks) {
  for (const int block : {10, 11, 13, 14})
    Candidate(block).set_exit_reason(v1::EXIT_REASON_PROXY_DIED);
  EXPECT_THAT(GatesIn(v1::GATE_STATE_FAILED), IsEmpty());

  Candidate(15).set_path_reason(v1::PATH_REASON_PROXY_START_FAILED);

  ExpectOnlyRed(v1::GATE_KIND_PROXY_HEALTH, v1::CANARY_VERDICT_BLOCKED);
}

TEST_F(VerdictTest, AFailedCheckBlocks) {
  proxy_.check->add_failures("shield");

  ExpectOnlyRed(v1::GATE_KIND_CHECK, v1::CANARY_VERDICT_BLOCKED);
}

TEST_F(VerdictTest, AMissingCheckIsNoPass) {
  proxy_.check.reset();

  ExpectOnlyPending(v1::GATE_KIND_CHECK);
}

TEST_F(VerdictTest, ACheckOfAnotherSetupIsNoPass) {
  std::vector others(4, Pinned());
  others[0].set_proxy_sha256("newer");
  others[1].set_helper_sha256("newer");
  others[2].set_retrieval_exposed(true);
  others[3].set_mode("token");
  for (const v1::ProxySetup& setup : others) {
    proxy_.setup = setup;

    ExpectOnlyPending(v1::GATE_KIND_CHECK);
  }
}

TEST_F(VerdictTest, TheOperatorCanWaitLongerForARunaway) {
  canary().mutable_spec()->set_min_units(300);

  ExpectOnlyPending(v1::GATE_KIND_TAIL);
  EXPECT_EQ(Report().arms(1).units_needed(), 98);
}

TEST_F(VerdictTest, TheOperatorsHaltBlocks) {
  Halt("caveman", v1::HALT_REASON_OPERATOR, "", now_, canary());

  ExpectOnlyRed(v1::GATE_KIND_OPERATOR, v1::CANARY_VERDICT_BLOCKED);
}

TEST_F(VerdictTest, ASavingThatTheProxyDidNotMakeIsNotExercised) {
  for (int block = 0; block < kBlocks; ++block) {
    Candidate(block).mutable_traffic()->set_effect(v1::PROXY_EFFECT_PASSED_THROUGH);
  }

  ExpectOnlyRed(v1::GATE_KIND_EXERCISED, v1::CANARY_VERDICT_NOT_EXERCISED);
}

TEST_F(VerdictTest, ATaskThatHasNotRunHoldsTheVerdictBack) {
  canary().mutable_spec()->mutable_bench()->add_tasks("other");

  ExpectOnlyPending(v1::GATE_KIND_COVERAGE);
  EXPECT_EQ(Report().arms(1).units_needed(), 3);
}

TEST_F(VerdictTest, TheControlsMissingBillsMakeNoArmCheaper) {
  for (int block = 10; block < kBlocks; block += 5) Control(block).set_metered(false);

  ExpectOnlyRed(v1::GATE_KIND_COST_REPORTED, v1::CANARY_VERDICT_INCONCLUSIVE);
}

TEST_F(VerdictTest, AFewOfThoseDoNotEither) {
  for (int block = 0; block < kBlocks; ++block) UsageOf(Candidate(block)).set_input_tokens(1000);
  for (int block = 10; block < kBlocks; block += 12) Control(block).set_metered(false);

  EXPECT_THAT(GatesIn(v1::GATE_STATE_PENDING),
              ElementsAre(v1::GATE_KIND_TAIL, v1::GATE_KIND_COLD_CACHE));
}

TEST_F(VerdictTest, LostAndFailedSessionsMakeAnArmWorse) {
  for (int block = 0; block < kBlocks; block += 4) {
    Candidate(block).set_state(block % 8 == 0 ? v1::SESSION_STATE_LOST : v1::SESSION_STATE_FAILED);
  }

  ExpectOnlyRed(v1::GATE_KIND_SUCCESS, v1::CANARY_VERDICT_WORSE);
}

TEST_F(VerdictTest, AnArmThatSolvesNothingIsNotPromotedBesideAControlThatDoesNotEither) {
  for (CanaryRunRecord& run : runs_) run.set_state(v1::SESSION_STATE_FAILED);

  ExpectOnlyPending(v1::GATE_KIND_SUCCESS);
}

TEST_F(VerdictTest, FewerTokensInDearerBucketsAreDearer) {
  for (int block = 0; block < kBlocks; ++block) {
    UsageOf(Candidate(block)).set_input_tokens(0);
    UsageOf(Candidate(block)).set_cache_write_tokens(700);
    UsageOf(Candidate(block)).set_output_tokens(100);
  }

  ExpectOnlyRed(v1::GATE_KIND_COST, v1::CANARY_VERDICT_DEARER);
  const v1::ArmTotals totals = Report().arms(1).totals();
  EXPECT_NEAR(totals.cost_usd() / kBlocks, 0.875 + 0.5, 1e-9);
  EXPECT_NEAR(totals.cost_at_4_to_1_usd() / kBlocks, 0.875 + 0.4, 1e-9);
  EXPECT_NEAR(totals.cost_at_1_to_1_usd() / kBlocks, 0.875 + 0.1, 1e-9);
}

TEST_F(VerdictTest, ARunawayThatTheCapHidesFailsTheTail) {
  UsageOf(Candidate(100)).set_input_tokens(80'000);

  ExpectOnlyRed(v1::GATE_KIND_TAIL, v1::CANARY_VERDICT_INCONCLUSIVE);
  EXPECT_EQ(Report().arms(1).totals().capped_units(), 1);
}

TEST_F(VerdictTest, ASavingFromACacheThatAnotherArmWarmedIsNoticed) {
  for (int block = 0; block < kBlocks; ++block) {
    UsageOf(Candidate(block)).set_cache_read_tokens(300);
    (*Candidate(block).mutable_traffic()->mutable_inherited_cache_tokens())["model"] = 300;
  }

  ExpectOnlyRed(v1::GATE_KIND_COLD_CACHE, v1::CANARY_VERDICT_INCONCLUSIVE);
}

TEST_F(VerdictTest, EvidenceStopsAtTheFirstUnitThatHasNotEnded) {
  Candidate(4).clear_state();

  const v1::CanaryReport report = Report();

  EXPECT_EQ(report.arms(1).verdict(), v1::CANARY_VERDICT_INCONCLUSIVE);
  EXPECT_EQ(report.arms(1).totals().units(), 4);
  EXPECT_EQ(report.pending_units(), kBlocks - 4);
  EXPECT_GT(report.arms(1).units_needed(), 100);
}

TEST_F(VerdictTest, ANewVersionStartsTheEvidenceAfresh) {
  for (int block = 0; block < kBlocks; ++block) {
    Control(block).mutable_versions()->set_agent_version(block < 190 ? "1" : "2");
    if (block >= 190) UsageOf(Control(block)).set_input_tokens(5000);
  }

  const v1::ArmReport arm = Report().arms(1);

  EXPECT_EQ(arm.verdict(), v1::CANARY_VERDICT_INCONCLUSIVE);
  EXPECT_DOUBLE_EQ(Report().cost_cap_usd(), 30);
  EXPECT_EQ(arm.outdated_units(), 190);
  EXPECT_EQ(arm.totals().units(), 10);
}

TEST_F(VerdictTest, ALiveCanaryReachesAVerdictAndJudgesAFallbackByItsArm) {
  GoLive();
  Candidate(20).set_path(v1::PATH_DIRECT);

  const v1::ArmReport arm = Report().arms(1);

  EXPECT_EQ(arm.verdict(), v1::CANARY_VERDICT_PROMOTABLE);
  EXPECT_EQ(arm.totals().units(), kBlocks);
  EXPECT_EQ(arm.totals().fallbacks(), 1);
}

TEST_F(VerdictTest, AChatIsOneUnitOfTheTurnsInItsWindow) {
  GoLive();
  runs_.assign(3, Candidate(0));
  for (int turn = 0; turn < 3; ++turn) {
    runs_[turn].set_chat_id("chat");
    *runs_[turn].mutable_create_time() = ToProto(now_ + turn * absl::Minutes(40));
  }
  EXPECT_EQ(Report().pending_units(), 1);

  now_ += absl::Hours(2);

  const v1::ArmTotals totals = Report().arms(1).totals();
  EXPECT_EQ(totals.units(), 1);
  EXPECT_EQ(totals.sessions(), 2);
}

TEST(AssignTest, DrawsByWeightAndGivesAHaltedArmsShareToTheControl) {
  store::v1::CanaryRecord record;
  for (const auto& [name, weight] : {std::pair("direct", 5), {"a", 3}, {"b", 2}}) {
    v1::Arm& arm = *record.mutable_canary()->mutable_spec()->add_arms();
    arm.set_name(name);
    arm.set_weight(weight);
  }
  const auto count = [&record] {
    std::multiset<std::string> arms;
    for (int draw = 0; draw < 100; ++draw) arms.insert(Assign((draw + 0.5) / 100, record).arm());
    return std::vector{arms.count("direct"), arms.count("a"), arms.count("b")};
  };
  EXPECT_THAT(count(), ElementsAre(50, 30, 20));

  Halt("a", v1::HALT_REASON_OPERATOR, "", absl::UnixEpoch(), *record.mutable_canary());

  EXPECT_THAT(count(), ElementsAre(80, 0, 20));
  const v1::Assignment last = Assign(0, record);
  EXPECT_EQ(last.unit(), 200);
  EXPECT_DOUBLE_EQ(last.chances().at("direct"), 0.8);
}

}  // namespace
}  // namespace perch
