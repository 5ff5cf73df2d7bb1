// A session's projection, with each gap's marker as a button that fetches what it stands for.

import { expander } from "./artifact.js";
import { h } from "./dom.js";
import { bytes, count, counted } from "./format.js";

// A command that names an artifact, or a gap in the one that was named last. docs/projection.md has the forms.
const MARKER =
  /\[… (?:perch cat (\S+) (?:--tenant \S+ )?)?--(lines|bytes) (\d+)-(\d+)\]\n?|perch cat ([\w-]+)/g;

/** An executor can print a marker too, so only these are ever fetched. @param {Session} session */
function ownRefs({ stdout, stderr, final_message, verification, worktree }) {
  return [stdout, stderr, final_message, verification?.output, worktree?.diff].flatMap(
    (artifact) => artifact?.ref ?? [],
  );
}

/**
 * The line break before a marker is the content's own only if the byte before the gap is one, so that
 * byte is read too.
 * @param {import("./api.js").Api} api @param {string} ref
 * @param {number} first @param {number} last @param {boolean} followsBreak
 */
function byteGap(api, ref, first, last, followsBreak) {
  const offset = followsBreak ? first - 1 : first;
  const range = { bytes: { offset, length: last - offset + 1 } };
  return expander(api, ref, range, `Show ${bytes(last - first + 1)}`, (piece, start) =>
    start < first && piece[0] !== "\n" ? piece.slice(1) : piece,
  );
}

/** @param {import("./api.js").Api} api @param {Session} session @param {string} text */
export function projectionText(api, session, text) {
  const own = ownRefs(session);
  const parts = [];
  let [ref, shownUpTo] = ["", 0];
  for (const match of text.matchAll(MARKER)) {
    const [marker, named, unit, from, to, mentioned] = match;
    ref = named ?? mentioned ?? ref;
    const [first, last] = [Number(from), Number(to)];
    if (!own.includes(ref) || !(first <= last)) continue;
    const before = text.slice(shownUpTo, match.index);
    if (unit === "lines") {
      const label = `Show ${counted(last - first + 1, "line")} (${count(first)}–${count(last)})`;
      parts.push(
        before,
        expander(api, ref, { lines: { first, last } }, label, (piece) => piece),
      );
    } else {
      const followsBreak = first > 0 && before.endsWith("\n");
      parts.push(
        followsBreak ? before.slice(0, -1) : before,
        byteGap(api, ref, first, last, followsBreak),
      );
    }
    shownUpTo = match.index + marker.length;
  }
  return h("pre.output", {}, parts, text.slice(shownUpTo));
}
