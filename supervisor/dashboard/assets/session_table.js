// A list of sessions, and the words for how one stands.

import { h } from "./dom.js";
import { NONE, ago, between, dateTime, slug, usd, words } from "./format.js";
import { linkTo } from "./route.js";
import { stateBadge, table } from "./widgets.js";

/** @type {Record<string, string>} */
const WAITS = {
  paused: "The queue is paused",
  capacity: "Every slot is taken",
  agent_capacity: "Every slot for its agent is taken",
  backoff: "Its agent is backing off",
  checkout_busy: "Another agent is editing its checkout",
  chat_busy: "An earlier turn of its chat has not ended",
  budget: "Running sessions hold the rest of the budget",
};

/** @param {Session} session */
export const isUnreachable = (session) => slug(session.state) === "unreachable";

/** Whether it may still change. @param {Session} session */
export const isActive = (session) =>
  ["queued", "starting", "running", "unreachable"].includes(slug(session.state));

/** @param {Session} session */
export const agentOf = ({ spec }) => (spec ? (spec.agent?.name ?? "command") : NONE);

/** @param {Session} session */
export const waitReason = ({ queue_reason }) =>
  WAITS[slug(queue_reason)] ?? (words(queue_reason) || "It is next in line");

/** Why it waits or why it ended, if there is anything to say. @param {Session} session */
export function standing(session) {
  if (!isActive(session))
    return slug(session.exit_reason) === "completed" || slug(session.state) === "cancelled"
      ? ""
      : words(session.exit_reason);
  if (isUnreachable(session)) return `Node ${session.node} does not answer`;
  if (session.cancel_requested) return "Cancelling";
  if (session.verifying) return "Running its check";
  return session.wait_detail || (slug(session.state) === "queued" ? waitReason(session) : "");
}

/** @param {Session} session */
export function costOf({ cost }) {
  if (cost?.usd !== undefined) return usd(cost.usd);
  if (!cost || !slug(cost.basis)) return NONE;
  return cost.charged_usd > 0 ? `unknown (${usd(cost.charged_usd)} charged)` : "unknown";
}

/** @param {Session} session */
export const hasLeftItsPath = ({ assigned_path, path }) =>
  path !== assigned_path && !["", "auto"].includes(slug(assigned_path));

/** Without its node, only the key says what it was for. @param {Session} session */
export const titleOf = ({ title, spec, key }) => title || (!spec && key) || "Untitled";

/** @param {Session} session */
function summary(session) {
  const labels = Object.entries(session.spec?.labels ?? {})
    .sort()
    .slice(0, 3);
  return [
    h(
      "a.title",
      { href: linkTo(`sessions/${session.id}`), title: session.title, "data-row": true },
      titleOf(session),
    ),
    h(
      "div.sub",
      {},
      h("span.mono", {}, session.id.slice(0, 8)),
      standing(session) && h("span.why", { title: standing(session) }, standing(session)),
      session.assignment &&
        h(
          "span.chip",
          {},
          ["canary", session.assignment.arm, session.assignment.task].filter(Boolean).join(" · "),
        ),
      labels.map(([name, value]) => h("span.chip", {}, `${name}=${value}`)),
    ),
  ];
}

/** @param {Session} session */
function timeTaken(session) {
  if (session.start_time) return between(session.start_time, session.end_time);
  return isActive(session) && !isUnreachable(session) ? between(session.create_time) : NONE;
}

/** @param {Session[]} sessions @param {boolean} isBrief */
export function sessionTable(sessions, isBrief = false) {
  /** @type {Parameters<typeof table<Session>>[2]} */
  const details = [
    [
      "Path",
      (session) => [
        words(session.path),
        hasLeftItsPath(session) && h("div.sub", {}, `not ${words(session.assigned_path)}`),
      ],
      ".optional",
    ],
    ["Cost", costOf, ".number.optional"],
    [
      "Arrived",
      ({ create_time }) => h("time", { title: dateTime(create_time) }, ago(create_time)),
      ".number.optional",
    ],
  ];
  /** @type {typeof details} */
  const nodes = sessions.some(({ node }) => node)
    ? [["Node", ({ node }) => node, ".optional"]]
    : [];
  return table(sessions, ({ id }) => id, [
    ["State", ({ state }) => stateBadge(state)],
    ["Session", summary, ".grow"],
    ["Agent", agentOf, ".optional"],
    ...nodes,
    ...(isBrief ? [] : details),
    ["Time", timeTaken, ".number.optional"],
  ]);
}
