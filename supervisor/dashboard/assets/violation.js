// What a proxy was given and what it made of it, side by side from where they first differ.

import { read } from "./artifact.js";
import { h, patch } from "./dom.js";
import { bytes, count } from "./format.js";
import { readFailure } from "./problems.js";
import { characterStart, decode, spellOut } from "./text.js";
import { code, note } from "./widgets.js";

/** @typedef {import("./api.js").Api} Api */

const COMPARED_BYTES = 256 * 1024;
const BYTES_BEFORE = 400;
const SHOWN_BYTES = 2000;
// A difference ends where this many bytes are alike again.
const ALIKE_BYTES = 24;

/** @param {Api} api @param {ArtifactRef} artifact @param {number} offset @param {number} length */
async function slice(api, { ref, size }, offset, length) {
  return offset < Number(size)
    ? (await read(api, ref, { bytes: { offset, length } }, length)).data
    : new Uint8Array();
}

/** Undefined if they are the same. @param {Api} api @param {ArtifactRef[]} pair */
async function firstDifference(api, pair) {
  for (let offset = 0; ; offset += COMPARED_BYTES) {
    const [before, after] = await Promise.all(
      pair.map((artifact) => slice(api, artifact, offset, COMPARED_BYTES)),
    );
    let at = 0;
    while (at < before.length && before[at] === after[at]) at++;
    if (at < COMPARED_BYTES)
      return at === before.length && at === after.length ? undefined : offset + at;
  }
}

/** How much of each text to mark, for two that differ at their starts. @param {string} before @param {string} after */
function changedLengths(before, after) {
  let best = [before.length, after.length];
  for (let at = 0; at < before.length && at < best[0] + best[1]; at++) {
    const sample = before.slice(at, at + ALIKE_BYTES);
    const found =
      sample.length === ALIKE_BYTES
        ? after.indexOf(sample)
        : after.endsWith(sample)
          ? after.length - sample.length
          : -1;
    if (found >= 0 && at + found < best[0] + best[1]) best = [at, found];
  }
  return best;
}

/** @param {Api} api @param {ArtifactRef[]} pair @param {number} shownBytes */
async function compare(api, pair, shownBytes) {
  const difference = await firstDifference(api, pair);
  const start = Math.max(0, (difference ?? 0) - BYTES_BEFORE);
  const windows = await Promise.all(
    pair.map((artifact) => slice(api, artifact, start, shownBytes)),
  );
  const split = characterStart(windows[0], (difference ?? 0) - start);
  const tails = windows.map((data) => decode(data.subarray(split)));
  const lengths = changedLengths(tails[0], tails[1]);
  const isCut = pair.map(({ size }) => start + shownBytes < Number(size));
  const sides = ["Before the proxy", "After the proxy"].map((title, side) =>
    h(
      "figure",
      {},
      h("figcaption", {}, h("strong", {}, title), h("span.muted", {}, bytes(pair[side].size))),
      h(
        "pre.output",
        {},
        start > 0 && "…",
        spellOut(decode(windows[side].subarray(0, split))),
        difference !== undefined &&
          h(side === 0 ? "del" : "ins", {}, spellOut(tails[side].slice(0, lengths[side]))),
        spellOut(tails[side].slice(lengths[side])),
        isCut[side] && "…",
      ),
      note(code(`perch cat ${pair[side].ref}`)),
    ),
  );
  const finding =
    difference === undefined
      ? "With credentials masked, the two are the same."
      : `The first difference is marked, at byte ${count(difference)}. Credentials are masked, and “perchexact…” stands in for content that was kept from the proxy.`;
  return { finding, sides, hasMore: isCut.includes(true) && shownBytes < COMPARED_BYTES };
}

/** @param {Api} api @param {Violation} violation */
export function violationEvidence(api, { turn, before, after }) {
  if (!before || !after) return note("The bytes of this violation were not stored.");
  const panel = h("div", {}, note("Comparing…"));
  /** @param {number} shownBytes */
  const show = (shownBytes) => {
    compare(api, [before, after], shownBytes).then(
      ({ finding, sides, hasMore }) =>
        patch(
          panel,
          note(`Request ${turn}. ${finding}`),
          h("div.pair", {}, sides),
          hasMore && h("button", { onclick: () => show(4 * shownBytes) }, "Show more of both"),
        ),
      (error) => patch(panel, readFailure(error)),
    );
  };
  show(SHOWN_BYTES);
  return panel;
}
