// Modal dialogs. The browser traps the focus in one, and gives it back afterwards.

import { h, patch } from "./dom.js";
import { messageOf } from "./problems.js";
import { notice } from "./widgets.js";

/** @param {string} title @param {import("./dom.js").Child} content @param {string} closeLabel @param {Node} [action] */
export function openDialog(title, content, closeLabel, action) {
  const close = h("button", { autofocus: true, onclick: () => dialog.close() }, closeLabel);
  const dialog = /** @type {HTMLDialogElement} */ (
    h(
      "dialog",
      { "aria-label": title },
      h("h2", {}, title),
      content,
      h("div.actions", {}, close, action),
    )
  );
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Asks before doing what cannot be undone, and stays open to show a refusal.
 * @param {{ question: string, consequence: string, label: string, act: () => Promise<unknown> }} action
 */
export function confirmAction({ question, consequence, label, act }) {
  const refusal = h("div", { role: "alert" });
  const onclick = () =>
    act().then(
      () => dialog.close(),
      (error) => patch(refusal, notice("bad", "That did not work.", messageOf(error))),
    );
  const dialog = openDialog(
    question,
    [h("p", {}, consequence), refusal],
    "Go back",
    h("button.danger.solid", { onclick }, label),
  );
}
