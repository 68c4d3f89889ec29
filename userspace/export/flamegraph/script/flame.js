// The flame graph, from the top down or the bottom up.
import { choices, choose, searchMatcher } from "./choices.js";
import { changeColour, kindColour, kindLegend, stateColour, STATE_COLOURS } from "./colours.js";
import { about, isDiff, KIND, STATES } from "./data.js";
import { add, element } from "./dom.js";
import { amount, percent } from "./figures.js";
import { shortName } from "./names.js";
import { hideTip, showTip } from "./tip.js";
import { childrenOf, findNode, mergeLighter, nameOf, pathOf, selfOf } from "./tree.js";

/**
 * @typedef {import("./tree.js").TreeNode} TreeNode
 * @typedef {{node: TreeNode, row: number, left: number, width: number, div: HTMLElement}} Box
 */

const ROW_HEIGHT = 19;
const MIN_PIXELS = 3;
const MIN_LABEL_PIXELS = 24;

const graph = element("graph");
/** @type {import("./tree.js").Tree} */
let shown;
/** @type {Box[]} */
let boxes = [];
/** @type {Box | undefined} */
let cursor;
let coloursByState = false;

/** @param {TreeNode} node */
function sides({ weight, other }) {
  return choices.side === "before" ? { before: weight, after: other } :
    { before: other, after: weight };
}

/** @param {TreeNode} node */
function background(node) {
  const { before, after } = sides(node);

  if (isDiff)
    return changeColour((after - before) / Math.max(after, before, 1e-9));
  return coloursByState ? stateColour(node.byState) : kindColour(node.symbol);
}

/** @param {TreeNode} node */
function comparison(node) {
  const { before, after } = sides(node), all = sides(shown.root), change = after - before;

  return [`Before: ${percent(before, all.before)}`,
          `After: ${percent(after, all.after)} (${amount(after, shown.selection.stacks.metric)})`,
          before ? `Change: ${change > 0 ? "+" : ""}${percent(change, before)}` : "New"];
}

/** @param {TreeNode} node */
function details(node) {
  const { metric } = shown.selection.stacks, symbol = about.symbols[node.symbol];
  /** @param {number} weight */
  const share = weight => `${percent(weight, shown.root.weight)} (${amount(weight, metric)})`;
  const lines = [nameOf(node)];

  if (symbol)
    lines.push(symbol.object + (symbol.kind === KIND.inlined ? ", inlined" : ""));
  else if (node.parent)
    lines.push("Merged, since each is too narrow to see");
  if (isDiff)
    lines.push(...comparison(node));
  else if (shown.isBottomUp)
    lines.push(`${node.level > 1 ? "By way of this caller" : "Self"}: ${share(node.weight)}`);
  else
    lines.push(`Total: ${share(node.weight)}`, symbol ? `Self: ${share(selfOf(shown, node))}` : "");
  if (coloursByState)
    lines.push(...node.byState.map((weight, state) =>
      weight ? `${STATES[state]}: ${amount(weight, metric)}` : ""));
  return lines.filter(Boolean);
}

/**
 * Where each node from the focus down goes. Its narrow children become one, on the right.
 * @param {TreeNode} focus
 * @param {number} width
 */
function layOut(focus, width) {
  const places = pathOf(focus).map((node, row) => ({ node, row, left: 0, width }));
  const scale = width / focus.weight, limit = MIN_PIXELS / scale;

  for (let i = places.length - 1; i < places.length; i++) {
    const { node, row } = places[i];
    let { left } = places[i];

    if (node !== focus && node.symbol < 0)
      continue;
    const children = childrenOf(shown, node);
    const wide = children.filter(child => child.weight >= limit);
    if (wide.length < children.length)
      wide.push(mergeLighter(shown, node, limit));
    for (const child of wide) {
      places.push({ node: child, row: row + 1, left, width: child.weight * scale });
      left += child.weight * scale;
    }
  }
  return places;
}

