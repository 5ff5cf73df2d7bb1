#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "supervisor/cli/render_canary.h"

namespace perch {
namespace {

constexpr char kHead[] = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1b2230; --dim: #5d6778; --rule: #dfe3ea;
  --good: #12703a; --bad: #b3261e; --open: #8a5a00; --band: #2f6fde }
@media (prefers-color-scheme: dark) { :root { --page: #12151c; --ink: #e6e9ef; --dim: #9aa4b5;
  --rule: #2b313d; --good: #5fd08a; --bad: #ff8a80; --open: #e8b64c; --band: #7aa7ff } }
body { margin: 2rem auto; padding: 0 1.5rem; max-width: 68rem; background: var(--page);
  color: var(--ink); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin-bottom: 0 } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
p { margin: .3rem 0 } .verdict { font-size: 1.15rem; font-weight: 600; margin-top: 1.2rem }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .35rem 1rem .35rem 0; border-bottom: 1px solid var(--rule); overflow-wrap: normal }
th { font-size: .75rem; letter-spacing: .03em } pre { padding: .7rem; border: 1px solid var(--rule) }
.good { color: var(--good) } .bad { color: var(--bad) } .open { color: var(--open) } .dim { color: var(--dim) }
.charts { display: flex; flex-wrap: wrap; gap: 1rem 2rem; margin-top: 1rem }
figure { flex: 1 1 22rem; margin: 0 } text { fill: var(--dim); font-size: 11px }
polygon { fill: var(--band); opacity: .2 } polyline { fill: none; stroke: var(--band); stroke-width: 2 }
line { stroke: var(--ink); stroke-dasharray: 4 4 }
</style>
)";

std::string Escape(absl::string_view text) {
  return absl::StrReplaceAll(StripControlCodes(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

const char* ClassOf(Colour colour) {
  switch (colour) {
    case Colour::kGreen:
      return "good";
    case Colour::kRed:
      return "bad";
    case Colour::kYellow:
      return "open";
    case Colour::kDim:
      return "dim";
    default:
      return "";
  }
}

std::string Element(const char* tag, absl::string_view text, absl::string_view classes = "") {
  return absl::StrCat("<", tag, classes.empty() ? "" : absl::StrCat(" class=\"", classes, "\""),
                      ">", Escape(text), "</", tag, ">\n");
}

std::string TableOf(const Rows& rows) {
  std::string html = "<div class=\"scroll\"><table>\n";
  for (const auto& row : rows) {
    html += "<tr>";
    for (const Table::Cell& cell : row)
      html += Element(&row == rows.data() ? "th" : "td", cell.text, ClassOf(cell.colour));
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

struct ChartPoint {
  double units;
  double mean;
  double low;
  double high;
};

// An interval that narrows from left to right, beside the threshold that it must clear.
std::string Chart(const std::string& caption, const std::vector<ChartPoint>& points,
                  double threshold) {
  if (points.size() < 2) return "";
  constexpr double kLeft = 48;
  constexpr double kWidth = 420;
  constexpr double kTop = 8;
  constexpr double kHeight = 160;
  // The first intervals are far too wide to show, so the last sets the scale.
  const ChartPoint& last = points.back();
  const double room = std::max(last.high - last.low, 1e-3);
  const double top = std::max(last.high, threshold) + room;
  const double bottom = std::max(-100.0, std::min(last.low, threshold) - room);
  const auto y = [&](double value) {
    return kTop + kHeight * (top - std::clamp(value, bottom, top)) / (top - bottom);
  };
  const auto at = [&](double units, double value) {
    return absl::StrFormat("%.1f,%.1f ", kLeft + kWidth * units / last.units, y(value));
  };
  std::string means;
  std::string band;
  for (const ChartPoint& point : points) {
    means += at(point.units, point.mean);
    band = absl::StrCat(at(point.units, point.low), band, at(point.units, point.high));
  }
  std::string html = absl::StrFormat(
      R"(<figure>%s<svg viewBox="0 0 480 190" role="img" aria-label="%s"><polygon points="%s"/><polyline points="%s"/><line x1="%g" x2="%g" y1="%.1f" y2="%.1f"/>)",
      Element("figcaption", caption), Escape(caption), band, means, kLeft, kLeft + kWidth,
      y(threshold), y(threshold));
  for (const double value : {top, threshold, bottom}) {
    absl::StrAppendFormat(&html, R"(<text x="42" y="%.1f" text-anchor="end">%+.3g</text>)",
                          y(value) + 4, value);
  }
  return absl::StrCat(
      html,
      absl::StrFormat(R"(<text x="468" y="186" text-anchor="end">%g units</text>)", last.units),
      "</svg></figure>\n");
}

std::string Charts(const v1::ArmReport& arm, double success_margin) {
  std::vector<ChartPoint> costs;
  std::vector<ChartPoint> successes;
  for (const v1::Checkpoint& checkpoint : arm.history()) {
    const auto point = [&checkpoint](const v1::Estimate& estimate, double scale) {
      return ChartPoint{static_cast<double>(checkpoint.units()), scale * estimate.mean(),
                        scale * estimate.low(), scale * estimate.high()};
    };
    successes.push_back(point(checkpoint.success_difference(), 100));
    if (checkpoint.has_cost_difference() && arm.control_cost_usd() > 0) {
      costs.push_back(point(checkpoint.cost_difference(), 100 / arm.control_cost_usd()));
    }
  }
  return absl::StrCat(
      "<div class=\"charts\">",
      Chart("Cost beside the control, in percent. Cheaper is below the line.", costs, 0),
      Chart("Success beside the control, in points. The margin is the line.", successes,
            -100 * success_margin),
      "</div>\n");
}

}  // namespace

std::string RenderCanaryPage(const v1::CanaryReport& report) {
  const v1::CanarySpec& spec = report.canary().spec();
  const std::string title =
      absl::StrCat("perch canary", spec.title().empty() ? "" : ": ", spec.title());
  std::string html = absl::StrCat(
      kHead, Element("title", title), Element("h1", title),
      Element("p", absl::StrCat(RenderCanary(report.canary()), ". ", Headline(report)), "dim"));
  std::string evidence;
  for (int index = 1; index < report.arms_size(); ++index) {
    const v1::ArmReport& arm = report.arms(index);
    html += Element("p", arm.summary(), absl::StrCat("verdict ", ClassOf(ColourOf(arm.verdict()))));
    for (const std::string& remark : Remarks(arm, report)) html += Element("p", remark);
    if (!arm.config_change().empty()) html += Element("pre", arm.config_change());
    absl::StrAppend(&evidence, Element("h2", "Gates of " + arm.arm().name()),
                    TableOf(GateRows(arm)), Charts(arm, spec.success_margin()));
  }
  absl::StrAppend(&html, Element("h2", "Arms"), TableOf(ArmRows(report)),
                  Element("h2", "Mean cost, from the tokens that the provider reported"),
                  TableOf(CostRows(report)), evidence);
  if (!report.tasks().empty())
    absl::StrAppend(&html, Element("h2", "Tasks, worst first"), TableOf(TaskRows(report)));
  return html + "</html>\n";
}

}  // namespace perch
