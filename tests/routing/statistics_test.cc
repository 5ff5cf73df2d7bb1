// Seeded simulations of the canary's statistics, looking after every unit. Each prints its figure.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <numbers>
#include <random>

#include "routing/canary/comparison.h"

namespace perch {
namespace {

constexpr double kMargin = 0.05;
constexpr double kCap = 6;
constexpr int kTrials = 1000;

// The standard's distributions differ between libraries.
class Dice {
 public:
  double Uniform() { return (static_cast<double>(engine_() >> 11) + 0.5) * 0x1p-53; }
  bool Chance(double chance) { return Uniform() < chance; }
  double LogNormal(double sigma) {
    const double radius = std::sqrt(-2 * std::log(Uniform()));
    return std::exp(sigma * radius * std::cos(2 * std::numbers::pi * Uniform()));
  }

 private:
  std::mt19937_64 engine_{1};
};

struct World {
  bool paired = true;
  int units = 2000;
  size_t candidates = 1;
  // Of each candidate, beside the control.
  double cost_factor = 1;
  double success_loss = 0;
  // The chance that a pair differs in success one way, beyond `success_loss`, and again the other.
  double disagreement = 0;
  double task_sigma = 0.8;
  // The chance of costing twenty times as much.
  double candidate_runaways = 0;
  double control_runaways = 0;
  // Tasks get cheaper and easier, while the candidates' share is ramped from 5% to 80%.
  bool drifts = false;
};

enum class Call { kNone, kPromotable, kDearer, kWorse };

Call CallOf(const Comparison& comparison, bool paired) {
  if (comparison.SucceedsWithinMargin() == Conclusion::kNo) return Call::kWorse;
  if (comparison.IsCheaper() == Conclusion::kNo) return Call::kDearer;
  const bool passes = comparison.SucceedsWithinMargin() == Conclusion::kYes &&
                      comparison.IsCheaper() == Conclusion::kYes &&
                      comparison.IsCheaperUnclipped() == Conclusion::kYes &&
                      (!paired || comparison.IsCheaperCold() == Conclusion::kYes);
  return passes ? Call::kPromotable : Call::kNone;
}

void AddUnit(const World& world, double progress, Dice& dice, std::vector<Comparison>& arms) {
  const double task = dice.LogNormal(world.task_sigma) * (world.drifts ? 2 - 1.5 * progress : 1);
  const double ease = world.drifts ? 0.5 + 0.5 * progress : 1;
  const double luck = dice.Uniform();
  const auto run = [&](bool is_candidate) {
    const bool runs_away =
        dice.Chance(is_candidate ? world.candidate_runaways : world.control_runaways);
    // Each arm fails on its own share of the draws.
    const double from = is_candidate ? world.disagreement : 0;
    const double to = from + world.disagreement + (is_candidate ? world.success_loss : 0);
    const bool succeeds = (luck < from || luck >= to) && luck < ease;
    return Measure{
        succeeds ? 1.0 : 0.0,
        task * dice.LogNormal(0.3) * (is_candidate ? world.cost_factor : 1) * (runs_away ? 20 : 1)};
  };
  if (world.paired) {
    const Measure control = run(false);
    for (Comparison& arm : arms) arm.AddPair(control, run(true));
    return;
  }
  const auto count = static_cast<double>(arms.size());
  const double share = !world.drifts    ? count / (count + 1)
                       : progress < 0.3 ? 0.05
                       : progress < 0.6 ? 0.3
                                        : 0.8;
  const double chance = share / count / (share / count + 1 - share);
  if (const double draw = dice.Uniform(); draw < share) {
    arms[static_cast<size_t>(draw / share * count)].AddUnpaired(run(true), true, chance);
  } else {
    const Measure control = run(false);
    for (Comparison& arm : arms) arm.AddUnpaired(control, false, chance);
  }
}

// For each trial, how many of the candidate's units it took until `stops` held for some arm. -1 if
// it never did.
std::vector<int> Simulate(const World& world, const std::function<bool(const Comparison&)>& stops,
                          int trials = kTrials) {
  Dice dice;
  std::vector<int> stopped(trials, -1);
  for (int& units : stopped) {
    std::vector arms(world.candidates, Comparison(kMargin, world.candidates,
                                                  world.paired ? kLeastPairs : kLeastUnpaired));
    for (Comparison& arm : arms) arm.SetCap(kCap);
    for (int unit = 0; unit < world.units && units < 0; ++unit) {
      AddUnit(world, static_cast<double>(unit) / world.units, dice, arms);
      if (std::ranges::any_of(arms, stops)) units = static_cast<int>(arms[0].candidate_units());
    }
  }
  return stopped;
}

double ShareWith(const char* name, const World& world, std::initializer_list<Call> calls) {
  const std::vector<int> stopped = Simulate(world, [&](const Comparison& arm) {
    return std::ranges::count(calls, CallOf(arm, world.paired)) > 0;
  });
  const double share = 1 - static_cast<double>(std::ranges::count(stopped, -1)) / kTrials;
  std::printf("%-28s %-9s %.1f%%\n", name, world.paired ? "paired" : "unpaired", 100 * share);
  return share;
}

int MedianUnits(const char* name, const World& world,
                const std::function<bool(const Comparison&)>& stops) {
  std::vector<int> stopped = Simulate(world, stops);
  std::ranges::replace(stopped, -1, INT32_MAX);
  std::ranges::sort(stopped);
  std::printf("%-28s %-9s %d\n", name, world.paired ? "paired" : "unpaired", stopped[kTrials / 2]);
  return stopped[kTrials / 2];
}

class FalseVerdictTest : public testing::TestWithParam<bool> {
 protected:
  static void ExpectFewVerdicts(const char* name, World world) {
    world.paired = GetParam();
    EXPECT_LE(ShareWith(name, world, {Call::kPromotable, Call::kDearer, Call::kWorse}), 0.05);
  }
};

TEST_P(FalseVerdictTest, WithNoDifference) {
  ExpectFewVerdicts("no difference", {.disagreement = 0.05});
}

TEST_P(FalseVerdictTest, OnBothThresholdsAtOnce) {
  ExpectFewVerdicts("on both thresholds", {.success_loss = kMargin, .disagreement = 0.1});
}

TEST_P(FalseVerdictTest, ForACheaperArmAtTheEdgeOfTheMargin) {
  ExpectFewVerdicts("cheaper, on the margin",
                    {.cost_factor = 0.6, .success_loss = kMargin, .disagreement = 0.1});
}

TEST_P(FalseVerdictTest, OverThreeArms) {
  ExpectFewVerdicts("three candidates",
                    {.units = 1000, .candidates = 3, .success_loss = kMargin, .disagreement = 0.1});
}

TEST_P(FalseVerdictTest, WithHeavyTails) {
  ExpectFewVerdicts("heavy tails",
                    {.task_sigma = 2, .candidate_runaways = 0.02, .control_runaways = 0.02});
}

TEST_P(FalseVerdictTest, ForAnArmThatIsCheaperButForItsRunaways) {
  const World world{.paired = GetParam(), .cost_factor = 0.8, .candidate_runaways = 0.02};

  EXPECT_LE(ShareWith("runaway tail", world, {Call::kPromotable}), 0.05);
}

INSTANTIATE_TEST_SUITE_P(PairedOrNot, FalseVerdictTest, testing::Bool());

TEST(RampTest, DriftingTrafficMakesNoFalseVerdictAndHidesNoTrueOne) {
  const World same{.paired = false, .drifts = true};
  const World dearer{.paired = false, .cost_factor = 1.4, .drifts = true};

  EXPECT_LE(ShareWith("ramped under drift", same, {Call::kPromotable, Call::kDearer, Call::kWorse}),
            0.05);
  // Its runs are mostly of the cheap tasks, so its plain mean is below the control's.
  EXPECT_GE(ShareWith("the same, 40% dearer: found", dearer, {Call::kDearer}), 0.8);
}

TEST(PowerTest, ASavingTakesTheRunsThatTheDesignStates) {
  struct Case {
    const char* name;
    bool paired;
    double cost_factor;
    int runs;
  };
  for (const Case& wanted : {Case{"30% cheaper", true, 0.7, 99},
                             {"30% cheaper", false, 0.7, 137},
                             {"10% cheaper", true, 0.9, 343},
                             {"10% cheaper", false, 0.9, 1300},
                             {"5% cheaper", true, 0.95, 880}}) {
    const World world{.paired = wanted.paired,
                      .units = wanted.runs * (wanted.paired ? 3 : 6) / 2,
                      .cost_factor = wanted.cost_factor};

    const int runs = MedianUnits(wanted.name, world, [](const Comparison& arm) {
      return arm.IsCheaper() == Conclusion::kYes && arm.IsCheaperUnclipped() == Conclusion::kYes;
    });

    EXPECT_NEAR(runs, wanted.runs, 0.2 * wanted.runs);
  }
}

TEST(PowerTest, SuccessWithinTheMarginTakesTheRunsThatTheDesignStates) {
  const auto holds = [](const Comparison& arm) {
    return arm.SucceedsWithinMargin() == Conclusion::kYes;
  };

  EXPECT_NEAR(MedianUnits("success, always agreeing", {}, holds), 117, 0.2 * 117);
  EXPECT_NEAR(
      MedianUnits("success, 1 in 10 differing", {.units = 600, .disagreement = 0.05}, holds), 370,
      0.2 * 370);
}

TEST(PowerTest, TheEstimateOfUnitsNeededIsRightIfTheyGoOnAlike) {
  Comparison comparison(kMargin, 1, kLeastPairs);
  comparison.SetCap(kCap);
  const auto add = [&comparison] { comparison.AddPair({1, 1.0}, {1, 0.9}); };
  for (int unit = 0; unit < 20; ++unit) add();
  const size_t estimate = comparison.UnitsNeeded().value_or(0);

  while (CallOf(comparison, /*paired=*/true) == Call::kNone) add();

  EXPECT_NEAR(comparison.candidate_units(), 20 + estimate, 1);
}

// From `betting_mart` of confseq 70b1ef3, averaged over the same stakes, on (value + 1) / 2.
TEST(ConfidenceBoundTest, AgreesWithConfseq) {
  struct Case {
    int count;
    double low;
    double high;
  };
  for (const Case& wanted :
       {Case{20, -0.691055, 0.113925}, {200, -0.458576, -0.187264}, {2000, -0.374469, -0.284233}}) {
    std::vector<Observation> observations(wanted.count);
    for (int index = 0; index < wanted.count; ++index) {
      observations[index].value = 2 * std::pow(index * 37 % 101 / 100.0, 2) - 1;
    }

    EXPECT_NEAR(ConfidenceBound(observations, Gambler::Side::kAbove, 0.025), wanted.low, 2e-6);
    EXPECT_NEAR(ConfidenceBound(observations, Gambler::Side::kBelow, 0.025), wanted.high, 2e-6);
  }
}

}  // namespace
}  // namespace perch