/** @param {Box | undefined} box */
function moveCursor(box) {
  if (!box)
    return;
  if (cursor)
    cursor.div.removeAttribute("id");
  cursor = box;
  box.div.id = "cursor";
  if (graph.matches(":focus-visible")) {
    box.div.scrollIntoView({ block: "nearest" });
    const { left, bottom } = box.div.getBoundingClientRect();
    showTip(details(box.node), left, bottom - ROW_HEIGHT / 2);
  }
}

/** @param {import("./tree.js").Tree} tree */
export function drawFlame(tree) {
  const focus = findNode(shown = tree, choices.zoom), frames = document.createDocumentFragment();
  const matches = choices.search ? searchMatcher() : () => false;
  const focusRow = pathOf(focus).length - 1;

  coloursByState = tree.selection.stacks.states.some(Boolean);
  const places = focus.weight ? layOut(focus, graph.clientWidth) : [];
  boxes = places.map(({ node, row, left, width }) => {
    const label = width >= MIN_LABEL_PIXELS ? shortName(nameOf(node)) : "";
    const div = add(frames, "div", label, "frame");

    div.classList.toggle("merged", node.symbol < 0 && row > 0);
    div.classList.toggle("ancestor", row < focusRow);
    div.classList.toggle("match", node.symbol >= 0 && matches(nameOf(node)));
    div.style.cssText = `left:${left}px;width:${width}px;top:${row * ROW_HEIGHT}px;` +
                        `background:${background(node)}`;
    return { node, row, left, width, div };
  });
  graph.replaceChildren(boxes.length ? frames : "Nothing was recorded that could be shown here.");
  graph.style.height = `${(boxes.length ? boxes[boxes.length - 1].row + 1 : 1) * ROW_HEIGHT}px`;
  graph.classList.toggle("searching", Boolean(choices.search));
  hideTip();
  moveCursor(boxes[focusRow]);
  const hasMerged = boxes.some(box => box.row > 0 && box.node.symbol < 0);
  return { isZoomed: focusRow > 0, hasMerged };
}

export function flameLegend() {
  if (isDiff)
    return [["more", changeColour(0.8)], ["same", changeColour(0)], ["less", changeColour(-0.8)]];
  if (coloursByState)
    return STATES.map((name, state) => [name, STATE_COLOURS[state]]);
  return kindLegend();
}

/** @param {TreeNode} node */
function zoomTo(node) {
  choose({ zoom: pathOf(node).slice(1).map(each => each.key).join("_") });
}

/** @param {TreeNode} node */
function openFunction({ symbol }) {
  if (symbol >= 0 && !isDiff)
    choose({ view: "functions", function: String(symbol) });
}

/** @param {Event} event */
function boxAt(event) {
  return boxes.find(box => box.div === event.target);
}

/**
 * Down goes to the widest callee.
 * @param {Box} from
 * @param {string} key
 */
function neighbour(from, key) {
  const row = boxes.filter(box => box.row === from.row).sort((a, b) => a.left - b.left);
  /** @param {Box} outer @param {Box} inner */
  const holds = (outer, inner) => outer.row + 1 === inner.row &&
    Math.abs(inner.left + inner.width / 2 - outer.left - outer.width / 2) <= outer.width / 2;

  if (key === "ArrowUp")
    return boxes.find(box => holds(box, from));
  if (key === "ArrowDown")
    return boxes.filter(box => holds(from, box)).sort((a, b) => b.width - a.width)[0];
  return row[row.indexOf(from) + (key === "ArrowRight" ? 1 : -1)];
}

graph.addEventListener("keydown", event => {
  if (!cursor || event.ctrlKey || event.metaKey || event.altKey)
    return;
  if (event.key.startsWith("Arrow"))
    moveCursor(neighbour(cursor, event.key));
  else if (event.key === "Enter")
    (event.shiftKey ? openFunction : zoomTo)(cursor.node);
  else
    return;
  event.preventDefault();
});
graph.addEventListener("click", event => {
  const box = boxAt(event);
  if (box)
    (event.shiftKey ? openFunction : zoomTo)(box.node);
});
graph.addEventListener("mousemove", event => {
  const box = boxAt(event);
  if (box)
    showTip(details(box.node), event.clientX, event.clientY);
  else
    hideTip();
});
graph.onfocus = () => moveCursor(cursor);
graph.onblur = graph.onmouseleave = hideTip;
