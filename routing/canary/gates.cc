#include "routing/canary/gates.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "policy/style/levels.h"
#include "routing/canary/assignment.h"
#include "routing/canary/canary_spec.h"

namespace perch {
namespace {

constexpr v1::GateState kPassed = v1::GATE_STATE_PASSED;
constexpr v1::GateState kFailed = v1::GATE_STATE_FAILED;
constexpr v1::GateState kPending = v1::GATE_STATE_PENDING;
constexpr v1::GateState kNotApplicable = v1::GATE_STATE_NOT_APPLICABLE;
// Before an arm is said to change nothing, or to have no bills.
constexpr uint64_t kLeastUnits = 9;

struct Ruling {
  v1::GateState state;
  std::string detail;
};

v1::GateState StateOf(Conclusion conclusion) {
  return conclusion == Conclusion::kYes  ? kPassed
         : conclusion == Conclusion::kNo ? kFailed
                                         : kPending;
}

// Rules on each gate of one candidate.
class Judge {
 public:
  Judge(const GateFacts& facts, const v1::ArmReport& report)
      : facts_(facts),
        spec_(facts.canary.spec()),
        report_(report),
        totals_(report.totals()),
        halt_(FindHalt(facts.canary, report.arm().name())) {}

  std::vector<std::pair<v1::GateKind, Ruling>> Rule() const {
    const auto unviolated = [this](v1::GateKind gate, const char* deed) {
      return std::pair(gate, Unviolated(gate, deed));
    };
    return {unviolated(v1::GATE_KIND_EXACT_CONTENT, "changed exact content"),
            unviolated(v1::GATE_KIND_CREDENTIALS, "changed a credential"),
            unviolated(v1::GATE_KIND_PURPOSES, "was given Memory or Context"),
            unviolated(v1::GATE_KIND_INTEGRITY, "dropped content or changed a reply"),
            {v1::GATE_KIND_PROXY_HEALTH, Health()},
            {v1::GATE_KIND_CHECK, Check()},
            {v1::GATE_KIND_OPERATOR, Operator()},
            {v1::GATE_KIND_EXERCISED, Exercised()},
            {v1::GATE_KIND_COVERAGE, Coverage()},
            {v1::GATE_KIND_COST_REPORTED, CostReported()},
            {v1::GATE_KIND_SUCCESS, Success()},
            {v1::GATE_KIND_COST, Cost()},
            {v1::GATE_KIND_TAIL, Tail()},
            {v1::GATE_KIND_COLD_CACHE, ColdCache()}};
  }

 private:
  static Ruling NoProxy() { return {kNotApplicable, "it has no proxy"}; }

  Ruling Unviolated(v1::GateKind gate, const char* deed) const {
    const auto found = std::ranges::find(report_.violations(), gate, &v1::ArmViolation::gate);
    if (found != report_.violations().end()) {
      return {kFailed, absl::StrCat("the proxy ", deed, " in session ", found->session_id())};
    }
    if (!facts_.proxy) return NoProxy();
    const uint64_t watched = totals_.sessions() - totals_.fallbacks();
    if (watched == 0) return {kPending, "no session has gone through the proxy"};
    return {kPassed,
            absl::StrCat("no violation in ", watched, watched == 1 ? " session" : " sessions")};
  }

  Ruling Health() const {
    if (!facts_.proxy) return NoProxy();
    if (halt_ != nullptr && halt_->reason() == v1::HALT_REASON_PROXY_FAILURES) {
      return {kFailed, absl::StrCat("the proxy failed ", spec_.max_proxy_failures(),
                                    " times in a row, last in session ", halt_->session_id())};
    }
    if (totals_.sessions() == 0) return {kPending, "no session has ended"};
    return {kPassed, absl::StrCat(totals_.fallbacks(), " of ", totals_.sessions(),
                                  " sessions ran another path, and never ",
                                  spec_.max_proxy_failures(), " failed in a row")};
  }

