// Reads what flamegraph.c and page_stacks.c write.

/**
 * @typedef {object} Sym  A function, or a made-up frame such as a process's name.
 * @property {string} name
 * @property {string} object
 * @property {number} kind  One of KIND.
 *
 * @typedef {object} Thread
 * @property {string} name
 * @property {number} tid
 * @property {string} process  Its name and pid.
 * @property {string} group  Its container or unit, or "".
 *
 * @typedef {object} Line
 * @property {number} symbol
 * @property {string} place
 * @property {string} text
 *
 * @typedef {object} Metric
 * @property {string} id
 * @property {string} title
 * @property {"ns" | "bytes"} unit
 * @property {number} period_ns  A weight is a number of these; 0 if it is in the unit itself.
 * @property {number} roots  How many of a stack's first frames are processes or other groups.
 * @property {boolean} has_times
 * @property {string[]} caveats
 * @property {number} merged  The weight of the stacks whose ends were left out.
 * @property {number[]} functions  If there are such: each function's symbol, self and total.
 *
 * @typedef {Pick<About, "host" | "start_ms" | "duration_ns">} Origin
 *
 * @typedef {object} About
 * @property {string} host
 * @property {number} start_ms
 * @property {number} duration_ns
 * @property {number} interval_ns
 * @property {number} intervals
 * @property {number | null} baseline_scale  Only a comparison has one.
 * @property {Origin} [baseline]  Likewise.
 * @property {string} initial  The id of a metric, or "".
 * @property {string[]} waits  The kinds of wait, from 1.
 * @property {Sym[]} symbols
 * @property {Thread[]} threads
 * @property {boolean} has_lines
 * @property {Line[]} lines  From 1.
 * @property {Metric[]} metrics
 *
 * @typedef {object} Stacks  The lists are by stack, and `cells` has CELL_SIZE numbers for each.
 * @property {Metric} metric
 * @property {number} count
 * @property {Int32Array} frames  Of all stacks, each from its outermost.
 * @property {Int32Array} starts  In `frames`; one more than there are stacks.
 * @property {Int32Array} selves  The place in `frames` of the one that has the self time.
 * @property {Uint8Array} states
 * @property {Uint8Array} waits
 * @property {Int32Array} lines
 * @property {Float64Array} cells
 */

/** In the order of enum call_kind. */
export const KIND = { native: 0, inlined: 1, kernel: 2, script: 3, label: 4, wait: 5 };

/** A cell is the weight of one stack in one thread and interval. The baseline has no thread. */
export const CELL = { stack: 0, thread: 1, interval: 2, weight: 3 };
export const CELL_SIZE = 4;
export const BASELINE = -1;

/** In the order of enum trace_thread_state. */
export const STATES = ["running", "sleeping", "waiting for I/O", "waiting for a CPU"];

const FIRST_DIGIT = 63, BASE = 32;

/** @type {About} */
export const about = JSON.parse(textOf("data"));

export const isDiff = about.baseline_scale !== null;

/** @param {string} id */
function textOf(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id)).textContent || "";
}

/**
 * Each number is in base 32, the lowest digit first, with 32 added to all digits but the last.
 * @param {string} text
 */
function numberReader(text) {
  let at = 0;
  return () => {
    let number = 0;
    for (let factor = 1; ; factor *= BASE) {
      const digit = text.charCodeAt(at++) - FIRST_DIGIT;
      number += digit % BASE * factor;
      if (!(digit >= BASE))
        return number;
    }
  };
}

/**
 * @param {number} index  Among the metrics.
 * @returns {Stacks}
 */
export function readStacks(index) {
  const next = numberReader(textOf(`stacks-${index}`));
  const count = next(), frameCount = next(), cellCount = next();
  const stacks = {
    metric: about.metrics[index],
    count,
    frames: new Int32Array(frameCount),
    starts: new Int32Array(count + 1),
    selves: new Int32Array(count),
    states: new Uint8Array(count),
    waits: new Uint8Array(count),
    lines: new Int32Array(count),
    cells: new Float64Array(cellCount * CELL_SIZE),
  };

  for (let stack = 0, end = 0, cell = 0; stack < count; stack++) {
    const shared = next(), previous = stack ? stacks.starts[stack - 1] : 0;

    stacks.frames.copyWithin(end, previous, previous + shared);
    end += shared;
    for (let left = next(); left; left--)
      stacks.frames[end++] = next();
    stacks.starts[stack + 1] = end;
    stacks.selves[stack] = end - 1 - next();
    const condition = next();
    stacks.states[stack] = condition % STATES.length;
    stacks.waits[stack] = condition / STATES.length;
    stacks.lines[stack] = about.has_lines ? next() : 0;
    for (let left = next(); left; left--, cell += CELL_SIZE) {
      stacks.cells[cell + CELL.stack] = stack;
      stacks.cells[cell + CELL.thread] = next() - 1;
      stacks.cells[cell + CELL.interval] = next() - 1;
      stacks.cells[cell + CELL.weight] = next();
    }
  }
  return stacks;
}
