// Numbers as people read them.

/** @type {Record<"ns" | "bytes", [number, string][]>} */
const UNITS = {
  ns: [[3600e9, "h"], [60e9, "min"], [1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]],
  bytes: [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]],
};

/**
 * @param {number} value
 * @param {"ns" | "bytes"} unit
 */
export function quantity(value, unit) {
  const [size, name] = UNITS[unit].filter(([each]) => value >= each || each === 1)[0];
  return `${Number((value / size).toPrecision(3))} ${name}`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} weight
 * @param {import("./data.js").Metric} metric
 */
export function measure(weight, metric) {
  return quantity(weight * (metric.period_ns || 1), metric.unit);
}

/**
 * The same, after the number of samples if it is one.
 * @param {number} weight
 * @param {import("./data.js").Metric} metric
 */
export function amount(weight, metric) {
  const samples = metric.period_ns ? `${counted(Math.round(weight), "sample")}, ` : "";
  return samples + measure(weight, metric);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${(whole ? 100 * part / whole : 0).toFixed(2)}%`;
}
