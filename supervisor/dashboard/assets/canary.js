// A canary's report, one candidate arm at a time.

import { armsCard, bucketsCard, savingCard, tasksCard } from "./canary_costs.js";
import { intervalCards } from "./canary_intervals.js";
import { describeCanary, gatesCard, nameOfCanary, verdictCard } from "./canary_verdict.js";
import { h } from "./dom.js";
import { counted, dateTime, usd } from "./format.js";
import { currentRoute, go, linkTo, linkWith } from "./route.js";
import { code, empty, heading, note, select, stateBadge, tabs } from "./widgets.js";

/** What the figures leave out. @param {CanaryReport} report */
function caveats({
  cost_cap_usd,
  held_usd,
  pending_units,
  awaited_session_id,
  awaited_until,
  excluded_sessions,
}) {
  const awaited = h(
    "a",
    { href: linkTo(`sessions/${awaited_session_id}`) },
    `session ${awaited_session_id.slice(0, 8)}`,
  );
  return note(
    "The intervals hold however often you look. ",
    cost_cap_usd !== undefined && `They cap a cost at ${usd(cost_cap_usd)}. `,
    held_usd > 0 && `${usd(held_usd)} is held for runs of unknown cost. `,
    Number(pending_units) > 0 && [
      `${counted(pending_units, "unit")} cannot count until `,
      awaited_until
        ? ["the chat of ", awaited, ` closes, or ${dateTime(awaited_until)}. `]
        : [awaited, " ends. "],
    ],
    Number(excluded_sessions) > 0 &&
      `Left out, as no arm could have measured them: ${counted(excluded_sessions, "session")}.`,
  );
}

/** @param {import("./page.js").Page} page @param {Canary[]} canaries @param {CanaryReport} report */
function showReport(page, canaries, report) {
  const { parameters } = page.route;
  const { canary } = report;
  const candidates = report.arms.slice(1);
  const current = candidates.find(({ arm }) => arm.name === parameters.get("arm")) ?? candidates[0];
  const choices = canaries.map((other) => [
    other.id,
    `${other.id.slice(0, 8)} · ${other.spec.live ? "live" : "bench"} · ${nameOfCanary(other)}`,
  ]);
  page.show(
    nameOfCanary(canary),
    heading(
      nameOfCanary(canary),
      `${describeCanary(canary)} · ${usd(report.spent_usd)} spent`,
      canaries.length > 1 &&
        select("canary", "Canary", canary.id, choices, (id) => go(linkTo(`canary/${id}`))),
    ),
    candidates.length > 1 &&
      tabs(
        "Arms",
        candidates.map((arm) => ({
          title: [arm.arm.name, stateBadge(arm.verdict)],
          href: linkWith({ arm: arm.arm.name }),
          isCurrent: arm === current,
        })),
      ),
    verdictCard(page, report, current),
    h(
      "div.columns.evidence",
      {},
      h(
        "div.stack",
        {},
        intervalCards(report, current),
        bucketsCard(report),
        tasksCard(report, current, Math.max(0, Number(parameters.get("tasks")) || 0)),
      ),
      h("div.stack", {}, savingCard(report, current), gatesCard(current)),
    ),
    armsCard(report),
    caveats(report),
  );
}

/** @param {import("./page.js").Page} page */
export function showCanary(page) {
  const { api, route } = page;
  page.poll(5000, async () => {
    const { canaries } = await api.call("CanaryService/ListCanaries");
    if (canaries.length === 0 && !route.id) {
      page.show(
        "Canary",
        heading("Canary", "Is a proxy safe, and is it really cheaper?"),
        h(
          "section.card",
          {},
          empty(
            "No canary has run",
            code("perch canary bench tasks.toml"),
            " compares arms on your own tasks, and ",
            code("perch canary start --arms direct=90,caveman=10"),
            " on real traffic.",
          ),
        ),
      );
      return;
    }
    const { report } = await api.call("CanaryService/GetCanary", {
      id: route.id,
      with_history: true,
    });
    // So that a shared address names this canary, and not whichever is the newest by then.
    if (!route.id) {
      history.replaceState(
        null,
        "",
        linkTo(`canary/${report.canary.id}`, Object.fromEntries(route.parameters)),
      );
      Object.assign(route, currentRoute());
    }
    showReport(page, canaries, report);
  });
}
