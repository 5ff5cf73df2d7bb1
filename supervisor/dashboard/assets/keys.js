// Keyboard shortcuts, and the overlay that lists them.

import { openDialog } from "./dialog.js";
import { h } from "./dom.js";

/** @typedef {{ key: string, title: string, act: () => void }} Shortcut */

/** Focuses the next or the previous row's link. @param {1 | -1} step */
export function moveInRows(step) {
  const links = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-row]")]);
  const at = links.findIndex((link) => link === document.activeElement);
  links[Math.max(0, at + step)]?.focus();
}

/** @param {Shortcut[]} shortcuts */
export function showHelp(shortcuts) {
  const rows = shortcuts.map(({ key, title }) =>
    h("div", {}, h("dt", {}, title), h("dd", {}, h("kbd", {}, key))),
  );
  openDialog("Keyboard shortcuts", h("dl.facts.keys", {}, rows), "Close");
}

/** @param {() => Shortcut[]} shortcuts */
export function listenForKeys(shortcuts) {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]"))
      return;
    if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const shortcut = shortcuts().find(({ key }) => key === event.key);
    if (!shortcut) return;
    event.preventDefault();
    shortcut.act();
  });
}
