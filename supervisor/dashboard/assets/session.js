// One session: how it stands, and a tab for each thing that it left.

import { hasRole } from "./api.js";
import { artifactText } from "./artifact.js";
import { confirmAction } from "./dialog.js";
import { embed, h } from "./dom.js";
import { eventLog } from "./events.js";
import { count, slug, words } from "./format.js";
import { projectionText } from "./projection.js";
import { linkTo, linkWith } from "./route.js";
import { detailsCard, pathCard, timeline, usageCard } from "./session_facts.js";
import { isActive, isUnreachable, standing, titleOf } from "./session_table.js";
import { violationEvidence } from "./violation.js";
import { heading, note, notice, stateBadge, tabs } from "./widgets.js";

/** @typedef {import("./page.js").Page} Page */
/** @typedef {{ name: string, title: string, build: () => import("./dom.js").Child }} Tab */

/** @param {string} text */
function diffLines(text) {
  return text.split(/(?<=\n)/).map((line) => {
    if (line.startsWith("diff ")) return h("span.line.file", {}, line);
    if (/^(@@|--- |\+\+\+ |index )/.test(line)) return h("span.line.muted", {}, line);
    return h(
      `span.line${line[0] === "+" ? ".added" : line[0] === "-" ? ".removed" : ""}`,
      {},
      line,
    );
  });
}

/** @param {Page} page @param {Session} session */
function changes({ api }, { changed_files, changed_file_count, worktree }) {
  const unlisted = changed_file_count - changed_files.length;
  return [
    h(
      "ul.files",
      {},
      changed_files.map(({ kind, path }) =>
        h("li", {}, h("span.muted", {}, words(kind)), h("span.mono", {}, path)),
      ),
    ),
    unlisted > 0 && note(`And ${count(unlisted)} more.`),
    worktree?.diff
      ? artifactText(api, worktree.diff, diffLines)
      : note(
          "These are the files that the agent reported. Only a session with --worktree has a diff.",
        ),
  ];
}

/** The first is the default. @param {Page} page @param {Session} session @returns {Tab[]} */
function tabsOf(page, session) {
  const { api } = page;
  const { projection, traffic } = session;
  const violation = traffic?.violation;
  /** @param {string} name @param {string} title @param {ArtifactRef} [artifact] */
  const stored = (name, title, artifact) =>
    artifact &&
    Number(artifact.size) > 0 && { name, title, build: () => artifactText(api, artifact) };
  const all = [
    violation && {
      name: "violation",
      title: "Violation",
      build: () => violationEvidence(api, violation),
    },
    projection?.text && {
      name: "result",
      title: "Result",
      build: () => [
        projectionText(api, session, projection.text),
        note(
          "This is the projection that its caller got.",
          projection.truncated && " A gap opens to the stored bytes, in which nothing is masked.",
        ),
      ],
    },
    { name: "events", title: "Events", build: () => eventLog(page, session.id) },
    session.changed_file_count > 0 && {
      name: "diff",
      title: `Diff (${count(session.changed_file_count)})`,
      build: () => changes(page, session),
    },
    stored("check", "Check", session.verification?.output),
    stored("prompt", "Prompt", session.prompt),
    stored("stdout", "Stdout", session.stdout),
    stored("stderr", "Stderr", session.stderr),
    stored("proxy", "Proxy log", traffic?.proxy_log),
  ];
  return all.flatMap((tab) => tab || []);
}

/** @param {Page} page @param {Session} session */
function cancelButton(page, { id }) {
  const onclick = () =>
    confirmAction({
      question: "Cancel this session?",
      consequence: "It is stopped, and what it has written so far is kept.",
      label: "Cancel session",
      act: () => page.api.call("SessionService/CancelSession", { id }).then(() => page.refresh()),
    });
  return hasRole("ORCHESTRATOR") && h("button.danger", { onclick }, "Cancel session");
}

/** @param {Session} session */
function notices(session) {
  const why = standing(session);
  return [
    why &&
      (isActive(session)
        ? notice("wait", slug(session.state) === "queued" ? "Waiting." : "", why)
        : notice("bad", why, session.exit_detail && `— ${session.exit_detail}`)),
    session.warnings.map((warning) => notice("warn", "", warning)),
  ];
}

/** All that is known of a session whose node is away or gone. @param {Session} session */
function withoutItsNode(session) {
  return [
    isUnreachable(session)
      ? notice(
          "warn",
          `${standing(session)}.`,
          "The session may be running, and is never launched again. This page goes on once the node answers.",
        )
      : notices(session),
    detailsCard(session),
  ];
}

/** @param {Page} page */
export function showSession(page) {
  let wanted = page.route.parameters.get("tab");
  /** @type {Map<string, Node>} Each is built once, since it holds what has been expanded. */
  const panels = new Map();
  /** @type {Session | undefined} */
  let session;
  page.poll(1000, async () => {
    if (session && !isActive(session)) return;
    ({ session } = await page.api.call("SessionService/GetSession", { id: page.route.id }));
    const top = [
      h(
        "p.crumbs",
        {},
        h("a", { href: linkTo("sessions") }, "Sessions"),
        " / ",
        h("span.mono", {}, session.id),
      ),
      heading(
        titleOf(session),
        "",
        stateBadge(session.state),
        isActive(session) &&
          !isUnreachable(session) &&
          !session.cancel_requested &&
          cancelButton(page, session),
      ),
    ];
    if (!session.spec) return page.show(session.id, top, withoutItsNode(session));
    const all = tabsOf(page, session);
    const current = all.find(({ name }) => name === wanted) ?? all[0];
    // Whoever is reading the events stays with them when the result arrives.
    wanted ??= current.name;
    const panel = panels.get(current.name) ?? h("div.panel", {}, current.build());
    panels.set(current.name, panel);
    page.show(
      session.title || session.id,
      top,
      notices(session),
      timeline(session),
      h(
        "div.columns",
        {},
        h(
          "section.card.list",
          {},
          tabs(
            "Parts",
            all.map(({ name, title }) => ({
              title,
              href: linkWith({ tab: name }),
              isCurrent: name === current.name,
            })),
          ),
          embed(panel),
        ),
        h("div.stack", {}, usageCard(session), pathCard(session), detailsCard(session)),
      ),
    );
  });
}
