// The overview: what runs, what is stuck, what it costs, and how the canary stands.

import { describeCanary, verdictLine } from "./canary_verdict.js";
import { h } from "./dom.js";
import { NONE, between, count, counted, percent, slug, sum, usd, words } from "./format.js";
import { failuresCard, failuresOf, pinsCard, spendCard, storeCard } from "./overview_cards.js";
import { unansweredNotice } from "./problems.js";
import { linkTo } from "./route.js";
import { sessionTable, waitReason } from "./session_table.js";
import { card, code, empty, heading, meter, note, notice } from "./widgets.js";

const MOST_READ = 200;
const MOST_SHOWN = 5;
const NEARLY_FULL = 0.9;
const LONG_SILENCE_MS = 5 * 60 * 1000;

/** What needs the operator. @param {DaemonStatus} status @param {Pin[]} pins */
function alerts({ queue, budget, store, store_error, warnings }, pins) {
  const mode = slug(queue.mode);
  return [
    store_error && notice("bad", "New work is refused.", store_error),
    mode !== "open" &&
      notice("warn", `The queue is ${mode}.`, code("perch queue resume"), " opens it."),
    budget?.limit_usd !== undefined &&
      budget.charged_usd >= NEARLY_FULL * budget.limit_usd &&
      notice(
        "warn",
        `Today's budget is ${budget.charged_usd >= budget.limit_usd ? "" : "nearly "}spent.`,
        "Sessions that it cannot cover are blocked until 00:00 UTC.",
      ),
    store?.quota_bytes &&
      Number(store.stored_bytes) >= NEARLY_FULL * Number(store.quota_bytes) &&
      notice(
        "warn",
        "The store's quota is nearly used up.",
        "Purge old artifacts, or raise the quota.",
      ),
    queue.backoffs.map(({ agent, tenant, failures, until }) =>
      notice(
        "warn",
        `${agent} is backing off.`,
        `Tenant ${tenant} had ${counted(failures, "rate-limit or login failure")} in a row. The next try is at ${new Date(until).toLocaleTimeString()}.`,
      ),
    ),
    pins
      .filter(({ state }) => ["mismatch", "unreadable"].includes(slug(state)))
      .map(({ name }) =>
        notice(
          "bad",
          `${name} does not match its pin, and will not run.`,
          "If you changed it yourself, run ",
          code(`perch pin ${name}`),
          ".",
        ),
      ),
    warnings.map((warning) => notice("warn", "", warning)),
  ];
}

/** The sessions and tenants that need a look. @param {SessionList} running @param {string} tenant @param {Activity} activity */
function leads(running, tenant, { endings, last_output_times, busy_tenants }) {
  const silent = running.sessions.filter(
    ({ id, verifying }) =>
      !verifying && Date.now() - Date.parse(last_output_times[id]) > LONG_SILENCE_MS,
  );
  const others = busy_tenants.filter((load) => load.tenant !== tenant);
  return [
    endings
      .filter(({ reason }) => slug(reason).startsWith("violation_"))
      .map(({ reason, sessions }) =>
        notice(
          "bad",
          `${words(reason)}.`,
          h(
            "a",
            { href: linkTo("sessions", { reason: slug(reason) }) },
            counted(sessions, "session"),
          ),
          " in the last 24 hours.",
        ),
      ),
    silent.length > 0 &&
      notice(
        "warn",
        `${counted(silent.length, "running session")} may be stuck.`,
        silent
          .slice(-MOST_SHOWN)
          .map(({ id }) => [
            h("a", { href: linkTo(`sessions/${id}`) }, id.slice(0, 8)),
            ` has been silent for ${between(last_output_times[id])}. `,
          ]),
      ),
    others.length > 0 &&
      note(
        "Other tenants: ",
        others.map((load) => [
          h("a", { href: linkTo("", { tenant: load.tenant }) }, load.tenant),
          ` has ${load.running} running and ${load.queued} waiting. `,
        ]),
      ),
  ];
}

/** @param {string} title @param {string} href @param {string} figure @param {string} beside @param {import("./dom.js").Children} below */
const tile = (title, href, figure, beside, ...below) =>
  h(
    "a.tile",
    { href, "data-key": title },
    h("h2", {}, title),
    h("p.figure", {}, figure, h("small", {}, beside)),
    below,
  );

