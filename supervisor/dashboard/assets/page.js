// One visit to one address: what a view draws on, and what keeps it fresh.

import { Api, ApiError } from "./api.js";
import { dropOldCharts } from "./charts.js";
import { byId, patch } from "./dom.js";
import { explain, staleNotice } from "./problems.js";
import { currentRoute } from "./route.js";
import { clean } from "./text.js";

const RETRY_MS = 2000;

export class Page {
  #controller = new AbortController();
  signal = this.#controller.signal;
  route = currentRoute();
  api = new Api(this.route.tenant, this.signal);
  #hasContent = false;
  #contentTime = new Date();
  /** @type {Map<unknown, unknown>} Each failing poll's error. */
  #errors = new Map();
  /** @type {Set<() => void>} */
  #wakers = new Set();

  constructor() {
    patch(byId("banner"));
    byId("view").ariaBusy = "true";
    document.addEventListener("visibilitychange", () => this.refresh(), { signal: this.signal });
  }

  /** Ends its polls and calls. */
  leave() {
    this.#controller.abort();
    this.refresh();
  }

  /** @param {string} title @param {import("./dom.js").Children} content */
  show(title, ...content) {
    this.#hasContent = true;
    this.#contentTime = new Date();
    this.#draw(title, content);
  }

  /** Runs every poll now. */
  refresh() {
    for (const wake of [...this.#wakers]) wake();
  }

  /**
   * Runs `load` now and then again after each pause, but never while the tab is hidden. Its errors are shown.
   * @param {number} pauseMs @param {() => Promise<unknown>} load
   */
  async poll(pauseMs, load) {
    while (!this.signal.aborted) {
      if (!document.hidden) await this.#attempt(load);
      if (!this.signal.aborted) await this.#pause(this.#errors.has(load) ? RETRY_MS : pauseMs);
    }
  }

  /** @param {() => Promise<unknown>} load */
  async #attempt(load) {
    try {
      await load();
      this.#errors.delete(load);
    } catch (error) {
      if (this.signal.aborted) return;
      if (!(error instanceof ApiError)) console.error(error);
      else if (error.code === "UNAUTHENTICATED") this.#hasContent = false;
      this.#errors.set(load, error);
      if (!this.#hasContent) this.#draw("Unavailable", explain(error));
    }
    if (this.signal.aborted) return;
    const [error] = this.#errors.values();
    patch(
      byId("banner"),
      this.#hasContent && error !== undefined && staleNotice(error, this.#contentTime),
    );
  }

  /** @param {number} ms @returns {Promise<void>} */
  #pause(ms) {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.#wakers.delete(wake);
        resolve();
      };
      const timer = document.hidden ? undefined : setTimeout(wake, ms);
      this.#wakers.add(wake);
    });
  }

  /** @param {string} title @param {import("./dom.js").Child} content */
  #draw(title, content) {
    if (this.signal.aborted) return;
    document.title = clean(`${title} · perch`);
    patch(byId("view"), content);
    byId("view").ariaBusy = "false";
    dropOldCharts();
  }
}
