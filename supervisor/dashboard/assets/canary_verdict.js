// Whether an arm can be promoted, why not, and what to do about it.

import { hasRole } from "./api.js";
import { confirmAction } from "./dialog.js";
import { h } from "./dom.js";
import { ago, capitalize, counted, percent, slug, sum, words } from "./format.js";
import { linkTo } from "./route.js";
import { card, code, note, sign, stateBadge, toneOf } from "./widgets.js";

/** @param {Canary} canary */
export const nameOfCanary = ({ spec }) =>
  `${spec.arms
    .slice(1)
    .map(({ name }) => name)
    .join(", ")} against ${spec.arms[0].name}`;

/** @param {Canary} canary */
export const unitOf = ({ spec }) => (spec.live ? "unit" : "run");

/** @param {Canary} canary */
export function describeCanary({ spec, create_time, stop_time }) {
  const total = sum(spec.arms.map(({ weight }) => weight));
  return [
    `${spec.live ? "Live canary" : "Bench"} for ${spec.agent}`,
    spec.title,
    spec.live &&
      spec.arms.map(({ name, weight }) => `${name} ${percent(weight / total)}`).join(", "),
    stop_time ? `stopped ${ago(stop_time)}` : `started ${ago(create_time)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Canary} canary @param {ArmReport} arm */
function answer({ stop_time }, { arm, verdict }) {
  if (slug(verdict) === "promotable") return `${arm.name} can be promoted`;
  return `${arm.name} cannot be promoted${slug(verdict) === "inconclusive" && !stop_time ? " yet" : ""}`;
}

/** The daemon's sentence, to follow one that has already named the arm. @param {ArmReport} arm */
function cause({ summary, arm, gates }) {
  const sentence = summary.startsWith(`${arm.name} `)
    ? `It${summary.slice(arm.name.length)}`
    : summary;
  const failed = gates.filter(({ state }) => slug(state) === "failed");
  // An operator's halt outranks the finding that led to it.
  const finding =
    failed.some(({ kind }) => slug(kind) === "operator") &&
    failed.find(({ detail }) => !summary.includes(detail));
  return finding ? `${sentence} Also, ${finding.detail}.` : sentence;
}

/** For the overview. @param {CanaryReport} report @param {ArmReport} arm */
export function verdictLine({ canary }, arm) {
  return h(
    "a.verdict-line",
    { href: linkTo(`canary/${canary.id}`, { arm: arm.arm.name }), "data-key": arm.arm.name },
    stateBadge(arm.verdict),
    h("p", {}, h("strong", {}, `${answer(canary, arm)}. `), cause(arm)),
  );
}

/** @param {CanaryReport} report @param {ArmReport} arm */
function remarks({ canary }, arm) {
  const halt = canary.halts.find((found) => found.arm === arm.arm.name);
  const { agent_version, model, proxy_version } = arm.versions ?? {};
  const versions = [
    `${canary.spec.agent} ${agent_version ?? ""}`.trim(),
    model,
    proxy_version && `${words(arm.arm.path)} ${proxy_version}`,
  ];
  const leadsNowhere =
    slug(arm.verdict) === "inconclusive" && arm.units_needed === undefined && arm.cost_difference;
  return [
    halt && `Halted ${ago(halt.time)} (${words(halt.reason).toLowerCase()}).`,
    Number(arm.units_needed) > 0 &&
      `${arm.cost_difference ? "If it goes on like this, a verdict takes" : "A verdict takes at least"} about ${counted(Number(arm.units_needed), `more ${unitOf(canary)}`)}.`,
    canary.spec.live &&
      !canary.stop_time &&
      Number(arm.totals.sessions) === 0 &&
      "Only sessions with --path auto take part.",
    leadsNowhere && "The runs so far lead to no verdict, however many more are like them.",
    Number(arm.totals.units) > 0 && `This holds for ${versions.filter(Boolean).join(", ")}.`,
    Number(arm.outdated_units) > 0 &&
      `It leaves out ${counted(arm.outdated_units, "earlier unit")} with other versions.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {import("./page.js").Page} page @param {Canary} canary @param {string} arm */
function haltButton(page, { id, halts, stop_time }, arm) {
  if (stop_time || halts.some((halt) => halt.arm === arm)) return undefined;
  const onclick = () =>
    confirmAction({
      question: `Halt ${arm}?`,
      consequence:
        "It gets no more sessions in this canary, and that cannot be undone. Its share goes to the control, and its running sessions go on.",
      label: "Halt arm",
      act: () => page.api.call("CanaryService/HaltArm", { id, arm }).then(() => page.refresh()),
    });
  return hasRole("OPERATOR") && h("button.danger", { onclick }, "Halt arm");
}

/** @param {import("./page.js").Page} page @param {CanaryReport} report @param {ArmReport} arm */
export function verdictCard(page, report, arm) {
  const tone = toneOf(arm.verdict);
  return h(
    `section.card.verdict.${tone}`,
    { "aria-label": "Verdict" },
    sign(tone),
    h(
      "div",
      {},
      h("h2", {}, answer(report.canary, arm), stateBadge(arm.verdict)),
      h("p.cause", {}, cause(arm)),
      note(remarks(report, arm)),
      arm.violations.map(({ session_id, gate }) =>
        h(
          "p",
          {},
          h(
            "a",
            { href: linkTo(`sessions/${session_id}`, { tab: "violation" }), "data-row": true },
            `${words(gate)}: ${slug(gate) === "purposes" ? "see" : "compare the bytes before and after in"} session ${session_id.slice(0, 8)} →`,
          ),
        ),
      ),
      arm.config_change && [
        note("To promote it, set this in config.toml and run ", code("perch reload"), ":"),
        h("pre.output", {}, arm.config_change.trim()),
        slug(arm.arm.path) !== "direct" &&
          note(
            "A default path is for every agent and model. ",
            code("--path"),
            " on these sessions alone is narrower.",
          ),
      ],
    ),
    haltButton(page, report.canary, arm.arm.name),
  );
}

/** Those that stand in the way come first. @param {ArmReport} arm */
export function gatesCard(arm) {
  const order = ["passed", "pending", "failed"];
  const gates = arm.gates
    .filter(({ state }) => slug(state) !== "not_applicable")
    .sort((a, b) => order.indexOf(slug(b.state)) - order.indexOf(slug(a.state)));
  const passed = gates.filter(({ state }) => slug(state) === "passed").length;
  return card(
    "Gates",
    `${passed} of ${gates.length} passed`,
    h(
      "ul.gates",
      {},
      gates.map(({ kind, state, detail }) =>
        h(
          "li",
          { "data-key": kind },
          sign(toneOf(state)),
          h("strong", {}, words(kind)),
          h(`span.state.${toneOf(state)}`, {}, words(state)),
          detail && h("p", {}, capitalize(detail)),
        ),
      ),
    ),
  );
}
