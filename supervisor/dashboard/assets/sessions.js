// The list of sessions: live, filtered and paged.

import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { capitalize, counted, words } from "./format.js";
import { unansweredNotice } from "./problems.js";
import { go, linkTo, linkWith } from "./route.js";
import { sessionTable } from "./session_table.js";
import { code, empty, heading, select, tabs } from "./widgets.js";

const PAGE_SIZE = 50;
// The daemon ends a page early rather than search for long.
const MOST_CALLS_A_PAGE = 20;
const AGENTS = ["claude", "codex", "opencode", "command"];
const STATES = ["active", "running", "queued", "succeeded", "unsuccessful", "cancelled"];
/** @type {Map<string, string[]>} The names that stand for several states. */
const STATE_GROUPS = new Map([
  ["active", ["queued", "starting", "running"]],
  ["running", ["starting", "running"]],
  ["unsuccessful", ["failed", "blocked", "lost"]],
]);
/** The search box's prefixes, and the filter's fields for them. */
const SEARCH_FIELDS = new Map([
  ["chat", "chat"],
  ["parent", "parent_id"],
  ["association", "association_id"],
]);

const SEARCH_ADVICE =
  "Use label=value, chat:NAME, parent:ID or association:ID, or a session's id or key alone.";

/** @type {Map<string, string>} The page before each one that this tab has reached. The API only goes forwards. */
const earlierPages = new Map();

/** The search box's terms. One with spaces is in double quotes. @param {string} search */
function parseSearch(search) {
  /** @type {Record<string, string>} */
  const fields = {};
  const labels = new Map();
  for (const term of search.match(/(?:"(?:\\.|[^"\\])*"|[^\s"])+/g) ?? []) {
    const text = term.replace(/"((?:\\.|[^"\\])*)"/g, (_, quoted) =>
      quoted.replace(/\\(.)/g, "$1"),
    );
    const [prefix, ...value] = text.split(":");
    const field = value.length > 0 && SEARCH_FIELDS.get(prefix);
    const equals = text.indexOf("=");
    if (field) fields[field] = value.join(":");
    else if (equals > 0) labels.set(text.slice(0, equals), text.slice(equals + 1));
    else throw new ApiError("INVALID_ARGUMENT", `“${text}” is no filter. ${SEARCH_ADVICE}`);
  }
  return { ...fields, labels: Object.fromEntries(labels) };
}

