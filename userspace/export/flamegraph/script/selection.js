// Applies the choices of time, thread and state to a metric's stacks.
import { choices } from "./choices.js";
import { about, BASELINE, CELL, CELL_SIZE, STATES } from "./data.js";

/**
 * @typedef {object} Selection
 * @property {import("./data.js").Stacks} stacks
 * @property {Float64Array} weights  By stack.
 * @property {Float64Array} others  The same on the other side of a comparison.
 * @property {number} total
 * @property {boolean} isAll
 * @property {Float64Array} activity  By interval and then state, whatever time is chosen.
 * @property {Float64Array} threads  The weight of each, whatever thread is chosen.
 */

/** The first and the last interval that are chosen. */
export function chosenTime() {
  const [first, last] = choices.time.split("-").map(Number);
  const isValid = Number.isInteger(first + last) && first <= last && last < about.intervals;

  return isValid ? { first, last } : null;
}

/**
 * @param {import("./data.js").Thread} thread
 * @param {number} index
 */
function isChosen(thread, index) {
  return (!choices.group || thread.group === choices.group) &&
    (!choices.process || thread.process === choices.process) &&
    (!choices.thread || String(index) === choices.thread);
}

/**
 * @param {import("./data.js").Stacks} stacks
 * @param {number} stack
 */
function hasChosenState(stacks, stack) {
  const state = stacks.states[stack];

  if (!choices.state || choices.state === "blocked")
    return !choices.state || state > 0;
  return choices.state === (state ? about.waits[stacks.waits[stack] - 1] : "running");
}

/**
 * @param {import("./data.js").Stacks} stacks
 * @returns {Selection}
 */
export function select(stacks) {
  const { cells, count } = stacks, threads = about.threads.map(isChosen);
  const time = stacks.metric.has_times ? chosenTime() : null;
  const after = new Float64Array(count), before = new Float64Array(count);
  const activity = new Float64Array(about.intervals * STATES.length);
  const threadWeights = new Float64Array(threads.length);

  for (let cell = 0; cell < cells.length; cell += CELL_SIZE) {
    const stack = cells[cell + CELL.stack], thread = cells[cell + CELL.thread];
    const interval = cells[cell + CELL.interval], weight = cells[cell + CELL.weight];
    const isInTime = !time || (interval >= time.first && interval <= time.last);

    if (!hasChosenState(stacks, stack))
      continue;
    if (thread === BASELINE) {
      before[stack] += weight * (about.baseline_scale || 0);
      continue;
    }
    threadWeights[thread] += isInTime ? weight : 0;
    if (!threads[thread])
      continue;
    after[stack] += isInTime ? weight : 0;
    if (interval >= 0)
      activity[interval * STATES.length + stacks.states[stack]] += weight;
  }
  const [weights, others] = choices.side === "before" ? [before, after] : [after, before];
  return {
    stacks, weights, others, activity,
    total: weights.reduce((sum, weight) => sum + weight, 0),
    isAll: !time && !choices.state && !choices.side && threads.every(Boolean),
    threads: threadWeights,
  };
}
