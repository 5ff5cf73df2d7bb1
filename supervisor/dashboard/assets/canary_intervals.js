// An arm's two intervals, as they narrowed, against the thresholds that they must clear.

import { unitOf } from "./canary_verdict.js";
import { chart } from "./charts.js";
import { h } from "./dom.js";
import { capitalize, signed } from "./format.js";
import { colour } from "./theme.js";
import { card, note } from "./widgets.js";

/**
 * @typedef {object} Measure
 * @property {string} title
 * @property {"cost_difference" | "success_difference"} field
 * @property {number} scale what the field is a share of
 * @property {number} threshold
 * @property {"below" | "above"} side where the whole interval must be
 * @property {string} unit
 */

/** @param {ArmReport} arm @param {string} unitName @param {Measure} measure */
function intervalCard(arm, unitName, { title, field, scale, threshold, side, unit }) {
  const latest = arm[field];
  const points = arm.history.flatMap((checkpoint) => {
    const estimate = checkpoint[field];
    return estimate
      ? {
          x: Number(checkpoint.units),
          low: estimate.low / scale,
          mean: estimate.mean / scale,
          high: estimate.high / scale,
        }
      : [];
  });
  if (!latest || !(scale > 0) || points.length < 2)
    return card(title, "", note(`There are too few ${unitName}s for an interval yet.`));
  const [low, mean, high] = [latest.low / scale, latest.mean / scale, latest.high / scale];
  const range = `between ${signed(low, unit)} and ${signed(high, unit)}`;
  const goal = `Must be wholly ${side} ${signed(threshold, unit, 0)}`;
  // The first intervals are so wide that they would flatten the rest.
  const room = Math.max(high - low, 0.05);
  const min = Math.max(
    -1,
    Math.min(low, threshold) - room,
    Math.min(threshold - 0.05, ...points.map((point) => point.low)),
  );
  const max = Math.min(
    Math.max(high, threshold) + room,
    Math.max(threshold + 0.05, ...points.map((point) => point.high)),
  );
  /** @param {(point: (typeof points)[0]) => number} value */
  const line = (value) => points.map((point) => ({ x: point.x, y: value(point) }));
  return card(
    title,
    h("span.legend", {}, h("span.swatch.band"), "Interval", h("span.swatch.dashed"), goal),
    h("p.figure", {}, signed(mean, unit), h("small", {}, range)),
    chart(`${title}: ${range}. ${goal}.`, 190, [points, threshold, min, max], () => {
      const edge = {
        borderColor: colour("band-edge"),
        borderWidth: 1,
        pointRadius: 0,
      };
      return {
        type: "line",
        data: {
          datasets: [
            {
              label: "Threshold",
              data: line(() => threshold),
              borderColor: colour("text"),
              borderDash: [5, 4],
              borderWidth: 1.5,
              pointRadius: 0,
              fill: side === "below" ? "start" : "end",
              backgroundColor: colour("goal"),
            },
            {
              ...edge,
              label: "Mean",
              data: line((point) => point.mean),
              borderColor: colour("accent"),
              borderWidth: 2,
            },
            {
              ...edge,
              label: "At most",
              data: line((point) => point.high),
              fill: "+1",
              backgroundColor: colour("band"),
            },
            { ...edge, label: "At least", data: line((point) => point.low) },
          ],
        },
        options: {
          interaction: { mode: "index", intersect: false },
          plugins: {
            tooltip: {
              displayColors: false,
              callbacks: {
                title: ([item]) => `After ${item.parsed.x} ${unitName}s`,
                label: ({ dataset, parsed }) => `${dataset.label}: ${signed(parsed.y, unit)}`,
              },
            },
          },
          scales: {
            x: {
              type: "linear",
              min: 0,
              max: points[points.length - 1].x,
              grid: { display: false },
              ticks: { includeBounds: false, precision: 0, maxTicksLimit: 8 },
              title: { display: true, text: `${capitalize(unitName)}s`, padding: 0 },
            },
            y: {
              min,
              max,
              grid: { drawBorder: false },
              ticks: {
                includeBounds: false,
                maxTicksLimit: 7,
                callback: (value) => signed(Number(value), unit, 0),
              },
            },
          },
        },
      };
    }),
  );
}

/** @param {CanaryReport} report @param {ArmReport} arm */
export function intervalCards({ canary }, arm) {
  const control = canary.spec.arms[0].name;
  /** @type {Measure[]} */
  const measures = [
    {
      title: `Cost against ${control}`,
      field: "cost_difference",
      scale: arm.control_cost_usd,
      threshold: 0,
      side: "below",
      unit: "%",
    },
    {
      title: `Success against ${control}`,
      field: "success_difference",
      scale: 1,
      threshold: -(canary.spec.success_margin ?? 0),
      side: "above",
      unit: " pts",
    },
  ];
  return measures.map((measure) => intervalCard(arm, unitOf(canary), measure));
}
