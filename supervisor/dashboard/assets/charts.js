// Chart.js, in the page's colours, redrawn only when the data or the theme changes.

import { h, painted } from "./dom.js";
import { colour } from "./theme.js";

/** @typedef {import("chart.js").ChartConfiguration} Configuration */

/** @type {Map<HTMLElement, { drawn: import("chart.js").Chart, data: string, configure: () => Configuration }>} */
const charts = new Map();

/** @param {HTMLElement} box @param {string} data @param {() => Configuration} configure */
function draw(box, data, configure) {
  const { defaults } = Chart;
  defaults.animation = false;
  defaults.maintainAspectRatio = false;
  defaults.color = colour("muted");
  defaults.borderColor = colour("faint-line");
  defaults.font.family = getComputedStyle(box).fontFamily;
  defaults.plugins.legend.display = false;
  charts.get(box)?.drawn.destroy();
  const canvas = document.createElement("canvas");
  box.replaceChildren(canvas);
  charts.set(box, { drawn: new Chart(canvas, configure()), data, configure });
}

/**
 * @param {string} description for those who cannot see it
 * @param {number} height in pixels
 * @param {unknown} inputs all that `configure` depends on
 * @param {() => Configuration} configure
 */
export function chart(description, height, inputs, configure) {
  const data = JSON.stringify(inputs);
  return painted(
    h("div.chart", { role: "img", "aria-label": description, style: `height: ${height}px` }),
    (box) => {
      if (charts.get(box)?.data !== data) draw(box, data, configure);
    },
  );
}

/** Frees the charts that have left the page. */
export function dropOldCharts() {
  for (const [box, { drawn }] of charts) {
    if (box.isConnected) continue;
    drawn.destroy();
    charts.delete(box);
  }
}

document.addEventListener("themechange", () => {
  for (const [box, { data, configure }] of charts) draw(box, data, configure);
});
