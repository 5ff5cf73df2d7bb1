// Signs in, draws the bar, and shows the view that the address names.

import { isSignedIn, signIn } from "./api.js";
import { showCanary } from "./canary.js";
import { byId, h, patch } from "./dom.js";
import { listenForKeys, moveInRows, showHelp } from "./keys.js";
import { showNodes } from "./nodes.js";
import { showOverview } from "./overview.js";
import { Page } from "./page.js";
import { codeOf } from "./problems.js";
import { currentRoute, go, linkTo, takeCode, TENANT_KEY } from "./route.js";
import { showSession } from "./session.js";
import { showSessions } from "./sessions.js";
import { showStyles } from "./styles.js";
import { toggleTheme } from "./theme.js";
import { empty, tabs } from "./widgets.js";

/** @type {{ path: string, title: string, key: string, show: (page: Page) => void }[]} */
const VIEWS = [
  { path: "", title: "Overview", key: "o", show: showOverview },
  {
    path: "sessions",
    title: "Sessions",
    key: "s",
    show: (page) => (page.route.id ? showSession : showSessions)(page),
  },
  { path: "canary", title: "Canary", key: "c", show: showCanary },
  { path: "styles", title: "Styles", key: "y", show: showStyles },
  { path: "nodes", title: "Nodes", key: "m", show: showNodes },
];

/** @type {boolean | undefined} Undefined until the daemon has said. */
let isCluster;

const offeredViews = () => VIEWS.filter(({ path }) => path !== "nodes" || isCluster);

/** @param {Page} page */
async function lookForCluster({ api }) {
  if (isCluster !== undefined || !isSignedIn()) return;
  // The view reports a failure, and the next visit asks again.
  const list = await api.call("ClusterService/ListNodes").catch(() => undefined);
  isCluster ??= list && list.nodes.length > 0;
  if (isCluster) drawBar();
}

/** @returns {import("./keys.js").Shortcut[]} */
const shortcuts = () => [
  ...offeredViews().map(({ path, title, key }) => ({ key, title, act: () => go(linkTo(path)) })),
  { key: "j", title: "Next row", act: () => moveInRows(1) },
  { key: "k", title: "Previous row", act: () => moveInRows(-1) },
  { key: "n", title: "Older sessions", act: () => document.getElementById("older")?.click() },
  { key: "p", title: "Newer sessions", act: () => document.getElementById("newer")?.click() },
  { key: "/", title: "Filter sessions", act: () => document.getElementById("search")?.focus() },
  {
    key: "t",
    title: "Switch the tenant",
    act: () => /** @type {HTMLInputElement} */ (byId("tenant")).select(),
  },
  { key: "d", title: "Light or dark", act: toggleTheme },
  { key: "?", title: "This list", act: () => showHelp(shortcuts()) },
];

/** @param {Event} event */
function switchTenant(event) {
  event.preventDefault();
  go(
    linkTo(currentRoute().view, {
      tenant: /** @type {HTMLInputElement} */ (byId("tenant")).value.trim(),
    }),
  );
  byId("view").focus({ preventScroll: true });
}

function drawBar() {
  const { view, tenant } = currentRoute();
  patch(
    byId("bar"),
    h("a.brand", { href: linkTo("") }, h("img", { src: "icon.svg", alt: "" }), "perch"),
    tabs(
      "Views",
      offeredViews().map(({ path, title }) => ({
        title,
        href: linkTo(path),
        isCurrent: path === view,
      })),
    ),
    h(
      "form.tenant",
      { onsubmit: switchTenant },
      h("label", { for: "tenant" }, "Tenant"),
      h("input", {
        id: "tenant",
        value: tenant,
        autocomplete: "off",
        spellcheck: "false",
        title: "Type a tenant's name and press Enter",
      }),
    ),
    h(
      "button.icon",
      { onclick: toggleTheme, title: "Light or dark", "aria-label": "Light or dark" },
      "◐",
    ),
    h(
      "button.icon",
      {
        onclick: () => showHelp(shortcuts()),
        title: "Keyboard shortcuts",
        "aria-label": "Keyboard shortcuts",
      },
      "?",
    ),
  );
}

/** @type {Page | undefined} */
let page;

async function navigate() {
  const code = takeCode();
  const previous = page?.route;
  page?.leave();
  const current = (page = new Page());
  document.querySelector("dialog")?.close();
  drawBar();
  if (previous?.path !== current.route.path || previous.tenant !== current.route.tenant) {
    patch(byId("view"), h("p.loading", {}, "Loading…"));
    scrollTo(0, 0);
  }
  // After a spent code the browser may still be signed in, and the view finds out. It also reports a daemon that is down.
  if (code)
    await signIn(code).then(
      () => localStorage.setItem(TENANT_KEY, current.route.tenant),
      (error) => codeOf(error) || console.error(error),
    );
  lookForCluster(current);
  const view = VIEWS.find(({ path }) => path === current.route.view);
  if (view) view.show(current);
  else
    current.show(
      "Not found",
      empty("There is no such page", h("a", { href: linkTo("") }, "Go to the overview")),
    );
}

addEventListener("hashchange", navigate);
listenForKeys(shortcuts);
navigate();
