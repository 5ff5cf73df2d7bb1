// The overview's cards on spend, failures, pins and the store.

import { chart } from "./charts.js";
import { h } from "./dom.js";
import { bytes, count, slug, sum, usd, words } from "./format.js";
import { linkTo } from "./route.js";
import { colour } from "./theme.js";
import { badge, card, code, facts, meter, note, stateBadge } from "./widgets.js";

/** @param {Activity} activity */
export const failuresOf = ({ endings }) =>
  endings.filter(({ state }) => !["succeeded", "cancelled"].includes(slug(state)));

/** @param {Activity} [activity] */
export function failuresCard(activity) {
  const title = "Failures by reason";
  if (!activity) return card(title, "", note("Loading…"));
  const failures = failuresOf(activity);
  const rows = failures.map(({ state, reason, sessions }) =>
    h(
      "a.ranked",
      { href: linkTo("sessions", { reason: slug(reason) }), "data-key": `${state} ${reason}` },
      h(
        "span",
        {},
        words(reason),
        slug(state) !== "failed" && h("span.muted", {}, ` · ${slug(state)}`),
      ),
      meter([Number(sessions) / Number(failures[0].sessions), "bad"]),
      h("strong", {}, count(sessions)),
    ),
  );
  return card(
    title,
    "Last 24 hours",
    rows.length > 0 ? rows : note("No session failed."),
    activity.truncated && note("Only the newest sessions were counted."),
  );
}

/** @param {DaemonStatus} status @param {Activity} [activity] */
export function spendCard({ budget }, activity) {
  const title = "Spend by day";
  if (!activity) return card(title, "", note("Loading…"));
  const { days } = activity;
  const spends = days.map(({ charged_usd }) => charged_usd);
  const limit = budget?.limit_usd;
  const total = `${usd(sum(spends))} in ${days.length} days (UTC)`;
  if (sum(spends) === 0) return card(title, total, note("Nothing has been charged."));
  return card(
    title,
    total,
    chart(`Spend by day: ${total}`, 170, [days, limit], () => ({
      type: "bar",
      data: {
        labels: days.map(({ day }) =>
          new Date(day).toLocaleDateString(undefined, {
            month: "short",
            day: "numeric",
            timeZone: "UTC",
          }),
        ),
        datasets: [
          {
            label: "Charged",
            data: spends,
            backgroundColor: colour("accent"),
            borderRadius: 3,
            maxBarThickness: 28,
          },
          {
            type: "line",
            label: "Budget",
            data: days.map(() => limit ?? null),
            borderColor: colour("muted"),
            borderDash: [5, 4],
            borderWidth: 1.5,
            pointRadius: 0,
          },
        ],
      },
      options: {
        interaction: { mode: "index", intersect: false },
        plugins: {
          tooltip: {
            callbacks: {
              label: ({ dataset, parsed }) => `${dataset.label}: ${usd(parsed.y ?? 0)}`,
            },
          },
        },
        scales: {
          x: { grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 16 } },
          y: {
            grid: { drawBorder: false },
            ticks: { maxTicksLimit: 5, callback: (value) => usd(Number(value)) },
          },
        },
      },
    })),
    limit !== undefined && note(`The dashed line is the daily budget, ${usd(limit)}.`),
  );
}

/** @param {Pin} pin */
function pinDetail({ state, pinned_sha256, error, check }) {
  if (slug(state) === "not_configured") return "";
  const checked =
    check &&
    (check.failures.length > 0
      ? ` · failed its check: ${check.failures.join(", ")}`
      : " · passed its check");
  return h(
    "div.sub",
    {},
    error ||
      h("span", {}, h("span.mono", { title: pinned_sha256 }, pinned_sha256.slice(0, 12)), checked),
  );
}

/** @param {Pin[]} [pins] */
export function pinsCard(pins) {
  if (!pins) return card("Pins", "", note("Loading…"));
  if (pins.every(({ state }) => slug(state) === "not_configured")) {
    return card(
      "Pins",
      "",
      note("No proxy is pinned, so every session runs Direct. ", code("perch pin"), " adds one."),
    );
  }
  return card(
    "Pins",
    "",
    pins.map((pin) =>
      h(
        "div.pin",
        { "data-key": pin.name },
        h("div", {}, pin.name, pinDetail(pin)),
        stateBadge(pin.state),
      ),
    ),
  );
}

/** @param {DaemonStatus} status */
export function storeCard({ store, store_error }) {
  const quota = store?.quota_bytes;
  return card(
    "Store",
    store_error ? badge("bad", "Refusing work") : badge("good", "Healthy"),
    store && [
      facts([
        ["Stored", `${bytes(store.stored_bytes)}${quota ? ` of ${bytes(quota)}` : ", no quota"}`],
      ]),
      quota && meter([Number(store.stored_bytes) / Number(quota), "accent"]),
      facts([["Free on its disk", bytes(store.free_bytes)]]),
    ],
  );
}
