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
    const length = last - first + 1;
    const range =
      unit === "lines" ? { lines: { first, last } } : { bytes: { offset: first, length } };
    const label =
      unit === "lines"
        ? `Show ${counted(length, "line")} (${count(first)}–${count(last)})`
        : `Show ${bytes(length)}`;
    parts.push(
      text.slice(shownUpTo, match.index),
      expander(api, ref, range, label, (piece) => piece),
    );
    shownUpTo = match.index + marker.length;
  }
  return h("pre.output", {}, parts, text.slice(shownUpTo));
}
