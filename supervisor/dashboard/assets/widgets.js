// The small parts that views are made of. Each tone has a sign as well as a colour.

import { h } from "./dom.js";
import { slug, words } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "bad" | "warn" | "busy" | "wait" | "plain"} Tone */

const SIGNS = { good: "✓", bad: "✕", warn: "!", busy: "●", wait: "○", plain: "–" };

/** @type {Record<string, Tone>} By a state's or a verdict's name. */
const TONES = {
  succeeded: "good",
  passed: "good",
  promotable: "good",
  matches: "good",
  failed: "bad",
  lost: "bad",
  blocked: "bad",
  dearer: "bad",
  worse: "bad",
  mismatch: "bad",
  unreadable: "bad",
  impaired: "bad",
  ready: "good",
  unreachable: "warn",
  draining: "wait",
  not_exercised: "warn",
  starting: "busy",
  running: "busy",
  queued: "wait",
  pending: "wait",
  inconclusive: "wait",
};

/** @param {Enum} value */
export const toneOf = (value) => TONES[slug(value)] ?? "plain";

/** @param {Tone} tone */
export const sign = (tone) => h(`span.sign.${tone}`, { "aria-hidden": "true" }, SIGNS[tone]);

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) =>
  h(`span.badge.${tone}`, {}, h("span", { "aria-hidden": "true" }, SIGNS[tone]), text);

/** @param {Enum} value */
export const stateBadge = (value) => badge(toneOf(value), words(value) || "Unknown");

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {Child[]} content */
export const note = (...content) => h("p.note", {}, content);

/** @param {Tone} tone @param {string} headline @param {Child[]} detail */
export const notice = (tone, headline, ...detail) =>
  h(`div.notice.${tone}`, {}, sign(tone), h("p", {}, h("strong", {}, headline), " ", detail));

/** @param {string} headline @param {Child[]} advice */
export const empty = (headline, ...advice) =>
  h("div.empty", {}, h("h2", {}, headline), h("p", {}, advice));

/** @param {string} title @param {Child} aside @param {Child[]} content */
export const card = (title, aside, ...content) =>
  h(
    "section.card",
    { "data-key": title, "aria-label": title },
    h("header", {}, h("h2", {}, title), h("span.muted", {}, aside)),
    content,
  );

/** @param {string} title @param {Child} subtitle @param {Child[]} actions */
export const heading = (title, subtitle, ...actions) =>
  h(
    "div.heading",
    {},
    h("div", {}, h("h1", {}, title), h("p.muted", {}, subtitle)),
    h("div.actions", {}, actions),
  );

/** A bar of parts side by side, for figures that are also given as text. @param {[share: number, style: string][]} parts */
export const meter = (...parts) =>
  h(
    "div.meter",
    { "aria-hidden": "true" },
    parts.map(
      ([share, style]) =>
        share > 0 &&
        h(`span.${style}`, { style: `width: ${Math.min(100, 100 * share).toFixed(1)}%` }),
    ),
  );

/** Rows without a value are left out. @param {[string, Child][]} rows */
export const facts = (rows) =>
  h(
    "dl.facts",
    {},
    rows.map(
      ([name, value]) =>
        Boolean(value) && h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value)),
    ),
  );

/**
 * @template Row
 * @param {Row[]} rows @param {(row: Row) => string} keyOf
 * @param {[title: Child, cell: (row: Row) => Child, classes?: string][]} columns
 */
export function table(rows, keyOf, columns) {
  const head = columns.map(([title, , classes = ""]) => h(`th${classes}`, { scope: "col" }, title));
  const body = rows.map((row) =>
    h(
      "tr",
      { "data-key": keyOf(row) },
      columns.map(([, cell, classes = ""]) => h(`td${classes}`, {}, cell(row))),
    ),
  );
  return h(
    "div.scroller",
    {},
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
  );
}

/** @param {string} label @param {{ title: Child, href: string, isCurrent: boolean }[]} items */
export const tabs = (label, items) =>
  h(
    "nav.tabs",
    { "aria-label": label },
    items.map(({ title, href, isCurrent }) =>
      h("a", { href, "data-key": href, "aria-current": isCurrent && "page" }, title),
    ),
  );

/** @param {string} name @param {string} label @param {string} value @param {string[][]} options values and their titles @param {(value: string) => void} choose */
export function select(name, label, value, options, choose) {
  const all = options.some(([known]) => known === value) ? options : [...options, [value, value]];
  return h(
    "select",
    {
      name,
      value,
      "aria-label": label,
      onchange: (event) => choose(/** @type {HTMLSelectElement} */ (event.target).value),
    },
    all.map(([option, title]) =>
      h("option", { value: option, "data-key": option, selected: option === value }, title),
    ),
  );
}
