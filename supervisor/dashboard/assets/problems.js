// Says what went wrong, and what to do next.

import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { linkTo } from "./route.js";
import { code, empty, notice } from "./widgets.js";

/** @param {unknown} error */
export const codeOf = (error) => (error instanceof ApiError ? error.code : "");

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
const isDown = (error) => codeOf(error) === "UNREACHABLE";

const restartAdvice = () => [
  code("perch dashboard"),
  " starts it and opens its address. Running sessions go on without it.",
];

/** In place of a view. @param {unknown} error */
export function explain(error) {
  if (codeOf(error) === "UNAUTHENTICATED") {
    return empty(
      "You are signed out",
      "Run ",
      code("perch dashboard"),
      " on the daemon's machine. A link works once, within an hour. When it has signed this browser in, this page loads too.",
    );
  }
  if (isDown(error))
    return empty("The daemon is not answering", restartAdvice(), " This page keeps trying.");
  const back = h("a", { href: linkTo("") }, "go to the overview");
  if (codeOf(error) === "NOT_FOUND") {
    return empty(
      "Not found",
      messageOf(error),
      h("br"),
      "It may have expired, or belong to another tenant. Switch the tenant above, or ",
      back,
      ".",
    );
  }
  if (codeOf(error) === "PERMISSION_DENIED")
    return empty("You may not see this", messageOf(error), h("br"), "Switch the tenant above.");
  if (codeOf(error) === "INVALID_ARGUMENT") {
    return empty(
      "This address is not valid",
      messageOf(error),
      h("br"),
      "Correct it or the tenant, or ",
      back,
      ".",
    );
  }
  return empty(
    "That did not work",
    messageOf(error),
    h("br"),
    code("perch doctor"),
    " looks for the cause.",
  );
}

/** Above a view that could not be refreshed. @param {unknown} error @param {Date} since */
export function staleNotice(error, since) {
  if (!isDown(error)) return notice("bad", "Part of this page is out of date.", messageOf(error));
  return notice(
    "bad",
    "The daemon is not answering.",
    `This is how things stood at ${since.toLocaleTimeString()}. `,
    restartAdvice(),
  );
}

/** Above what a cluster's nodes answered together. @param {...({ unanswered_nodes: string[] } | undefined)} answers */
export function unansweredNotice(...answers) {
  const nodes = [...new Set(answers.flatMap((answer) => answer?.unanswered_nodes ?? []))].sort();
  const isOne = nodes.length === 1;
  return (
    nodes.length > 0 &&
    notice(
      "warn",
      `${isOne ? "Node" : "Nodes"} ${nodes.join(", ")} did not answer.`,
      `What ${isOne ? "it has" : "they have"} may be missing here. `,
      h("a", { href: linkTo("nodes") }, "See the nodes"),
    )
  );
}

/** In place of stored bytes. @param {unknown} error */
export function readFailure(error) {
  if (codeOf(error) !== "NOT_FOUND")
    return notice("bad", "This could not be read.", messageOf(error));
  return notice(
    "warn",
    "These bytes are gone.",
    "They expired or were purged. Next time, ",
    code("perch keep REF"),
    " prevents both. ",
    h("span.muted", {}, `(${messageOf(error)})`),
  );
}
