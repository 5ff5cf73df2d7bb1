// What a canary's arms were billed: by bucket, beside the advertised saving, and by task.

import { unitOf } from "./canary_verdict.js";
import { chart } from "./charts.js";
import { h } from "./dom.js";
import {
  BUCKETS,
  NONE,
  change,
  classOfBucket,
  count,
  counted,
  duration,
  percent,
  signed,
  slug,
  usd,
} from "./format.js";
import { linkWith } from "./route.js";
import { clean } from "./text.js";
import { colour } from "./theme.js";
import { card, note, stateBadge, table } from "./widgets.js";

const TASKS_A_PAGE = 10;

/** @param {number | undefined} total @param {ArmTotals} totals */
const each = (total, { units }) => (Number(units) > 0 ? (total ?? 0) / Number(units) : 0);

/** @param {ArmTotals} totals @param {ArmTotals} control */
const costChange = (totals, control) =>
  change(each(totals.cost_usd, totals), each(control.cost_usd, control));

/** @param {ArmTotals} totals */
const isUnknown = (totals) => Number(totals.unknown_cost_units) > 0 && totals.cost_usd === 0;

/** @param {ArmTotals} totals */
function meanCost(totals) {
  if (Number(totals.units) === 0) return NONE;
  return isUnknown(totals)
    ? "unknown"
    : `${Number(totals.unknown_cost_units) > 0 ? "> " : ""}${usd(each(totals.cost_usd, totals))}`;
}

/** @param {ArmTotals} totals */
const successes = ({ succeeded, sessions }) =>
  Number(sessions) > 0 ? `${count(succeeded)} of ${count(sessions)}` : NONE;

/** @param {number} share */
const costDelta = (share) =>
  h(`span.delta.${share > 0 ? "bad" : share < 0 ? "good" : "plain"}`, {}, signed(share));

/** @param {CanaryReport} report @param {ArmReport} arm */
export function savingCard({ arms: [control] }, { arm, totals }) {
  const advertised =
    slug(arm.path) === "direct"
      ? NaN
      : change(Number(totals.bytes_after), Number(totals.bytes_before));
  const billed = costChange(totals, control.totals);
  /** @param {string} title @param {import("./dom.js").Child} figure @param {string} basis */
  const side = (title, figure, basis) =>
    h("div", {}, h("h3", {}, title), h("p.figure", {}, figure), note(basis));
  return card(
    "Advertised and billed",
    "",
    h(
      "div.versus",
      {},
      side(
        "Advertised",
        signed(advertised),
        slug(arm.path) === "direct" ? "This arm has no proxy" : "Change in request bytes",
      ),
      side(
        "Billed",
        costDelta(billed),
        `Change in mean cost${Number(totals.unknown_cost_units) + Number(control.totals.unknown_cost_units) > 0 ? ", as far as it is known" : ""}`,
      ),
    ),
    Number(totals.cache_breaks) > 0 &&
      note(
        `The proxy broke the prompt cache in ${count(totals.cache_breaks)} of ${counted(totals.sessions, "session")}.`,
      ),
  );
}

/** @param {CanaryReport} report */
export function bucketsCard({ canary, arms }) {
  const title = `Mean cost of a ${unitOf(canary)}`;
  if (arms.every(({ totals }) => totals.cost_usd === 0))
    return card(title, "", note("Nothing has been billed yet."));
  const labels = arms.map(({ arm }) => clean(arm.name));
  const series = BUCKETS.map(([bucket]) =>
    arms.map(({ totals }) => each(totals.cost?.[`${bucket}_usd`], totals)),
  );
  const styles = BUCKETS.map(([bucket]) => classOfBucket(bucket));
  /** @type {Parameters<typeof table<number>>[2]} */
  const columns = BUCKETS.map(([, name], bucket) => [
    [h(`span.swatch.${styles[bucket]}`), name],
    (index) => (isUnknown(arms[index].totals) ? NONE : usd(series[bucket][index])),
    ".number",
  ]);
  return card(
    title,
    "From the tokens that the provider reported",
    chart(
      `${title} by bucket, as in the table below`,
      36 + 36 * arms.length,
      [labels, series],
      () => ({
        type: "bar",
        data: {
          labels,
          datasets: BUCKETS.map(([, label], bucket) => ({
            label,
            data: series[bucket],
            backgroundColor: colour(styles[bucket]),
            borderColor: colour("surface"),
            borderWidth: { right: 2 },
            maxBarThickness: 22,
          })),
        },
        options: {
          indexAxis: "y",
          plugins: {
            tooltip: {
              callbacks: { label: ({ dataset, parsed }) => `${dataset.label}: ${usd(parsed.x)}` },
            },
          },
          scales: {
            x: {
              stacked: true,
              grid: { drawBorder: false },
              ticks: { maxTicksLimit: 6, maxRotation: 0, callback: (value) => usd(Number(value)) },
            },
            y: { stacked: true, grid: { display: false } },
          },
        },
      }),
    ),
    table([...arms.keys()], String, [
      ["Arm", (index) => labels[index]],
      ...columns,
      ["Total", (index) => h("strong", {}, meanCost(arms[index].totals)), ".number"],
    ]),
  );
}