  Ruling Check() const {
    if (!facts_.proxy) return NoProxy();
    const ProxyStanding& proxy = *facts_.proxy;
    const v1::Versions& ran = report_.versions();
    if (ran.has_proxy() && NameOfSetup(ran.proxy()) != NameOfSetup(proxy.setup)) {
      return {kPending, "the proxy's pins or settings have changed since these runs"};
    }
    if (!proxy.check) {
      return {kPending, absl::StrCat("run `perch canary check --pinned --path ",
                                     NameOfPath(report_.arm().path()), "` for its digest")};
    }
    if (proxy.check->failures().empty()) {
      return {kPassed, absl::StrCat("the pinned check passed on ",
                                    proxy.setup.proxy_sha256().substr(0, 12))};
    }
    return {kFailed, std::string(proxy.check->corpus_sha256().empty()
                                     ? "the pinned check failed: "
                                     : "the pinned check with your own --corpus failed: ") +
                         OneLine(absl::StrJoin(proxy.check->failures(), ", "), 200)};
  }

  Ruling Operator() const {
    if (halt_ != nullptr && halt_->reason() == v1::HALT_REASON_OPERATOR) {
      return {kFailed, "the operator halted it"};
    }
    return {kPassed, "the operator has not halted it"};
  }

  Ruling Exercised() const {
    const bool has_enough = totals_.units() >= kLeastUnits && facts_.missing_repeats == 0;
    const v1::GateState unchanged = has_enough ? kFailed : kPending;
    if (IsSameAsControl(report_.arm(), spec_)) {
      return {unchanged, "it is the same as the control, so any difference is noise"};
    }
    if (!facts_.proxy) return NoProxy();
    if (totals_.sessions() == 0) return {kPending, "no session has ended"};
    if (totals_.exercised() > 0) {
      return {kPassed, absl::StrCat("the proxy changed the conversation in ", totals_.exercised(),
                                    " of ", totals_.sessions(), " sessions")};
    }
    return {unchanged,
            absl::StrCat(
                "the proxy changed no conversation in ", totals_.sessions(), " sessions",
                facts_.proxy->setup.retrieval_exposed() ? "" : "; try expose_retrieval = true")};
  }

  Ruling Coverage() const {
    if (!spec_.has_bench()) return {kNotApplicable, "it has no list of tasks"};
    const uint32_t repeats = spec_.bench().min_repeats();
    if (facts_.missing_repeats == 0) {
      return {kPassed, absl::StrCat("every task has run at least ", repeats, " times")};
    }
    return {kPending, absl::StrCat("not every task has run ", repeats, " times")};
  }

  Ruling CostReported() const {
    const v1::ArmTotals& control = facts_.control;
    std::string detail =
        absl::StrFormat("the cost is unknown for %d of its %d units, and %d of the control's %d",
                        totals_.unknown_cost_units(), totals_.units(), control.unknown_cost_units(),
                        control.units());
    if (!facts_.unpriced_model.empty()) {
      absl::StrAppend(&detail, "; [prices] lacks ", OneLine(facts_.unpriced_model, 80));
    }
    if (totals_.units() == 0 || control.units() == 0) return {kPending, detail};
    const auto is_reported = [](const v1::ArmTotals& arm) {
      return 10 * arm.unknown_cost_units() <= arm.units();
    };
    if (is_reported(totals_) && is_reported(control)) return {kPassed, detail};
    return {totals_.units() >= kLeastUnits ? kFailed : kPending, detail};
  }

  Ruling Success() const {
    if (!report_.has_success_difference()) return {kPending, "no unit has ended on both arms"};
    const v1::Estimate& difference = report_.success_difference();
    const Conclusion conclusion = facts_.comparison.SucceedsWithinMargin();
    // Otherwise an arm that solves nothing, and so spends little, would be within the margin.
    const v1::ArmTotals& control = facts_.control;
    if (conclusion != Conclusion::kNo &&
        control.succeeded() <= 2 * spec_.success_margin() * control.sessions()) {
      return {kPending,
              absl::StrCat("the control succeeded in ", control.succeeded(), " of ",
                           control.sessions(), " sessions, too few to lose by the margin")};
    }
    return {StateOf(conclusion),
            absl::StrFormat("success is %+.1f points (%+.1f to %+.1f), and must stay above -%.3g",
                            100 * difference.mean(), 100 * difference.low(),
                            100 * difference.high(), 100 * spec_.success_margin())};
  }

