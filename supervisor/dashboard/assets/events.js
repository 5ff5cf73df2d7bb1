// A session's events as they happen. However much it prints, the page holds only the newest.

import { Api } from "./api.js";
import { h, patch } from "./dom.js";
import { BUCKETS, count, counted, slug, words } from "./format.js";
import { codeOf, readFailure } from "./problems.js";
import { fromBase64 } from "./text.js";
import { code, note } from "./widgets.js";

const MOST_ENTRIES = 300;
const MOST_CHARACTERS = 4000;
const WATCH_MS = 8000;
const DRAW_DELAY_MS = 100;

/** @typedef {{ kind: string, label: string, text: string, number?: number }} Entry */

/** Undefined for a kind that this page does not know. @param {SessionEvent} event @returns {Entry | undefined} */
function describe({ message, tool_call, tool_result, file_change, usage, error }) {
  if (message) return { kind: "message", label: "Agent", text: message.text };
  if (tool_call)
    return {
      kind: "call",
      label: tool_call.tool,
      text: tool_call.command ? `$ ${tool_call.command}` : tool_call.input_json,
    };
  if (tool_result) {
    const { failed, exit_code, output } = tool_result;
    return {
      kind: failed ? "fault" : "result",
      label: failed ? `✕ ${exit_code ? `Exit ${exit_code}` : "Failed"}` : "Result",
      text: output || "(no output)",
    };
  }
  if (file_change)
    return { kind: "call", label: words(file_change.kind) || "Changed", text: file_change.path };
  if (error) return { kind: "fault", label: "✕ Error", text: error.message };
  const tokens = usage?.usage;
  if (!tokens) return undefined;
  const figures = BUCKETS.map(
    ([bucket, title]) => `${count(tokens[`${bucket}_tokens`])} ${title.toLowerCase()}`,
  ).join(", ");
  return {
    kind: "usage",
    label: "Tokens",
    text: `${figures} (${slug(tokens.basis) || "unknown"}${usage.cumulative ? ", so far" : ""})`,
  };
}

/** The newest entries. */
class Log {
  /** @type {Entry[]} */
  entries = [];
  total = 0;
  isCut = false;
  /** @type {Map<Enum, TextDecoder>} One a stream, since a piece may end inside a character. */
  #decoders = new Map();

  /** @param {SessionEvent} event */
  add(event) {
    if (event.output) return this.#addOutput(event.output);
    const entry = describe(event);
    if (!entry) return;
    if (entry.text.length > MOST_CHARACTERS) {
      entry.text = `${entry.text.slice(0, MOST_CHARACTERS)}…`;
      this.isCut = true;
    }
    this.#push(entry);
  }

  /** @param {NonNullable<SessionEvent["output"]>} output */
  #addOutput({ stream, data }) {
    const decoder = this.#decoders.get(stream) ?? new TextDecoder();
    this.#decoders.set(stream, decoder);
    if (this.entries.at(-1)?.label !== slug(stream))
      this.#push({ kind: "result", label: slug(stream), text: "" });
    const last = this.entries[this.entries.length - 1];
    last.text += decoder.decode(fromBase64(data), { stream: true });
    if (last.text.length <= 4 * MOST_CHARACTERS) return;
    last.text = `…${last.text.slice(-4 * MOST_CHARACTERS)}`;
    this.isCut = true;
  }

  /** @param {Entry} entry */
  #push(entry) {
    this.entries.push({ ...entry, number: ++this.total });
    if (this.entries.length > MOST_ENTRIES) this.entries.shift();
  }
}

/** @param {import("./page.js").Page} page @param {string} id */
export function eventLog(page, id) {
  const log = new Log();
  const list = h("ol.events", { tabindex: 0, "aria-label": "Events" });
  const remark = h("div", {}, note("Waiting for its first event…"));
  let [cursor, hasEnded, drawTimer] = ["", false, 0];

  function draw() {
    clearTimeout(drawTimer);
    drawTimer = 0;
    const isFollowing = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
    patch(
      list,
      log.entries.map(({ kind, label, text, number }) =>
        h(
          `li.${kind}`,
          { "data-key": number },
          h("span", { title: label }, label),
          h("pre", {}, text),
        ),
      ),
    );
    if (isFollowing) list.scrollTop = list.scrollHeight;
    const dropped = log.total - log.entries.length;
    patch(
      remark,
      note(
        hasEnded
          ? log.total === 0 && "It printed nothing."
          : "Following. New events appear here as they are stored. ",
        dropped > 0 && `${counted(dropped, "earlier event")} left out. `,
        log.isCut && "Long text is cut. ",
        (dropped > 0 || log.isCut) && [code(`perch logs ${id}`), " has everything."],
      ),
    );
  }

  page.poll(1000, async () => {
    if (hasEnded) return;
    // A browser has few connections for a host, so a watch gives its own back now and then, and
    // when its tab is hidden.
    const watch = new AbortController();
    setTimeout(() => watch.abort(), WATCH_MS);
    for (const [target, type] of /** @type {const} */ ([
      [document, "visibilitychange"],
      [page.signal, "abort"],
    ])) {
      target.addEventListener(type, () => watch.abort(), { signal: watch.signal });
    }
    try {
      for await (const update of new Api(page.route.tenant, watch.signal).stream(
        "SessionService/WatchSession",
        { id, cursor },
      )) {
        cursor = update.cursor || cursor;
        if (update.event) log.add(update.event);
        drawTimer ||= setTimeout(draw, DRAW_DELAY_MS);
      }
      hasEnded = true;
      draw();
    } catch (error) {
      // The session's own poll reports a daemon that is down, and the watch then goes on from its cursor.
      if (["UNREACHABLE", "UNAVAILABLE", "CANCELLED", "UNAUTHENTICATED"].includes(codeOf(error)))
        return;
      hasEnded = true;
      draw();
      patch(remark, readFailure(error));
    } finally {
      watch.abort();
    }
  });
  return h("div", {}, list, remark);
}