/** @param {DaemonStatus} status @param {SessionList} waiting @param {Activity} [activity] */
function tiles({ queue, budget }, waiting, activity) {
  const oldest = waiting.sessions.at(-1);
  const { charged_usd = 0, reserved_usd = 0, limit_usd } = budget ?? {};
  const ended = sum(activity?.endings.map(({ sessions }) => Number(sessions)) ?? []);
  const failed = sum(activity ? failuresOf(activity).map(({ sessions }) => Number(sessions)) : []);
  return h(
    "div.tiles",
    {},
    tile(
      "Running",
      linkTo("sessions", { state: "running" }),
      count(queue.running),
      `of ${counted(queue.max_running, "slot")}`,
      meter([queue.running / queue.max_running, "accent"]),
      note("Over all tenants"),
    ),
    tile(
      "Waiting",
      linkTo("sessions", { state: "queued" }),
      count(queue.queued),
      "in the queue",
      oldest
        ? [
            h(
              "p.note.warn",
              {},
              `Longest wait ${waiting.next_page_token ? "over " : ""}${between(oldest.create_time)}`,
            ),
            note(waitReason(oldest)),
          ]
        : note(queue.queued > 0 ? "All are other tenants'" : "Nothing is held up"),
    ),
    tile(
      "Failed in 24 hours",
      linkTo("sessions", { state: "unsuccessful" }),
      activity ? count(failed) : NONE,
      activity ? `of ${count(ended)}${activity.truncated ? "+" : ""} ended` : "",
      meter([failed / ended, "bad"]),
      note(
        failed > 0
          ? `${percent(failed / ended)} failed, blocked or lost`
          : "None failed, blocked or lost",
      ),
    ),
    tile(
      "Charged today",
      linkTo("sessions"),
      usd(charged_usd),
      limit_usd === undefined ? "no budget" : `of ${usd(limit_usd)}`,
      limit_usd !== undefined &&
        meter([charged_usd / limit_usd, "accent"], [reserved_usd / limit_usd, "held"]),
      note(`${usd(reserved_usd)} more is reserved for what runs`),
      note("An unknown cost counts as its reservation"),
    ),
  );
}

/** @param {SessionList} running @param {SessionList} waiting */
function queueCard(running, waiting) {
  const all = h("a", { href: linkTo("sessions", { state: "active" }) }, "All active sessions");
  const shown = [
    ...running.sessions.slice(-MOST_SHOWN).reverse(),
    ...waiting.sessions.slice(-MOST_SHOWN).reverse(),
  ];
  if (shown.length === 0)
    return card(
      "Queue",
      all,
      empty(
        "Nothing is running",
        "Start a session with ",
        code('perch run "Fix the failing test"'),
        ".",
      ),
    );
  const reasons = waiting.sessions.map(waitReason);
  const more = running.sessions.length + waiting.sessions.length - shown.length;
  const atLeast = running.next_page_token || waiting.next_page_token ? "at least " : "";
  return card(
    "Queue",
    all,
    sessionTable(shown, true),
    more > 0 &&
      note(
        `And ${atLeast}${count(more)} more. `,
        [...new Set(reasons)].map(
          (reason) => `${reason}: ${reasons.filter((other) => other === reason).length}. `,
        ),
      ),
  );
}

/** @param {CanaryReport[]} [reports] */
function canaryCard(reports) {
  if (!reports) return card("Canary", "", note("Loading…"));
  if (reports.length === 0)
    return card(
      "Canary",
      "",
      note(
        "None has run. ",
        h("a", { href: linkTo("canary") }, "Find out whether a proxy is safe and cheaper."),
      ),
    );
  return card(
    "Canary",
    h("a", { href: linkTo(`canary/${reports[0].canary.id}`) }, "Full report"),
    reports.map((report) =>
      h(
        "div",
        { "data-key": report.canary.id },
        note(describeCanary(report.canary)),
        report.arms.slice(1).map((arm) => verdictLine(report, arm)),
      ),
    ),
  );
}

/** @param {import("./page.js").Page} page */
export function showOverview(page) {
  const { api } = page;
  /** @type {{ now?: [DaemonStatus, SessionList, SessionList], activity?: Activity, pins?: Pin[], reports?: CanaryReport[] }} */
  const known = {};
  /** @param {number} pauseMs @param {() => Promise<typeof known>} load */
  const keepFresh = (pauseMs, load) =>
    page.poll(pauseMs, async () => {
      Object.assign(known, await load());
      if (!known.now) return;
      const [status, running, waiting] = known.now;
      page.show(
        "Overview",
        heading(
          "Overview",
          `Tenant ${page.route.tenant} · perch ${status.version}${status.node && ` on node ${status.node}`} · updated ${new Date().toLocaleTimeString()}`,
        ),
        unansweredNotice(status, running, waiting, known.activity),
        alerts(status, known.pins ?? []),
        known.activity && leads(running, page.route.tenant, known.activity),
        tiles(status, waiting, known.activity),
        canaryCard(known.reports),
        h(
          "div.columns",
          {},
          h("div.stack", {}, queueCard(running, waiting), spendCard(status, known.activity)),
          h("div.stack", {}, failuresCard(known.activity), pinsCard(known.pins), storeCard(status)),
        ),
      );
    });
  /** @param {string[]} states */
  const list = (...states) =>
    api.call("SessionService/ListSessions", { filter: { states }, page_size: MOST_READ });

  keepFresh(2000, async () => ({
    now: await Promise.all([
      api.call("DaemonService/GetStatus"),
      list("SESSION_STATE_STARTING", "SESSION_STATE_RUNNING"),
      list("SESSION_STATE_QUEUED"),
    ]),
  }));
  // These cost the daemon more: they read a day's sessions, a canary's units, and whole programs.
  keepFresh(10000, async () => ({ activity: await api.call("DaemonService/GetActivity") }));
  keepFresh(10000, async () => {
    const { canaries } = await api.call("CanaryService/ListCanaries");
    const newest = [true, false].flatMap(
      (isLive) => canaries.find(({ spec }) => Boolean(spec.live) === isLive) ?? [],
    );
    const answers = newest.map(({ id }) => api.call("CanaryService/GetCanary", { id }));
    return { reports: (await Promise.all(answers)).map(({ report }) => report) };
  });
  keepFresh(60000, () => api.call("DaemonService/ListPins"));
}
