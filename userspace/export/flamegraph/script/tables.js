// The tables of functions, of one's callers and callees, and of source lines.
import { choices, choose, searchMatcher } from "./choices.js";
import { about } from "./data.js";
import { add, addButton, element, redraw } from "./dom.js";
import { counted, measure, percent } from "./figures.js";
import { shortName } from "./names.js";
import { sumFunctions, sumLines, sumNeighbours } from "./sums.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./sums.js").FunctionSum} FunctionSum
 */

const MAX_ROWS = 300;
const MAX_NEIGHBOURS = 25;

/**
 * @param {"name" | "object"} key
 * @returns {(a: FunctionSum, b: FunctionSum) => number}
 */
function byText(key) {
  return (a, b) => about.symbols[a.symbol][key].localeCompare(about.symbols[b.symbol][key], "en");
}

/** @type {Map<string, (a: FunctionSum, b: FunctionSum) => number>} */
const ORDERS = new Map([
  ["Self", (a, b) => b.self - a.self || b.total - a.total],
  ["Total", (a, b) => b.total - a.total || b.self - a.self],
  ["Function", byText("name")],
  ["Object", byText("object")],
]);

/**
 * @param {HTMLElement} row
 * @param {Selection} selection
 * @param {number} weight
 */
function addShare(row, selection, weight) {
  const cell = add(row, "td", "", "share");

  cell.style.setProperty("--share", percent(weight, selection.total));
  add(cell, "span", percent(weight, selection.total));
  cell.append(" ");
  add(cell, "span", measure(weight, selection.stacks.metric), "faint");
}

/**
 * @param {HTMLElement} row
 * @param {number} symbol
 */
function addFunction(row, symbol) {
  const open = () => choose({ view: "functions", function: String(symbol) });
  const cell = add(row, "td", "", "name");

  cell.title = about.symbols[symbol].name;
  addButton(cell, shortName(cell.title), open).dataset.key = `f${symbol}`;
}

/**
 * @param {HTMLElement} parent
 * @param {number} count
 * @param {number} limit
 * @param {string} noun
 */
function addOmitted(parent, count, limit, noun) {
  if (count > limit || !count)
    add(parent, "p", count ? `and ${counted(count - limit, `more ${noun}`)}` : "None", "faint");
}

/** @param {Selection} selection */
function drawFunctionTable(selection) {
  const order = ORDERS.has(choices.sort) ? choices.sort : "Self", matches = searchMatcher();
  const sums = sumFunctions(selection).filter(sum => matches(about.symbols[sum.symbol].name))
    .sort(ORDERS.get("Self")).sort(ORDERS.get(order));
  const table = add(element("functions"), "table"), heading = add(table, "tr");

  for (const title of ORDERS.keys()) {
    const cell = add(heading, "th");
    addButton(cell, title, () => choose({ sort: title })).dataset.key = title;
    if (title === order)
      cell.setAttribute("aria-sort", /Self|Total/.test(title) ? "descending" : "ascending");
  }
  for (const { symbol, self, total } of sums.slice(0, MAX_ROWS)) {
    const row = add(table, "tr", "", String(symbol) === choices.function ? "chosen" : "");
    addShare(row, selection, self);
    addShare(row, selection, total);
    addFunction(row, symbol);
    add(row, "td", about.symbols[symbol].object, "faint");
  }
  addOmitted(element("functions"), sums.length, MAX_ROWS, "function");
}

/**
 * @param {Selection} selection
 * @param {number} symbol
 */
function drawNeighbours(selection, symbol) {
  const panel = element("neighbours");

  if (!about.symbols[symbol]) {
    add(panel, "p", "Choose a function to see its callers and callees.", "faint");
    return;
  }
  add(panel, "h2", about.symbols[symbol].name);
  for (const [title, direction] of /** @type {const} */ ([["Callers", -1], ["Callees", 1]])) {
    const sums = sumNeighbours(selection, symbol, direction);
    add(panel, "h3", title);
    const table = add(panel, "table", "", title.toLowerCase());

    for (const [other, weight] of sums.slice(0, MAX_NEIGHBOURS)) {
      const row = add(table, "tr");
      addShare(row, selection, weight);
      addFunction(row, other);
    }
    addOmitted(panel, sums.length, MAX_NEIGHBOURS, "function");
  }
}

/** @param {Selection} selection */
export function drawFunctions(selection) {
  redraw(element("functions"), () => drawFunctionTable(selection));
  redraw(element("neighbours"), () => drawNeighbours(selection, Number(choices.function || -1)));
}

/** @param {Selection} selection */
export function drawLines(selection) {
  const part = element("lines"), matches = searchMatcher();
  const sums = sumLines(selection).filter(([line]) =>
    matches(about.symbols[about.lines[line].symbol].name) || matches(about.lines[line].place));

  redraw(part, () => {
    const table = add(part, "table"), heading = add(table, "tr");

    for (const title of ["Self", "Line", "Function", "Source"])
      add(heading, "th", title);
    for (const [line, weight] of sums.slice(0, MAX_ROWS)) {
      const row = add(table, "tr");
      addShare(row, selection, weight);
      add(row, "td", about.lines[line].place);
      addFunction(row, about.lines[line].symbol);
      add(row, "td", about.lines[line].text, "source");
    }
    addOmitted(part, sums.length, MAX_ROWS, "line");
  });
}