/** The list of the sessions that match one term of the search box. @param {string} term */
export const searchLink = (term) =>
  linkTo("sessions", { q: /[\s"]/.test(term) ? `"${term.replace(/["\\]/g, "\\$&")}"` : term });

/** @param {import("./page.js").Page} page @returns {Promise<SessionList>} */
async function load({ api, route: { parameters } }) {
  const { state, agent, reason, q = "", page = "" } = Object.fromEntries(parameters);
  if (/^[^\s=:"]+$/.test(q)) {
    const { session } = await api
      .call("SessionService/GetSession", { id: q })
      .catch(() => api.call("SessionService/GetSession", { key: q }))
      .catch((error) => {
        if (error.code !== "NOT_FOUND") throw error;
        throw new ApiError(
          error.code,
          `No id or key is “${q}”. Titles are not searched. ${SEARCH_ADVICE}`,
        );
      });
    return { sessions: [session], next_page_token: "", unanswered_nodes: [] };
  }
  const filter = {
    ...parseSearch(q),
    agent,
    states: state
      ? (STATE_GROUPS.get(state) ?? [state]).map((name) => `SESSION_STATE_${name.toUpperCase()}`)
      : [],
    exit_reasons: reason ? [`EXIT_REASON_${reason.toUpperCase()}`] : [],
  };
  const sessions = [];
  const unanswered_nodes = [];
  let token = page;
  for (
    let calls = 0;
    calls === 0 || (token && sessions.length < PAGE_SIZE && calls < MOST_CALLS_A_PAGE);
    calls++
  ) {
    /** @type {SessionList} */
    const part = await api.call("SessionService/ListSessions", {
      filter,
      page_size: PAGE_SIZE - sessions.length,
      page_token: token,
    });
    sessions.push(...part.sessions);
    unanswered_nodes.push(...part.unanswered_nodes);
    token = part.next_page_token;
  }
  if (token) earlierPages.set(token, page);
  return { sessions, next_page_token: token, unanswered_nodes };
}

/** @param {URLSearchParams} parameters */
function filters(parameters) {
  const { state = "", agent = "", reason = "", q = "" } = Object.fromEntries(parameters);
  /** @param {Record<string, string>} changes */
  const link = (changes) => linkWith({ ...changes, page: "" });
  /** @param {Event} event */
  const search = (event) => {
    event.preventDefault();
    go(
      link({
        q: String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("q")).trim(),
      }),
    );
  };
  const states = ["", ...STATES, ...(state && !STATES.includes(state) ? [state] : [])];
  return h(
    "div.filters",
    {},
    tabs(
      "State",
      states.map((name) => ({
        title: capitalize(name || "all"),
        href: link({ state: name }),
        isCurrent: name === state,
      })),
    ),
    h(
      "form",
      { role: "search", onsubmit: search },
      reason &&
        h(
          "a.button",
          { href: link({ reason: "" }), title: "Remove this filter" },
          `Reason: ${words(reason)} ✕`,
        ),
      select(
        "agent",
        "Agent",
        agent,
        [["", "Any agent"], ...AGENTS.map((name) => [name, name])],
        (name) => go(link({ agent: name })),
      ),
      h("input", {
        id: "search",
        name: "q",
        type: "search",
        value: q,
        "aria-label": "Filter",
        placeholder: "label=value, chat:NAME, or an id",
        autocomplete: "off",
      }),
    ),
  );
}

/** @param {URLSearchParams} parameters @param {SessionList} list */
function results(parameters, { sessions, next_page_token }) {
  const token = parameters.get("page");
  const earlier = token ? earlierPages.get(token) : undefined;
  /** @param {string} title @param {string | undefined | false} target */
  const turn = (title, target) =>
    h(
      "a.button",
      {
        id: title.toLowerCase(),
        ...(typeof target === "string"
          ? { href: linkWith({ page: target }), onclick: () => scrollTo(0, 0) }
          : { "aria-disabled": "true" }),
      },
      title,
    );
  const pager = h(
    "footer",
    {},
    h("span.muted", {}, counted(sessions.length, "session"), " on this page"),
    h(
      "div.actions",
      {},
      turn("Newest", Boolean(token) && ""),
      turn("Newer", earlier),
      turn("Older", next_page_token || false),
    ),
  );
  if (sessions.length > 0) return [sessionTable(sessions), (token || next_page_token) && pager];
  if (next_page_token) return [empty("No match so far", "“Older” searches further back."), pager];
  if (["state", "agent", "reason", "q", "page"].some((name) => parameters.has(name)))
    return noMatch("");
  return empty(
    "No sessions yet",
    "Start one with ",
    code('perch run "Fix the failing test"'),
    ", and it appears here.",
  );
}

/** @param {string} cause */
const noMatch = (cause) =>
  empty(
    "No session matches",
    cause && [cause, h("br")],
    h("a", { href: linkTo("sessions") }, "Clear the filters"),
  );

/** @param {import("./page.js").Page} page */
export function showSessions(page) {
  const { parameters } = page.route;
  page.poll(2000, async () => {
    /** @type {import("./dom.js").Child} */
    let missing;
    const content = await load(page).then(
      (list) => {
        missing = unansweredNotice(list);
        return results(parameters, list);
      },
      (error) => {
        if (!["INVALID_ARGUMENT", "NOT_FOUND"].includes(error.code)) throw error;
        return noMatch(
          error.message.includes("type.googleapis.com")
            ? "The address names an unknown state or reason."
            : error.message,
        );
      },
    );
    page.show(
      "Sessions",
      heading("Sessions", "Newest first, and updated as they run"),
      missing,
      h("section.card.list", {}, filters(parameters), content),
    );
  });
}
