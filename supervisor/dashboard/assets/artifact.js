// Reads stored bytes, a bounded piece at a time.

import { h } from "./dom.js";
import { bytes as formatBytes } from "./format.js";
import { readFailure } from "./problems.js";
import { characterStart, decode, fromBase64 } from "./text.js";

/** @typedef {import("./api.js").Api} Api */
/** @typedef {{ bytes: { offset: number, length?: number } } | { lines: { first: number, last: number } }} Range */

const PIECE_BYTES = 32 * 1024;
const LINE_FEED = 10;

/**
 * At most `most` bytes from the start of a range, with the positions where they start and the range ends.
 * @param {Api} api @param {string} ref @param {Range} range @param {number} most
 */
export async function read(api, ref, range, most) {
  const data = new Uint8Array(most);
  let [size, start, end] = [0, 0, 0];
  for await (const piece of api.stream("ArtifactService/ReadArtifact", { ref, ...range })) {
    if (size === 0) [start, end] = [Number(piece.offset), Number(piece.end_offset)];
    const part = fromBase64(piece.data).subarray(0, most - size);
    data.set(part, size);
    size += part.length;
    if (size === most) break;
  }
  return { data: data.subarray(0, size), start, end };
}

/**
 * A button that puts a piece of a range in its own place, followed by a button for the rest.
 * @param {Api} api @param {string} ref @param {Range} range @param {string} label
 * @param {(text: string, offset: number) => import("./dom.js").Child} render
 * @returns {HTMLElement}
 */
export function expander(api, ref, range, label, render) {
  const problem = h("span");
  const button = h("button.gap", { onclick: expand }, label);
  const place = h("span", {}, button, problem);

  async function expand() {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      const { data, start, end } = await read(api, ref, range, PIECE_BYTES + 1);
      const size =
        data.length <= PIECE_BYTES
          ? data.length
          : data.lastIndexOf(LINE_FEED, PIECE_BYTES - 1) + 1 || characterStart(data, PIECE_BYTES);
      const rest = { offset: start + size, length: end - start - size };
      const shown = h(
        "span.expanded",
        { tabindex: -1 },
        render(decode(data.subarray(0, size)), start),
      );
      const hadFocus = document.activeElement === button;
      place.replaceWith(
        shown,
        rest.length > 0
          ? expander(
              api,
              ref,
              { bytes: rest },
              `Show more (${formatBytes(rest.length)} left)`,
              render,
            )
          : "",
      );
      if (hadFocus) shown.focus({ preventScroll: true });
    } catch (error) {
      problem.replaceChildren(readFailure(error));
    }
    button.ariaBusy = null;
  }
  return place;
}

/**
 * A whole artifact, with its first piece shown.
 * @param {Api} api @param {ArtifactRef} artifact @param {(text: string) => import("./dom.js").Child} render
 */
export function artifactText(api, { ref, size }, render = (text) => text) {
  const text = h(
    "pre.output",
    {},
    expander(api, ref, { bytes: { offset: 0 } }, `Show ${formatBytes(size)}`, render),
  );
  text.querySelector("button")?.click();
  return text;
}
