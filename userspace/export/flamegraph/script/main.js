// Puts the page together, and draws it anew after each choice.
import { choices, choose, followChoices, searchMatcher } from "./choices.js";
import { about, isDiff, readStacks } from "./data.js";
import { add, addButton, element } from "./dom.js";
import { amount, percent, quantity } from "./figures.js";
import { drawFlame, flameLegend } from "./flame.js";
import { fillMenus } from "./menus.js";
import { chosenTime, select } from "./selection.js";
import { drawStrip } from "./strip.js";
import { sumMatches } from "./sums.js";
import { drawFunctions, drawLines } from "./tables.js";
import { childrenOf, nameOf, newTree } from "./tree.js";

const VIEWS = [["", "Top down"], ["bottom-up", "Bottom up"],
               ...isDiff ? [] : [["functions", "Functions"]],
               ...about.lines.length ? [["lines", "Lines"]] : []];

const searchBox = /** @type {HTMLInputElement} */ (element("search"));

/**
 * Keeps the last result for as long as the key stays the same.
 * @template Result
 * @returns {(key: unknown[], make: () => Result) => Result}
 */
function lastResult() {
  /** @type {{key: unknown[], result: Result} | undefined} */
  let last;
  return (key, make) => {
    if (!last || last.key.some((part, i) => part !== key[i]))
      last = { key, result: make() };
    return last.result;
  };
}

/** @type {ReturnType<typeof lastResult<import("./data.js").Stacks>>} */
const keptStacks = lastResult();
/** @type {ReturnType<typeof lastResult<import("./selection.js").Selection>>} */
const keptSelection = lastResult();
/** @type {ReturnType<typeof lastResult<import("./tree.js").Tree>>} */
const keptTree = lastResult();
/** @type {ReturnType<typeof lastResult<number>>} */
const keptMatches = lastResult();

/** @param {import("./selection.js").Selection} selection */
function totalText({ total, isAll, stacks: { metric } }) {
  if (isDiff && choices.side === "before")
    return `before: ${amount(total / (about.baseline_scale || 1), metric)}`;
  if (isDiff)
    return `after: ${amount(total, metric)}`;
  if (metric.unit === "bytes" && chosenTime())
    return `${amount(total, metric)} of it came in the chosen time`;
  return amount(total, metric) + (isAll ? "" : " chosen");
}

/** @param {import("./data.js").Origin} origin */
function originText({ duration_ns, host, start_ms }) {
  return `${quantity(duration_ns, "ns")}${host ? ` on ${host}` : ""}, ` +
    new Date(start_ms).toLocaleString();
}

/** @param {import("./selection.js").Selection} selection */
function showHeading(selection) {
  const { metric } = selection.stacks, tree = newTree(selection, false);
  const roots = [...childrenOf(tree, tree.root)].sort((a, b) => b.weight - a.weight)
    .filter(node => node.weight >= selection.total / 1000);
  const others = roots.length > 1 ? ` and ${roots.length - 1} more` : "";
  const title = roots.length ? nameOf(roots[0]) + others : "Flame graph";

  document.title = element("title").textContent = isDiff ? "What changed" : title;
  element("facts").textContent = [
    metric.title,
    totalText(selection),
    `recorded for ${originText(about)}`,
    ...about.baseline ? [`compared with ${originText(about.baseline)}`] : [],
  ].join(" · ");
}

function currentSelection() {
  const ids = about.metrics.map(metric => metric.id);
  const index = Math.max(0, ids.indexOf(choices.metric || about.initial));
  const stacks = keptStacks([index], () => readStacks(index));
  const { group, process, thread, state, side, time } = choices;

  return keptSelection([stacks, group, process, thread, state, side, time], () => {
    const selection = select(stacks);
    showHeading(selection);
    fillMenus(selection);
    drawStrip(selection);
    return selection;
  });
}

/**
 * @param {import("./data.js").Metric} metric
 * @param {boolean} hasMergedFrames
 */
function showNotes(metric, hasMergedFrames) {
  element("caveats").textContent = [
    ...metric.caveats,
    metric.merged ? `To bound the page's size, the rarest stacks end in [merged]: ` +
      `${amount(metric.merged, metric)} in all. Totals are exact, but a function's figures leave ` +
      "those ends out, except in the table of the whole profile." : "",
  ].filter(Boolean).join(" · ");
  element("merged").hidden = !hasMergedFrames;
}

/** @param {string[][]} entries */
function showLegend(entries) {
  element("legend").replaceChildren();
  for (const [name, colour] of entries) {
    const entry = add(element("legend"), "span");
    add(entry, "i").style.background = colour;
    entry.append(name);
  }
}

function showPage() {
  const selection = currentSelection();
  const view = VIEWS.some(([name]) => name === choices.view) ? choices.view : "";
  const isFlame = view === "" || view === "bottom-up";

  element("graph").hidden = element("footer").hidden = !isFlame;
  element("function-view").hidden = view !== "functions";
  element("lines").hidden = view !== "lines";
  [...element("views").children].forEach((button, i) =>
    button.setAttribute("aria-pressed", String(VIEWS[i][0] === view)));
  searchBox.value = choices.search;
  const matched = keptMatches([selection, choices.search],
                              () => choices.search ? sumMatches(selection, searchMatcher()) : 0);
  element("matched").textContent = choices.search && `${percent(matched, selection.total)} matched`;

  const drawn = isFlame &&
    drawFlame(keptTree([selection, view], () => newTree(selection, view !== "")));
  if (!isFlame)
    (view === "lines" ? drawLines : drawFunctions)(selection);
  element("reset").hidden = !drawn || !drawn.isZoomed;
  showLegend(isFlame ? flameLegend() : []);
  showNotes(selection.stacks.metric, drawn && drawn.hasMerged);
}

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const undone = /** @type {const} */ (["search", "zoom", "time"]).find(choice => choices[choice]);

  if (event.key === "Escape" && undone) {
    choose({ [undone]: "" });
  } else if (event.target !== searchBox &&
             (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
    event.preventDefault();
    searchBox.select();
  }
}

for (const [view, title] of VIEWS)
  addButton(element("views"), title, () => choose({ view, zoom: "" }));
searchBox.oninput = () => choose({ search: searchBox.value });
element("reset").onclick = () => {
  choose({ zoom: "" });
  element("graph").focus();
};
addEventListener("keydown", pressKey);
addEventListener("resize", showPage);
followChoices(showPage);