  // As a share of the control's cost, if that has any.
  std::string Relative(double usd) const {
    if (report_.control_cost_usd() <= 0) return absl::StrFormat("%+.4f dollars", usd);
    return absl::StrFormat("%+.1f%%", std::max(-100.0, 100 * usd / report_.control_cost_usd()));
  }

  static Ruling NoCosts() {
    return {kPending, "there are too few units to set the cap and compare"};
  }

  Ruling Cost() const {
    if (!report_.has_cost_difference()) return NoCosts();
    const v1::Estimate& difference = report_.cost_difference();
    const bool cap_is_low = 2 * facts_.control.capped_units() > facts_.control.units();
    return {StateOf(facts_.comparison.IsCheaper()),
            absl::StrFormat(
                "cost is %s (%s to %s)%s", Relative(difference.mean()), Relative(difference.low()),
                Relative(difference.high()),
                cap_is_low ? "; most costs hit the cap, so start again with a higher one" : "")};
  }

  Ruling Tail() const {
    if (!report_.has_cost_difference()) return NoCosts();
    const Comparison& comparison = facts_.comparison;
    const v1::GateState state = StateOf(comparison.IsCheaperUnclipped());
    const bool is_too_thin = state == kPending && comparison.UnclippedDifferenceUsd() < 0;
    return {state,
            absl::StrFormat(
                "unclipped cost is %s%s; %d of its units hit the cap, and %d of the control's",
                Relative(comparison.UnclippedDifferenceUsd()),
                is_too_thin ? ", which a rare dear run could still undo" : "",
                totals_.capped_units(), facts_.control.capped_units())};
  }

  Ruling ColdCache() const {
    if (!spec_.has_bench()) return {kNotApplicable, "live traffic shares its cache in any case"};
    if (!report_.has_cost_difference()) return NoCosts();
    return {
        StateOf(facts_.comparison.IsCheaperCold()),
        absl::StrFormat("cost is %s with cold caches; its first calls read %d tokens that other "
                        "runs had cached, and the control's %d",
                        Relative(facts_.comparison.ColdDifferenceUsd()),
                        totals_.inherited_cache_tokens(), facts_.control.inherited_cache_tokens())};
  }