/** @param {CanaryReport} report */
export function armsCard({ canary, arms }) {
  const [control] = arms;
  return card(
    "Arms",
    "As observed, with no cap on cost",
    table(arms, ({ arm }) => arm.name, [
      ["Arm", ({ arm }) => h("strong", {}, arm.name)],
      [
        "Verdict",
        (arm) => (arm === control ? h("span.muted", {}, "Control") : stateBadge(arm.verdict)),
      ],
      [canary.spec.live ? "Units" : "Runs", ({ totals }) => count(totals.units), ".number"],
      [
        "Succeeded",
        ({ totals }) => percent(Number(totals.succeeded) / Number(totals.sessions)),
        ".number",
      ],
      ["Mean cost", ({ totals }) => meanCost(totals), ".number"],
      [
        "Change",
        (arm) => arm !== control && costDelta(costChange(arm.totals, control.totals)),
        ".number",
      ],
      [
        "Per success",
        ({ totals }) =>
          totals.cost_per_success_usd === undefined || isUnknown(totals)
            ? NONE
            : usd(totals.cost_per_success_usd),
        ".number",
      ],
      [
        "Turns",
        ({ totals }) =>
          Number(totals.sessions) > 0
            ? (Number(totals.turns) / Number(totals.sessions)).toFixed(1)
            : NONE,
        ".number",
      ],
      ["Median time", ({ totals }) => duration(totals.median_latency), ".number"],
      [
        "Cache reads",
        ({ totals }) =>
          totals.cost_usd > 0 || totals.cache_read_share > 0
            ? percent(totals.cache_read_share)
            : NONE,
        ".number",
      ],
    ]),
  );
}

/** @param {CanaryReport} report @param {ArmReport} arm @param {number} skipped the tasks on earlier pages */
export function tasksCard({ tasks, arms }, arm, skipped) {
  if (tasks.length === 0) return undefined;
  const index = arms.indexOf(arm);
  const [control, name] = [arms[0].arm.name, arm.arm.name];
  /** @param {string} title @param {number} first */
  const turn = (title, first) =>
    h("a.button", { href: linkWith({ tasks: first }), "data-key": title }, title);
  return card(
    "Tasks",
    `Worst for ${arms[1].arm.name} first`,
    table(tasks.slice(skipped, skipped + TASKS_A_PAGE), ({ task }) => task, [
      ["Task", ({ task }) => h("span.title", { title: task }, task), ".grow"],
      [`Succeeded: ${control}`, (task) => successes(task.arms[0]), ".number"],
      [`Succeeded: ${name}`, (task) => successes(task.arms[index]), ".number"],
      [`Cost: ${control}`, (task) => meanCost(task.arms[0]), ".number"],
      [`Cost: ${name}`, (task) => meanCost(task.arms[index]), ".number"],
      ["Change", (task) => costDelta(costChange(task.arms[index], task.arms[0])), ".number"],
    ]),
    tasks.length > TASKS_A_PAGE &&
      h(
        "footer",
        {},
        h("span.muted", {}, `From ${count(skipped + 1)} of ${counted(tasks.length, "task")}`),
        h(
          "div.actions",
          {},
          skipped > 0 && turn("Previous", Math.max(0, skipped - TASKS_A_PAGE)),
          skipped + TASKS_A_PAGE < tasks.length && turn("Next", skipped + TASKS_A_PAGE),
        ),
      ),
  );
}
