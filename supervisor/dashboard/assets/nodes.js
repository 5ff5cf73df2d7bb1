// A cluster's nodes: how each stands, and a button that drains or resumes it.

import { hasRole, seesOneTenant } from "./api.js";
import { confirmAction } from "./dialog.js";
import { h } from "./dom.js";
import { NONE, ago, count, counted, slug, words } from "./format.js";
import { messageOf } from "./problems.js";
import { card, code, empty, heading, meter, note, notice, stateBadge, table } from "./widgets.js";

/** @typedef {import("./page.js").Page} Page */

/** Only then does it have a load, labels and the like. @param {ClusterNode} node */
const hasAnswered = ({ version, state }) => version !== "" && slug(state) !== "removed";

/** @param {ClusterNode} node */
const isDraining = ({ drain }) => ["on", "until_restart"].includes(slug(drain));

/** @param {ClusterNode} node */
function stateOf(node) {
  const isEmpty = !seesOneTenant() && node.running + node.queued + Number(node.unarchived) === 0;
  const remarks = [
    isDraining(node) && (isEmpty ? "empty" : slug(node.state) !== "draining" && "draining"),
    slug(node.drain) === "until_restart" && "until its restart",
    node.remove_time && ago(node.remove_time),
  ];
  return [stateBadge(node.state), h("div.sub", {}, remarks.filter(Boolean).join(", "))];
}

/** @param {ClusterNode} node */
function summary({ name, is_self, address, version, labels }) {
  return [
    h("strong", {}, name),
    is_self && h("span.muted", {}, " serves this page"),
    h(
      "div.sub.wrapped",
      {},
      address && h("span.mono", {}, address),
      version && h("span", {}, `perch ${version}`),
      Object.entries(labels)
        .filter(([label]) => label !== "node")
        .sort()
        .map(([label, value]) => h("span.chip", { title: value }, `${label}=${value}`)),
    ),
  ];
}

/** @param {ClusterNode} node */
const agentsOf = ({ agents, paths }) => [
  agents.join(", ") || NONE,
  h("div.sub", {}, paths.map(words).join(", ")),
];

/** @param {(node: ClusterNode) => import("./dom.js").Child} cell */
const ifAnswered = (cell) => (/** @type {ClusterNode} */ node) =>
  hasAnswered(node) ? cell(node) : NONE;

/** @type {Parameters<typeof table<ClusterNode>>[2]} */
const LOAD_COLUMNS = [
  [
    "Running",
    ifAnswered(({ running, max_running }) => [
      `${count(running)} of ${count(max_running)}`,
      meter([running / max_running, "accent"]),
    ]),
    ".number",
  ],
  ["Waiting", ifAnswered(({ queued }) => count(queued)), ".number.optional"],
  ["Chats", ifAnswered(({ open_chats }) => count(open_chats)), ".number.optional"],
  [
    "To archive",
    ifAnswered(({ archives, unarchived }) => (archives ? count(unarchived) : "no archive")),
    ".number.optional",
  ],
];

/** @param {ClusterNode} node */
function problemNotice({ name, state, problem }) {
  if (slug(state) === "unreachable")
    return notice(
      "warn",
      `${name} does not answer.`,
      "Its sessions may be running. If it is gone for good, run ",
      code(`perch node remove --force ${name}`),
      ". ",
      problem && h("span.muted", {}, `(${problem})`),
    );
  if (slug(state) === "impaired") return notice("bad", `${name} takes no new sessions.`, problem);
  return problem && notice("warn", `${name} has a problem.`, problem);
}

/** @param {Page} page @param {ClusterNode} node @param {string} mode */
const setDrain = (page, { id }, mode) =>
  page.api.call("ClusterService/DrainNode", { node: id, mode }).then(() => page.refresh());

/** @param {Page} page @param {ClusterNode} node */
function askToDrain(page, node) {
  const chats =
    node.open_chats > 0
      ? ` No other node can continue its ${counted(node.open_chats, "open chat")}.`
      : "";
  confirmAction({
    question: `Drain ${node.name}?`,
    consequence: `It finishes the sessions that it has, and takes no new ones until it is resumed.${chats}`,
    label: "Drain node",
    act: () => setDrain(page, node, "DRAIN_MODE_ON"),
  });
}

/** @param {Page} page */
export function showNodes(page) {
  /** @type {import("./dom.js").Child} */
  let failure;

  /** @param {ClusterNode} node */
  async function resume(node) {
    failure = undefined;
    await setDrain(page, node, "DRAIN_MODE_OFF").catch((error) => {
      failure = notice("bad", `Resuming ${node.name} failed.`, messageOf(error));
      page.refresh();
    });
  }

  /** @param {ClusterNode} node */
  const button = (node) =>
    hasAnswered(node) &&
    (isDraining(node)
      ? h("button", { onclick: () => resume(node) }, "Resume")
      : h("button.danger", { onclick: () => askToDrain(page, node) }, "Drain"));

  page.poll(2000, async () => {
    const { nodes } = await page.api.call("ClusterService/ListNodes");
    if (nodes.length === 0)
      return page.show(
        "Nodes",
        empty("This daemon is in no cluster", code("[cluster]"), " in its config joins one."),
      );
    const members = nodes.filter(({ state }) => slug(state) !== "removed");
    const ready = members.filter(({ state }) => slug(state) === "ready");
    /** @type {typeof LOAD_COLUMNS} */
    const actions = hasRole("OPERATOR") ? [["Action", button]] : [];
    page.show(
      "Nodes",
      heading("Nodes", `${count(ready.length)} of ${count(members.length)} take new sessions`),
      failure,
      members.map(problemNotice),
      card(
        "Cluster",
        "",
        table(nodes, ({ id }) => id, [
          ["State", stateOf],
          ["Node", summary, ".grow"],
          ["Agents", ifAnswered(agentsOf), ".optional"],
          ...(seesOneTenant() ? [] : LOAD_COLUMNS),
          ...actions,
        ]),
        !seesOneTenant() && note("The counts are over all tenants."),
      ),
    );
  });
}
