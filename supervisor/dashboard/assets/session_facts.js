// A session's timeline, and its cards on path, usage and origin.

import { h } from "./dom.js";
import {
  BUCKETS,
  between,
  bytes,
  change,
  classOfBucket,
  count,
  dateTime,
  duration,
  signed,
  slug,
  sum,
  usd,
  words,
} from "./format.js";
import { linkTo } from "./route.js";
import { agentOf, costOf, hasLeftItsPath, isActive } from "./session_table.js";
import { searchLink } from "./sessions.js";
import { describeStyle } from "./styles.js";
import { card, facts, meter, note, sign, toneOf } from "./widgets.js";

/** @type {Record<string, string>} */
const PATH_REASONS = {
  requested: "The request named it",
  default: "It is the default",
  canary: "A canary assigned it",
};

/** @param {Session} session */
export function timeline(session) {
  const { create_time, start_time, end_time, state } = session;
  /** @param {import("./widgets.js").Tone} tone @param {string} title @param {Timestamp | undefined} time @param {string} [span] up to the next step */
  const step = (tone, title, time, span) =>
    h(
      "li",
      {},
      sign(tone),
      h(
        "div",
        {},
        h("strong", {}, title),
        h("div.sub", {}, time ? dateTime(time) : isActive(session) && "Not yet"),
      ),
      span !== undefined && h("span.span", {}, span),
    );
  return h(
    "ol.card.timeline",
    { "aria-label": "Timeline" },
    step(
      "good",
      "Arrived",
      create_time,
      `${isActive(session) && !start_time ? "waiting for" : "waited"} ${between(create_time, start_time ?? end_time)}`,
    ),
    start_time
      ? step(
          "good",
          "Launched",
          start_time,
          `${end_time ? "ran" : "running for"} ${between(start_time, end_time)}`,
        )
      : step(end_time ? "plain" : "wait", end_time ? "Not launched" : "Launch", undefined, ""),
    end_time ? step(toneOf(state), words(state), end_time) : step("wait", "End", undefined),
  );
}

/** @param {Session} session */
export function pathCard(session) {
  const { traffic, assignment, path_reason } = session;
  const [before, after] = [Number(traffic?.bytes_before), Number(traffic?.bytes_after)];
  return card(
    "Path",
    "",
    facts([
      ["Path", words(session.path)],
      ["Assigned", hasLeftItsPath(session) && words(session.assigned_path)],
      ["Reason", PATH_REASONS[slug(path_reason)] ?? words(path_reason)],
      [
        "Canary arm",
        assignment &&
          h(
            "a",
            { href: linkTo(`canary/${assignment.canary_id}`, { arm: assignment.arm }) },
            assignment.arm,
          ),
      ],
      ["Task", assignment?.task],
      ["Proxy's effect", traffic && words(traffic.effect)],
      ["Requests", traffic && count(traffic.requests)],
      [
        "Request bytes",
        before > 0 &&
          (before === after
            ? bytes(before)
            : `${bytes(before)} → ${bytes(after)} (${signed(change(after, before))})`),
      ],
      ["Added latency", traffic?.added_latency && duration(traffic.added_latency)],
      ["Cache broken", traffic?.cache_break_turn && `from request ${traffic.cache_break_turn}`],
    ]),
    session.path_detail && note(session.path_detail),
  );
}

/** @param {Session} session */
export function usageCard(session) {
  const { usage, cost } = session;
  const charge =
    cost &&
    cost.usd === undefined &&
    cost.charged_usd > 0 &&
    note(`${words(cost.basis)}, so the budget was charged ${usd(cost.charged_usd)}.`);
  if (!usage || !slug(usage.basis))
    return card(
      "Usage",
      "",
      note(isActive(session) ? "It is known once the session ends." : "No tokens were reported."),
      charge,
    );
  const tokens = BUCKETS.map(([bucket]) => Number(usage[`${bucket}_tokens`]));
  return card(
    "Usage",
    `Tokens, ${slug(usage.basis)}`,
    meter(
      ...BUCKETS.map(
        ([bucket], index) =>
          /** @type {[number, string]} */ ([tokens[index] / sum(tokens), classOfBucket(bucket)]),
      ),
    ),
    h(
      "dl.facts",
      {},
      BUCKETS.map(([bucket, title], index) =>
        h(
          "div",
          {},
          h("dt", {}, h(`span.swatch.${classOfBucket(bucket)}`), title),
          h("dd", {}, count(tokens[index])),
        ),
      ),
      h("div.total", {}, h("dt", {}, "Cost"), h("dd", {}, costOf(session))),
    ),
    charge,
  );
}

/** @param {Session} session */
export function detailsCard(session) {
  const { chat, parent_id, association_id, labels = {}, workspace } = session.spec ?? {};
  const { style } = session;
  const chips = Object.entries(labels)
    .sort()
    .map(([name, value]) =>
      h("a.chip", { href: searchLink(`${name}=${value}`) }, `${name}=${value}`),
    );
  return card(
    "Details",
    "",
    facts([
      ["Node", session.node && h("a", { href: linkTo("nodes") }, session.node)],
      ["Agent", session.spec && `${agentOf(session)} ${session.agent_version}`],
      ["Model", session.model],
      ["Style", style && slug(style.reason) !== "disabled" && describeStyle(style)],
      ["Directory", workspace?.directory],
      ["Worktree of", workspace?.worktree_of],
      ["Repository", workspace?.git_url],
      ["Subdirectory", workspace?.subdirectory],
      ["Key", session.key !== session.id && session.key],
      ["Chat", chat && h("a", { href: searchLink(`chat:${chat}`) }, chat)],
      [
        "Parent",
        parent_id &&
          h("a", { href: linkTo(`sessions/${encodeURIComponent(parent_id)}`) }, parent_id),
      ],
      [
        "Association",
        association_id &&
          h("a", { href: searchLink(`association:${association_id}`) }, association_id),
      ],
      ["Labels", chips.length > 0 && chips],
      ["Purposes", session.purposes.join(", ")],
      ["Denied tools", session.denied_tools.join(", ")],
      ["Exit code", session.exit_code?.toString()],
      ["Signal", session.signal],
    ]),
  );
}
