// Builds elements, and updates the page in place so that focus, selection and scrolling survive.

import { clean } from "./text.js";

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {string | number | boolean | undefined | ((event: Event) => unknown)} Attribute */

const HANDLERS = /** @type {const} */ (["onclick", "onchange", "onsubmit"]);
/** @type {WeakMap<Element, (live: HTMLElement) => void>} */
const painters = new WeakMap();

/** @param {Child} child @returns {Node[]} */
function toNodes(child) {
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (child instanceof Node) return [child];
  return child || child === 0 ? [new Text(clean(String(child)))] : [];
}

/**
 * An element, such as h("a.button", { href }, "Open"). Strings become cleaned text. "data-key" names an
 * element among its siblings, for `patch`.
 * @param {string} selector a tag and its classes
 * @param {Record<string, Attribute>} attributes
 * @param {Children} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== undefined && value !== false)
      setAttribute(element, name, value === true ? "" : clean(String(value)));
  }
  element.append(...toNodes(children));
  return element;
}

/** @param {HTMLElement} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The content security policy allows styles only through the object model.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Leaves an element's content to `paint`, which every `patch` calls with the copy that is on the page.
 * @param {HTMLElement} element @param {(live: HTMLElement) => void} paint
 */
export function painted(element, paint) {
  element.dataset.painted = "";
  painters.set(element, paint);
  return element;
}

/** A place for a node that keeps its own state. @param {Node} node */
export const embed = (node) =>
  painted(h("div.embed"), (live) => {
    if (live.firstChild !== node) live.replaceChildren(node);
  });

/** @param {Node} node */
function identity(node) {
  if (!(node instanceof HTMLElement)) return node.nodeName;
  return [
    node.nodeName,
    node.id,
    node.dataset.key,
    node.dataset.painted === undefined,
    node.classList[0],
  ].join();
}

/** @param {Node} live @param {Node} wanted */
function update(live, wanted) {
  if (!(live instanceof HTMLElement && wanted instanceof HTMLElement)) {
    if (live.nodeValue !== wanted.nodeValue) live.nodeValue = wanted.nodeValue;
    return;
  }
  // What a person is typing or choosing stays until the value that was asked for changes.
  const value = wanted.getAttribute("value");
  const hasNewValue = live.getAttribute("value") !== value;
  for (const name of live.getAttributeNames())
    if (!wanted.hasAttribute(name)) live.removeAttribute(name);
  for (const attribute of wanted.attributes) {
    if (live.getAttribute(attribute.name) !== attribute.value)
      setAttribute(live, attribute.name, attribute.value);
  }
  for (const name of HANDLERS) Object.assign(live, { [name]: wanted[name] });
  const paint = painters.get(wanted);
  if (paint) painters.set(live, paint);
  else updateChildren(live, [...wanted.childNodes]);
  if (hasNewValue && (live instanceof HTMLInputElement || live instanceof HTMLSelectElement))
    live.value = value ?? "";
}

/** @param {Node} parent @param {Node[]} wanted */
function updateChildren(parent, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const alike = spare.get(identity(node)) ?? [];
    alike.push(node);
    spare.set(identity(node), alike);
  }
  const kept = wanted.map((node) => spare.get(identity(node))?.shift());
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  wanted.forEach((node, index) => {
    const live = kept[index];
    if (live) update(live, node);
    if (live && live === next) next = live.nextSibling;
    else parent.insertBefore(live ?? node, next);
  });
}

/** Makes `parent` hold `children`, changing as little as it can. @param {HTMLElement} parent @param {Children} children */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  updateChildren(parent, toNodes(children));
  for (const live of parent.querySelectorAll("[data-painted]")) {
    if (live instanceof HTMLElement) painters.get(live)?.(live);
  }
  // Moving a node takes its focus away.
  if (focused instanceof HTMLElement && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}

/** An element of index.html. @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
