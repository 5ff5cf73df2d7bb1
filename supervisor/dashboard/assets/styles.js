// Each chat's output style, and a selector that changes it.

import { hasRole } from "./api.js";
import { h } from "./dom.js";
import { count, slug, sum, words } from "./format.js";
import { messageOf, unansweredNotice } from "./problems.js";
import { linkTo } from "./route.js";
import { searchLink } from "./sessions.js";
import { card, code, empty, heading, note, notice, select, table } from "./widgets.js";

const NO_LEVEL = "STYLE_LEVEL_UNSPECIFIED";

/** As the command line spells it. @param {Enum} level */
const nameOfLevel = (level) => slug(level).replace("_", "-");

/** @param {Enum} level */
const labelOf = (level) => (level === NO_LEVEL ? "The default" : nameOfLevel(level));

/** @param {{ level: Enum, reason: Enum }} style */
export const describeStyle = ({ level, reason }) =>
  `${nameOfLevel(level)} (${words(reason).toLowerCase()})`;

/** @param {import("./page.js").Page} page */
export function showStyles(page) {
  const { api } = page;
  const page_token = page.route.parameters.get("page") ?? "";
  /** @type {import("./dom.js").Child} */
  let failure;
  // A new number gives new selectors, so that one whose change failed shows the stored level again.
  let failures = 0;

  /** @param {string} chat @param {string} level */
  async function choose(chat, level) {
    const change = level === NO_LEVEL ? "STYLE_CHANGE_CLEAR" : "STYLE_CHANGE_SET";
    try {
      await api.call("StyleService/ChangeChatStyle", { chat, change, level });
      failure = undefined;
    } catch (error) {
      failure = notice("bad", `Changing ${chat} failed.`, messageOf(error));
      failures += 1;
    }
    draw();
    page.refresh();
  }

  /** @type {[StyleCatalogue, ChatStyleList] | undefined} */
  let known;

  function draw() {
    if (!known) return;
    const [{ levels, error }, { styles, next_page_token }] = known;
    const options = [NO_LEVEL, ...levels].map((level) => [String(level), labelOf(level)]);
    const chats = table(styles, ({ chat }) => `${failures} ${chat}`, [
      ["Chat", ({ chat }) => h("a.title", { href: searchLink(`chat:${chat}`) }, chat), ".grow"],
      [
        "Its own level",
        ({ chat, stored_level }) =>
          hasRole("ORCHESTRATOR")
            ? select("level", `Level of ${chat}`, String(stored_level), options, (level) =>
                choose(chat, level),
              )
            : labelOf(stored_level),
      ],
      ["Next turn", describeStyle],
      [
        "Turns",
        ({ observations }) => count(sum(observations.map(({ turns }) => Number(turns)))),
        ".number.optional",
      ],
    ]);
    page.show(
      "Styles",
      heading("Styles", "How briefly each chat's agent is told to write"),
      error && notice("bad", "The configured checkout could not be loaded.", error),
      failure,
      unansweredNotice(known[1]),
      styles.length === 0
        ? empty("No chat is open", "Start one with ", code('perch run --chat NAME "Hello"'), ".")
        : card(
            "Chats",
            next_page_token &&
              h("a", { href: linkTo("styles", { page: next_page_token }) }, "More"),
            chats,
            note("A request's or a project's level comes first. Only a canary measures a saving."),
          ),
    );
  }

  page.poll(5000, async () => {
    known = await Promise.all([
      api.call("StyleService/GetStyleCatalogue"),
      api.call("StyleService/ListChatStyles", { page_token }),
    ]);
    draw();
  });
}
