#include "supervisor/cli/render_canary.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "policy/style/levels.h"
#include "routing/canary/assignment.h"

namespace perch {
namespace {

constexpr size_t kMaxTaskRows = 40;
constexpr char kNone[] = "-";

std::vector<Table::Cell> Header(std::initializer_list<const char*> names) {
  std::vector<Table::Cell> cells;
  for (const char* name : names) cells.push_back({name, Colour::kDim});
  return cells;
}

std::string Percent(double part, double whole) {
  return whole > 0 ? absl::StrFormat("%.0f%%", 100 * part / whole) : kNone;
}

std::string Change(double value, double base) {
  return base > 0 && value > 0 ? absl::StrFormat("%+.1f%%", 100 * (value / base - 1)) : kNone;
}

double Each(double sum, const v1::ArmTotals& totals) {
  return totals.units() == 0 ? 0 : sum / static_cast<double>(totals.units());
}

bool IsUnknown(const v1::ArmTotals& totals) {
  return totals.unknown_cost_units() > 0 && totals.cost_usd() == 0;
}

// A mean cost, with its change from the control's unless it is the control's.
std::string Cost(double (v1::ArmTotals::*cost)() const, const v1::ArmTotals& totals,
                 const v1::ArmTotals& control) {
  if (totals.units() == 0) return kNone;
  if (IsUnknown(totals)) return "unknown";
  const double usd = Each((totals.*cost)(), totals);
  std::string text = absl::StrCat(totals.unknown_cost_units() > 0 ? ">" : "", FormatUsd(usd));
  if (&totals == &control) return text;
  return absl::StrCat(text, " (", Change(usd, Each((control.*cost)(), control)), ")");
}

std::vector<Table::Cell> Outcomes(const v1::ArmTotals& totals, const v1::ArmTotals& control) {
  if (totals.units() == 0) return {{"0"}, {kNone}, {kNone}, {kNone}, {kNone}, {kNone}, {kNone}};
  const auto sessions = static_cast<double>(totals.sessions());
  const bool fails_more =
      totals.succeeded() * control.sessions() < control.succeeded() * totals.sessions();
  const bool is_dearer = Each(totals.cost_usd(), totals) > Each(control.cost_usd(), control);
  return {
      {absl::StrCat(totals.units())},
      {Percent(totals.succeeded(), sessions), fails_more ? Colour::kRed : Colour::kNone},
      {Cost(&v1::ArmTotals::cost_usd, totals, control), is_dearer ? Colour::kRed : Colour::kNone},
      {totals.has_cost_per_success_usd() && !IsUnknown(totals)
           ? FormatUsd(totals.cost_per_success_usd())
           : kNone},
      {absl::StrFormat("%.1f", totals.turns() / sessions)},
      {FormatElapsed(FromProto(totals.median_latency()))},
      {Percent(totals.cache_read_share(), 1)}};
}

void Append(std::vector<Table::Cell> cells, std::vector<Table::Cell>& row) {
  std::ranges::move(cells, std::back_inserter(row));
}

std::vector<Table::Cell> OutcomeHeader(std::initializer_list<const char*> first, bool is_bench) {
  std::vector<Table::Cell> header = Header(first);
  Append(Header({is_bench ? "RUNS" : "UNITS", "SUCCESS", "MEAN COST", "PER SUCCESS", "TURNS",
                 "LATENCY", "CACHE READS"}),
         header);
  return header;
}

std::string DescribeArms(const v1::Canary& canary) {
  double total = 0;
  for (const v1::Arm& arm : canary.spec().arms()) total += arm.weight();
  return absl::StrJoin(canary.spec().arms(), ", ", [&](std::string* text, const v1::Arm& arm) {
    absl::StrAppend(
        text, arm.name(),
        canary.spec().has_live() ? absl::StrFormat(" %.3g%%", 100 * arm.weight() / total) : "",
        FindHalt(canary, arm.name()) == nullptr ? "" : " (halted)");
  });
}

std::string Standing(const v1::Canary& canary) {
  return absl::StrCat(canary.spec().has_live() ? "live" : "bench",
                      canary.has_stop_time() ? ", stopped" : "");
}

std::string DescribeVersions(const v1::Versions& versions, const v1::Arm& arm,
                             const v1::CanarySpec& spec) {
  std::vector<std::string> parts = {
      versions.agent_version().empty() ? spec.agent()
                                       : absl::StrCat(spec.agent(), " ", versions.agent_version())};
  if (!versions.model().empty()) parts.push_back(versions.model());
  if (arm.style() != v1::STYLE_LEVEL_UNSPECIFIED) {
    parts.push_back(absl::StrCat("the style ", NameOfLevel(arm.style()), " beside the control's ",
                                 NameOfLevel(spec.arms(0).style())));
  }
  if (versions.has_proxy()) {
    const v1::ProxySetup& setup = versions.proxy();
    parts.push_back(absl::StrCat(EnumWords(arm.path()), " ", versions.proxy_version(), " (",
                                 setup.proxy_sha256().substr(0, 12),
                                 setup.mode().empty() ? "" : ", ", setup.mode(), ", retrieval ",
                                 setup.retrieval_exposed() ? "on" : "off", ")"));
  }
  return absl::StrJoin(parts, ", ");
}

std::string RenderRows(Rows rows, Style style) {
  Table table;
  for (std::vector<Table::Cell>& row : rows) table.AddRow(std::move(row));
  return table.Render(style);
}

}  // namespace

Colour ColourOf(v1::CanaryVerdict verdict) {
  if (verdict == v1::CANARY_VERDICT_PROMOTABLE) return Colour::kGreen;
  const bool is_open =
      verdict == v1::CANARY_VERDICT_INCONCLUSIVE || verdict == v1::CANARY_VERDICT_NOT_EXERCISED;
  return is_open ? Colour::kYellow : Colour::kRed;
}

std::string RenderCanary(const v1::Canary& canary) {
  const v1::CanarySpec& spec = canary.spec();
  return OneLine(absl::StrCat("canary ", canary.id(), " (", Standing(canary), ") for ",
                              spec.agent(), spec.live().model().empty() ? "" : " with ",
                              spec.live().model(), ": ", DescribeArms(canary)),
                 1000);
}

std::string DescribeSpend(const v1::CanaryReport& report) {
  if (report.held_usd() == 0) return FormatUsd(report.spent_usd());
  return absl::StrCat(FormatUsd(report.spent_usd()), " (and ", FormatUsd(report.held_usd()),
                      " held for runs of unknown cost)");
}

std::string Headline(const v1::CanaryReport& report) {
  std::string text = absl::StrCat("Spent ", DescribeSpend(report), ".");
  if (report.has_cost_cap_usd())
    absl::StrAppend(&text, " The intervals cap a cost at ", FormatUsd(report.cost_cap_usd()), ".");
  if (report.pending_units() > 0) {
    absl::StrAppend(
        &text, " ", Counted(report.pending_units(), "unit"), " cannot count until ",
        report.has_awaited_until()
            ? absl::StrCat("the chat of session ", report.awaited_session_id(), " closes, or ",
                           absl::FormatTime("%Y-%m-%d %H:%M UTC", FromProto(report.awaited_until()),
                                            absl::UTCTimeZone()))
            : absl::StrCat("session ", report.awaited_session_id(), " ends"),
        ".");
  }
  if (report.excluded_sessions() > 0) {
    absl::StrAppend(&text, " Left out, as no arm could have measured them: ",
                    Counted(report.excluded_sessions(), "session"), ".");
  }
  return text;
}

Rows ArmRows(const v1::CanaryReport& report) {
  Rows rows = {OutcomeHeader({"ARM", "VERDICT"}, report.canary().spec().has_bench())};
  for (const v1::ArmReport& arm : report.arms()) {
    const bool is_control = &arm == &report.arms(0);
    rows.push_back({{arm.arm().name()},
                    is_control
                        ? Table::Cell{"control"}
                        : Table::Cell{absl::StrReplaceAll(EnumWords(arm.verdict()), {{" ", "_"}}),
                                      ColourOf(arm.verdict())}});
    Append(Outcomes(arm.totals(), report.arms(0).totals()), rows.back());
  }
  return rows;
}

Rows CostRows(const v1::CanaryReport& report) {
  Rows rows = {Header({"ARM", "INPUT", "CACHE READ", "CACHE WRITE", "OUTPUT", "AT 4:1", "AT 1:1",
                       "REQUEST BYTES", "CACHE BROKEN"})};
  const v1::ArmTotals& control = report.arms(0).totals();
  for (const v1::ArmReport& arm : report.arms()) {
    const v1::ArmTotals& totals = arm.totals();
    const v1::CostBuckets& cost = totals.cost();
    const bool has_proxy = arm.arm().path() != v1::PATH_DIRECT;
    rows.push_back({{arm.arm().name()}});
    for (const double usd :
         {cost.input_usd(), cost.cache_read_usd(), cost.cache_write_usd(), cost.output_usd()}) {
      rows.back().push_back(
          {IsUnknown(totals) || totals.units() == 0 ? kNone : FormatUsd(Each(usd, totals))});
    }
    Append({{Cost(&v1::ArmTotals::cost_at_4_to_1_usd, totals, control)},
            {Cost(&v1::ArmTotals::cost_at_1_to_1_usd, totals, control)},
            {has_proxy ? Change(totals.bytes_after(), totals.bytes_before()) : kNone},
            {has_proxy ? Percent(totals.cache_breaks(), totals.sessions()) : kNone}},
           rows.back());
  }
  return rows;
}

Rows GateRows(const v1::ArmReport& arm) {
  Rows rows = {Header({"GATE", "STATE", "DETAIL"})};
  for (const v1::Gate& gate : arm.gates()) {
    if (gate.state() == v1::GATE_STATE_NOT_APPLICABLE) continue;
    const Colour colour = gate.state() == v1::GATE_STATE_PASSED   ? Colour::kGreen
                          : gate.state() == v1::GATE_STATE_FAILED ? Colour::kRed
                                                                  : Colour::kYellow;
    rows.push_back({{EnumWords(gate.kind())}, {EnumWords(gate.state()), colour}, {gate.detail()}});
  }
  return rows;
}

Rows TaskRows(const v1::CanaryReport& report) {
  Rows rows = {OutcomeHeader({"TASK", "ARM"}, /*is_bench=*/true)};
  Append(Header({"AT 4:1", "AT 1:1"}), rows[0]);
  for (const v1::TaskReport& task : report.tasks()) {
    for (int arm = 0; arm < task.arms_size(); ++arm) {
      const v1::ArmTotals& totals = task.arms(arm);
      rows.push_back({{arm == 0 ? task.task() : ""}, {report.arms(arm).arm().name()}});
      Append(Outcomes(totals, task.arms(0)), rows.back());
      Append({{Cost(&v1::ArmTotals::cost_at_4_to_1_usd, totals, task.arms(0))},
              {Cost(&v1::ArmTotals::cost_at_1_to_1_usd, totals, task.arms(0))}},
             rows.back());
    }
  }
  return rows;
}

std::vector<std::string> Remarks(const v1::ArmReport& arm, const v1::CanaryReport& report) {
  const v1::CanarySpec& spec = report.canary().spec();
  const char* unit = spec.has_bench() ? "more run" : "more unit";
  std::vector<std::string> remarks;
  if (arm.units_needed() > 0) {
    const v1::ArmTotals& totals = arm.totals();
    const double usd = Each(totals.cost_usd(), totals) +
                       Each(report.arms(0).totals().cost_usd(), report.arms(0).totals());
    remarks.push_back(absl::StrCat(
        arm.has_cost_difference() ? "If it goes on like this, a verdict takes about "
                                  : "A verdict takes at least about ",
        Counted(arm.units_needed(), unit), " of it",
        spec.has_bench() && usd > 0
            ? absl::StrCat(", or ", FormatUsd(usd * arm.units_needed()), " with the control's")
            : "",
        "."));
  } else if (arm.verdict() == v1::CANARY_VERDICT_INCONCLUSIVE && !arm.has_units_needed() &&
             arm.has_cost_difference()) {
    remarks.emplace_back("The runs so far lead to no verdict, however many more are like them.");
  }
  if (arm.totals().units() > 0) {
    remarks.push_back(
        absl::StrCat("This holds for ", DescribeVersions(arm.versions(), arm.arm(), spec), "."));
  }
  if (arm.outdated_units() > 0) {
    remarks.push_back(absl::StrCat("It leaves out ", Counted(arm.outdated_units(), "earlier unit"),
                                   " with other versions."));
  }
  if (!arm.config_change().empty()) {
    if (arm.arm().path() != v1::PATH_DIRECT) {
      remarks.emplace_back(
          "A default path is for every agent and model; `--path` on these sessions alone is "
          "narrower.");
    }
    remarks.emplace_back(
        "To promote it, set this in config.toml, in the table that is there if there is one, and "
        "run `perch reload`:");
  }
  if (!arm.violations().empty()) {
    remarks.push_back(absl::StrCat("`perch show ", arm.violations(0).session_id(),
                                   "` has the bytes before and after."));
  }
  return remarks;
}

std::string RenderCanaryReport(const v1::CanaryReport& report, Style style) {
  std::string text = absl::StrCat(RenderCanary(report.canary()), "\n", Headline(report), "\n\n",
                                  RenderRows(ArmRows(report), style),
                                  "\nMean cost, from the tokens that the provider reported:\n",
                                  RenderRows(CostRows(report), style));
  if (!report.tasks().empty()) {
    Rows rows = TaskRows(report);
    const size_t shown = std::min<size_t>(report.tasks_size(), kMaxTaskRows / report.arms_size());
    rows.resize(1 + shown * report.arms_size());
    absl::StrAppend(&text, "\nTasks, worst first",
                    std::cmp_less(shown, report.tasks_size()) ? "; --json and --html have all" : "",
                    ":\n", RenderRows(std::move(rows), style));
  }
  for (int index = 1; index < report.arms_size(); ++index) {
    const v1::ArmReport& arm = report.arms(index);
    absl::StrAppend(&text, "\n", RenderRows(GateRows(arm), style), "\n",
                    style.Paint(ColourOf(arm.verdict()), OneLine(arm.summary(), 1000)), "\n");
    for (const std::string& remark : Remarks(arm, report))
      absl::StrAppend(&text, OneLine(remark, 1000), "\n");
    text += StripControlCodes(arm.config_change());
  }
  return text;
}

std::string RenderCanaries(const v1::ListCanariesResponse& list, absl::Time now, Style style) {
  Rows rows = {Header({"ID", "KIND", "AGENT", "AGE", "ARMS", "TITLE"})};
  for (const v1::Canary& canary : list.canaries()) {
    rows.push_back({{canary.id()},
                    {Standing(canary)},
                    {canary.spec().agent()},
                    {FormatElapsed(now - FromProto(canary.create_time()))},
                    {DescribeArms(canary)},
                    {canary.spec().title()}});
  }
  return RenderRows(std::move(rows), style);
}

}  // namespace perch
