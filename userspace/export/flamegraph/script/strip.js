// Activity over time, in which a range is chosen.
import { choose } from "./choices.js";
import { stateColour } from "./colours.js";
import { about, STATES } from "./data.js";
import { add, element } from "./dom.js";
import { amount } from "./figures.js";
import { chosenTime } from "./selection.js";
import { hideTip, showTip } from "./tip.js";

const BY_CLOCK_NS = 5e9;

const strip = element("strip");
/** @type {import("./selection.js").Selection} */
let plotted;
/** Where the range is held while its other end moves; -1 if nowhere. */
let anchor = -1;
let isDragging = false;

/** @param {number} interval */
function weightsIn(interval) {
  const states = STATES.length;
  return [...plotted.activity.subarray(interval * states, (interval + 1) * states)];
}

/** @param {number} interval */
function weightIn(interval) {
  return weightsIn(interval).reduce((sum, weight) => sum + weight);
}

/**
 * @param {number} first
 * @param {number} last
 */
function timeText(first, last) {
  return `${momentText(first)} to ${momentText(last + 1)}`;
}

/**
 * The start of an interval: by the clock in a long trace, and else from the trace's start.
 * @param {number} interval
 */
function momentText(interval) {
  const digits = Math.max(0, Math.ceil(9 - Math.log10(about.interval_ns) - 1e-9));
  const seconds = interval * about.interval_ns / 1e9;

  if (about.interval_ns >= BY_CLOCK_NS)
    return new Date(about.start_ms + 1000 * seconds).toLocaleString();
  return `${seconds.toFixed(digits)} s`;
}

/** @param {{first: number, last: number} | null} time */
function markTime(time) {
  const { first, last } = time || { first: 0, last: Infinity };

  [...strip.children].forEach((bar, interval) =>
    bar.classList.toggle("outside", interval < first || interval > last));
  const hint = plotted.stacks.metric.unit === "bytes" ? "When these bytes came. " : "";
  const text = time ? timeText(first, last) : `${hint}Drag across the strip to choose a time`;
  element("time").textContent = text;
  element("all-time").hidden = !time;
  strip.setAttribute("aria-valuenow", String(time ? time.first : 0));
  strip.setAttribute("aria-valuetext", time ? text : "the whole time");
}

/** @param {import("./selection.js").Selection} selection */
export function drawStrip(selection) {
  plotted = selection;
  element("activity").hidden = !selection.stacks.metric.has_times;
  if (!selection.stacks.metric.has_times)
    return;
  const weights = Array.from({ length: about.intervals }, (_, interval) => weightIn(interval));
  const highest = Math.max(...weights);

  strip.replaceChildren();
  strip.setAttribute("aria-valuemax", String(about.intervals - 1));
  weights.forEach((weight, interval) => {
    const bar = add(add(strip, "div"), "div");
    bar.style.cssText = `height:${highest && 100 * weight / highest}%;` +
                        `background:${stateColour(weightsIn(interval), "top")}`;
  });
  element("start").textContent = momentText(0);
  element("end").textContent = momentText(about.intervals);
  markTime(chosenTime());
}

/** @param {number} interval */
function withinStrip(interval) {
  return Math.max(0, Math.min(about.intervals - 1, interval));
}

/** @param {PointerEvent} event */
function intervalAt(event) {
  const { left, width } = strip.getBoundingClientRect();
  return withinStrip(Math.floor((event.clientX - left) / width * about.intervals));
}

/** @param {number} end */
function fromAnchor(end) {
  return { first: Math.min(anchor, end), last: Math.max(anchor, end) };
}

/** @param {{first: number, last: number}} time */
function chooseTime({ first, last }) {
  choose({ time: `${first}-${last}` });
}

strip.addEventListener("pointerdown", event => {
  isDragging = true;
  anchor = intervalAt(event);
  strip.setPointerCapture(event.pointerId);
});
strip.addEventListener("pointermove", event => {
  const at = intervalAt(event);

  if (isDragging)
    markTime(fromAnchor(at));
  showTip([timeText(at, at), amount(weightIn(at), plotted.stacks.metric)],
          event.clientX, event.clientY);
});
strip.addEventListener("pointerup", event => {
  if (isDragging)
    chooseTime(fromAnchor(intervalAt(event)));
  isDragging = false;
});
strip.onpointerleave = hideTip;
strip.addEventListener("keydown", event => {
  const step = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
  const time = chosenTime();

  if (!step || event.altKey)
    return;
  event.preventDefault();
  if (!time) {
    anchor = step > 0 ? 0 : about.intervals - 1;
    chooseTime(fromAnchor(anchor));
  } else if (event.shiftKey) {
    anchor = anchor === time.last ? time.last : time.first;
    chooseTime(fromAnchor(withinStrip(time.first + time.last - anchor + step)));
  } else if (time.first + step >= 0 && time.last + step < about.intervals) {
    anchor += step;
    chooseTime({ first: time.first + step, last: time.last + step });
  }
});
element("all-time").onclick = () => {
  choose({ time: "" });
  strip.focus();
};
