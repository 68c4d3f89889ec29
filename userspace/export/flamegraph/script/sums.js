// The selected stacks, summed by function and by line.
import { about, KIND } from "./data.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {{symbol: number, self: number, total: number}} FunctionSum
 */

/**
 * A recursive stack counts once. A made-up frame is listed only for the time that is its own.
 * @param {Selection} selection
 * @returns {FunctionSum[]}
 */
export function sumFunctions({ stacks, weights, isAll }) {
  const sums = about.symbols.map((_, symbol) => ({ symbol, self: 0, total: 0 }));
  const lastStack = new Int32Array(sums.length).fill(-1), exact = stacks.metric.functions;

  for (let i = 0; isAll && i < exact.length; i += 3)
    Object.assign(sums[exact[i]], { self: exact[i + 1], total: exact[i + 2] });
  for (let stack = 0; !(isAll && exact.length) && stack < stacks.count; stack++) {
    if (!weights[stack])
      continue;
    sums[stacks.frames[stacks.selves[stack]]].self += weights[stack];
    for (let at = stacks.starts[stack]; at < stacks.starts[stack + 1]; at++) {
      if (lastStack[stacks.frames[at]] !== stack)
        sums[stacks.frames[at]].total += weights[stack];
      lastStack[stacks.frames[at]] = stack;
    }
  }
  return sums.filter(sum => about.symbols[sum.symbol].kind >= KIND.label ? sum.self : sum.total);
}

/**
 * @param {Map<number, number>} sums
 * @returns {[number, number][]}
 */
function heaviestFirst(sums) {
  return [...sums].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
}

/**
 * The functions that stand right outside (-1) or inside (1) that one, with their weights.
 * @param {Selection} selection
 * @param {number} symbol
 * @param {-1 | 1} direction
 */
export function sumNeighbours({ stacks, weights }, symbol, direction) {
  const { frames, starts } = stacks, lastStack = new Int32Array(about.symbols.length).fill(-1);
  /** @type {Map<number, number>} */
  const sums = new Map();

  for (let stack = 0; stack < stacks.count; stack++) {
    const first = starts[stack] + stacks.metric.roots, end = starts[stack + 1];

    for (let at = first; weights[stack] && at < end; at++) {
      const next = at + direction;
      if (frames[at] !== symbol || next < first || next >= end || lastStack[frames[next]] === stack)
        continue;
      lastStack[frames[next]] = stack;
      sums.set(frames[next], (sums.get(frames[next]) || 0) + weights[stack]);
    }
  }
  return heaviestFirst(sums);
}

/**
 * By their places in `about.lines`.
 * @param {Selection} selection
 */
export function sumLines({ stacks, weights }) {
  /** @type {Map<number, number>} */
  const sums = new Map();

  stacks.lines.forEach((line, stack) => {
    if (line && weights[stack])
      sums.set(line - 1, (sums.get(line - 1) || 0) + weights[stack]);
  });
  return heaviestFirst(sums);
}

/**
 * The weight of the stacks that have a frame of such a name.
 * @param {Selection} selection
 * @param {(name: string) => boolean} matches
 */
export function sumMatches({ stacks, weights }, matches) {
  const isMatch = about.symbols.map(symbol => matches(symbol.name));
  let sum = 0;

  for (let stack = 0; stack < stacks.count; stack++) {
    let at = stacks.starts[stack];
    while (at < stacks.starts[stack + 1] && !isMatch[stacks.frames[at]])
      at++;
    sum += at < stacks.starts[stack + 1] ? weights[stack] : 0;
  }
  return sum;
}
