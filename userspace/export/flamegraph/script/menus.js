// The menus of metrics, containers, processes, threads and states.
import { choices, choose } from "./choices.js";
import { about, isDiff } from "./data.js";
import { add, element } from "./dom.js";
import { percent } from "./figures.js";

/**
 * @typedef {import("./data.js").Thread} Thread
 * @typedef {import("./selection.js").Selection} Selection
 */

/**
 * One with nothing to choose from is hidden.
 * @param {import("./choices.js").Choice} choice
 * @param {string[][]} options  Each a value and its text.
 * @param {string} value
 * @param {number} least  How many options make a choice.
 * @param {Partial<typeof choices>} resets  What a new choice takes back.
 */
function fillMenu(choice, options, value, least, resets) {
  const menu = /** @type {HTMLSelectElement} */ (element(choice));

  menu.replaceChildren();
  for (const [each, text] of options)
    add(menu, "option", text).value = each;
  menu.value = value;
  menu.hidden = options.length < least && !choices[choice];
  menu.onchange = () => choose({ ...resets, [choice]: menu.value });
}

/**
 * The heaviest first, each with its share.
 * @param {"group" | "process" | "thread"} choice
 * @param {string} all
 * @param {Selection} selection
 * @param {(thread: Thread, index: number) => string[] | null} option  Null if it is out of reach.
 * @param {Partial<typeof choices>} resets
 */
function fillThreadMenu(choice, all, selection, option, resets) {
  /** @type {Map<string, {text: string, weight: number}>} */
  const found = new Map();
  let total = 0;

  about.threads.forEach((thread, index) => {
    const [value, text] = option(thread, index) || [], weight = selection.threads[index];

    total += value === undefined ? 0 : weight;
    if (value && (weight || value === choices[choice]))
      found.set(value, { text, weight: weight + (found.get(value) || { weight: 0 }).weight });
  });
  const options = [...found].sort((a, b) => b[1].weight - a[1].weight)
    .map(([value, { text, weight }]) => [value, `${text}: ${percent(weight, total)}`]);
  const isAllInOne = options.length === 1 && [...found.values()][0].weight === total;
  fillMenu(choice, [["", all], ...options], choices[choice],
           isDiff || isAllInOne ? Infinity : 2, resets);
}

/** @param {Selection} selection */
export function fillMenus(selection) {
  const { metric, waits } = selection.stacks, present = new Set(waits);
  /** @param {Thread} thread */
  const inGroup = thread => !choices.group || thread.group === choices.group;
  const kinds = about.waits.filter((_, index) => present.has(index + 1));

  fillMenu("metric", about.metrics.map(each => [each.id, each.title]), metric.id, 2,
           { zoom: "", state: "", function: "" });
  fillThreadMenu("group", "All containers and units", selection,
                 thread => [thread.group, thread.group], { process: "", thread: "" });
  fillThreadMenu("process", "All processes", selection,
                 thread => inGroup(thread) ? [thread.process, thread.process] : null,
                 { thread: "" });
  fillThreadMenu("thread", "All threads", selection, (thread, index) =>
    inGroup(thread) && (!choices.process || thread.process === choices.process) ?
      [String(index), `${thread.name} (${thread.tid})`] : null, {});
  fillMenu("state", [["", "Running and blocked"], ["running", "Running"], ["blocked", "Blocked"],
                     ...kinds.map(kind => [kind, `Blocked: ${kind}`])], choices.state, 4, {});
  fillMenu("side", [["", "Widths after"], ["before", "Widths before"]], choices.side,
           isDiff ? 2 : Infinity, {});
}