  const GateFacts& facts_;
  const v1::CanarySpec& spec_;
  const v1::ArmReport& report_;
  const v1::ArmTotals& totals_;
  const v1::ArmHalt* halt_;
};

v1::CanaryVerdict VerdictOnFailure(v1::GateKind gate) {
  switch (gate) {
    case v1::GATE_KIND_SUCCESS:
      return v1::CANARY_VERDICT_WORSE;
    case v1::GATE_KIND_COST:
      return v1::CANARY_VERDICT_DEARER;
    case v1::GATE_KIND_EXERCISED:
      return v1::CANARY_VERDICT_NOT_EXERCISED;
    case v1::GATE_KIND_COVERAGE:
    case v1::GATE_KIND_COST_REPORTED:
    case v1::GATE_KIND_TAIL:
    case v1::GATE_KIND_COLD_CACHE:
      return v1::CANARY_VERDICT_INCONCLUSIVE;
    default:
      return v1::CANARY_VERDICT_BLOCKED;
  }
}

const v1::Gate& GateOf(const v1::ArmReport& report, v1::GateKind kind) {
  return *std::ranges::find(report.gates(), kind, &v1::Gate::kind);
}

// The verdict, and the gate that says most about it.
std::pair<v1::CanaryVerdict, const v1::Gate*> Decide(const v1::ArmReport& report) {
  // A claim about a bench is one about all its tasks.
  const bool is_covered = GateOf(report, v1::GATE_KIND_COVERAGE).state() != kPending;
  for (const v1::CanaryVerdict verdict :
       {v1::CANARY_VERDICT_BLOCKED, v1::CANARY_VERDICT_WORSE, v1::CANARY_VERDICT_DEARER,
        v1::CANARY_VERDICT_NOT_EXERCISED, v1::CANARY_VERDICT_INCONCLUSIVE}) {
    for (const v1::Gate& gate : report.gates()) {
      if (gate.state() == kFailed && VerdictOnFailure(gate.kind()) == verdict)
        return {verdict, &gate};
    }
    if (!is_covered)
      return {v1::CANARY_VERDICT_INCONCLUSIVE, &GateOf(report, v1::GATE_KIND_COVERAGE)};
  }
  for (const v1::GateKind kind : {v1::GATE_KIND_COST, v1::GATE_KIND_SUCCESS}) {
    if (const v1::Gate& gate = GateOf(report, kind); gate.state() == kPending) {
      return {v1::CANARY_VERDICT_INCONCLUSIVE, &gate};
    }
  }
  const auto open = std::ranges::find(report.gates(), kPending, &v1::Gate::state);
  if (open != report.gates().end()) return {v1::CANARY_VERDICT_INCONCLUSIVE, &*open};
  return {v1::CANARY_VERDICT_PROMOTABLE, &GateOf(report, v1::GATE_KIND_COST)};
}

std::string Claim(v1::CanaryVerdict verdict, const std::string& control) {
  switch (verdict) {
    case v1::CANARY_VERDICT_PROMOTABLE:
      return absl::StrCat("is safe, succeeds within the margin and is cheaper than ", control);
    case v1::CANARY_VERDICT_BLOCKED:
      return "is blocked";
    case v1::CANARY_VERDICT_DEARER:
      return "is dearer than " + control;
    case v1::CANARY_VERDICT_WORSE:
      return "succeeds less often than " + control;
    case v1::CANARY_VERDICT_NOT_EXERCISED:
      return "was not exercised";
    default:
      return "has no verdict yet";
  }
}

std::string ConfigChange(const v1::Arm& arm, const v1::CanarySpec& spec) {
  std::string text;
  if (arm.path() != v1::PATH_DIRECT) {
    absl::StrAppend(&text, "[paths]\ndefault = \"", NameOfPath(arm.path()), "\"\n");
  }
  if (arm.style() != spec.arms(0).style()) {
    absl::StrAppend(&text, "[style]\ndefault = \"", NameOfLevel(arm.style()), "\"\n");
  }
  if (arm.model() != spec.arms(0).model()) {
    absl::StrAppend(&text, "[agents.", spec.agent(), "]\nmodel = \"",
                    absl::StrReplaceAll(arm.model(), {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"\n");
  }
  return text;
}

}  // namespace

void JudgeArm(const GateFacts& facts, v1::ArmReport& report) {
  for (auto& [kind, ruling] : Judge(facts, report).Rule()) {
    v1::Gate& gate = *report.add_gates();
    gate.set_kind(kind);
    gate.set_state(ruling.state);
    gate.set_detail(std::move(ruling.detail));
  }
  const v1::CanarySpec& spec = facts.canary.spec();
  auto [verdict, cause] = Decide(report);
  // Such an arm has no share of the false verdicts, and its gates still show a bias.
  if (IsSameAsControl(report.arm(), spec) &&
      (verdict == v1::CANARY_VERDICT_DEARER || verdict == v1::CANARY_VERDICT_WORSE)) {
    verdict = v1::CANARY_VERDICT_NOT_EXERCISED;
    cause = &GateOf(report, v1::GATE_KIND_EXERCISED);
  }
  report.set_verdict(verdict);
  report.set_summary(absl::StrCat(report.arm().name(), " ", Claim(verdict, spec.arms(0).name()),
                                  ": ", cause->detail(), "."));
  if (verdict == v1::CANARY_VERDICT_PROMOTABLE)
    report.set_config_change(ConfigChange(report.arm(), spec));
  if (verdict != v1::CANARY_VERDICT_INCONCLUSIVE) return;
  if (const std::optional<size_t> needed = facts.comparison.UnitsNeeded()) {
    report.set_units_needed(std::max<uint64_t>(*needed, facts.missing_repeats));
  }
}

}  // namespace perch
