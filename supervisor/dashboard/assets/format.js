// Numbers, times and enum values, in words.

export const NONE = "–";

const ENUM_PREFIX =
  /^(SESSION_STATE|NODE_STATE|DRAIN_MODE|EXIT_REASON|QUEUE_REASON|QUEUE_MODE|PATH_REASON|PATH|CANARY_VERDICT|GATE_KIND|GATE_STATE|HALT_REASON|PIN_STATE|PROXY_EFFECT|USAGE_BASIS|COST_BASIS|FILE_CHANGE_KIND|OUTPUT_STREAM|STYLE_LEVEL|STYLE_REASON)_/;

/** "EXIT_REASON_RATE_LIMITED" is "rate_limited", and UNSPECIFIED is empty. @param {Enum} value */
export function slug(value) {
  if (typeof value === "number") return `unknown_(${value})`;
  return value.replace(ENUM_PREFIX, "").replace("UNSPECIFIED", "").toLowerCase();
}

/** "EXIT_REASON_RATE_LIMITED" is "Rate limited". @param {Enum} value */
export const words = (value) =>
  capitalize(
    slug(value)
      .replace(/^violation_/, "violation: ")
      .replace(/^non_/, "non-")
      .replaceAll("_", " "),
  );

/** @param {string} text */
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {Uint64 | number} value */
export const count = (value) => Number(value).toLocaleString("en-US");

/** @param {Uint64 | number} value @param {string} noun */
export const counted = (value, noun) => `${count(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {number} value */
export function usd(value) {
  if (value > 0 && value < 0.00005) return "<$0.0001";
  const digits = value !== 0 && Math.abs(value) < 0.1 ? 4 : 2;
  return value.toLocaleString("en-US", {
    style: "currency",
    currency: "USD",
    minimumFractionDigits: digits,
  });
}

/** @param {number} share */
export const percent = (share) => (Number.isFinite(share) ? `${Math.round(100 * share)}%` : NONE);

/** A share with its sign. @param {number} share */
export function signed(share, unit = "%", digits = 1) {
  if (!Number.isFinite(share)) return NONE;
  const size = Math.abs(100 * share).toFixed(digits);
  return `${Number(size) === 0 ? "" : share < 0 ? "−" : "+"}${size}${unit}`;
}

/** How far `value` is from `base`, as a share of it. NaN unless both are known. @param {number} value @param {number} base */
export const change = (value, base) => (value > 0 && base > 0 ? value / base - 1 : NaN);

/** @param {Uint64 | number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const size = Number(value);
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), units.length - 1);
  return `${(size / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]}`;
}

/** @param {number} ms */
export function elapsed(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 1) return `${Math.max(0, Math.round(ms))} ms`;
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

/** @param {Duration | undefined} value */
export const duration = (value) => (value ? elapsed(1000 * parseFloat(value)) : NONE);

/** Up to now, if there is no end. @param {Timestamp} start @param {Timestamp} [end] */
export const between = (start, end) =>
  elapsed((end ? Date.parse(end) : Date.now()) - Date.parse(start));

/** @param {Timestamp} time */
export const dateTime = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {Timestamp} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60
    ? `${Math.floor(minutes / 60)} h ago`
    : `${Math.floor(minutes / 1440)} days ago`;
}

/** The four buckets of tokens and of cost, by the start of their fields' names. */
export const BUCKETS = /** @type {const} */ ([
  ["input", "Input"],
  ["cache_read", "Cache read"],
  ["cache_write", "Cache write"],
  ["output", "Output"],
]);

/** The CSS class that has its colour. @param {string} bucket */
export const classOfBucket = (bucket) => `${bucket.replace("_", "-")}-bucket`;
