// The selected stacks as a tree. A node's children are found only when they are first wanted.
import { about, KIND, STATES } from "./data.js";

/**
 * @typedef {object} TreeNode
 * @property {string} key  Among its siblings.
 * @property {number} symbol  -1 for the root, and for a node that stands for narrow siblings.
 * @property {TreeNode | null} parent
 * @property {number} level  How many frames lead to its children.
 * @property {number[]} members  Its stacks.
 * @property {number} weight
 * @property {number} other  On the other side of a comparison.
 * @property {number[]} byState
 * @property {TreeNode[] | null} children
 *
 * @typedef {object} Tree
 * @property {import("./selection.js").Selection} selection
 * @property {boolean} isBottomUp
 * @property {TreeNode} root
 */

/**
 * @param {TreeNode | null} parent
 * @param {number} symbol
 * @returns {TreeNode}
 */
function newNode(parent, symbol) {
  return {
    key: String(symbol), symbol, parent, level: parent ? parent.level + 1 : 0, members: [],
    weight: 0, other: 0, byState: STATES.map(() => 0), children: null,
  };
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {TreeNode} node
 * @param {number} stack
 */
function addMember({ weights, others, stacks }, node, stack) {
  node.members.push(stack);
  node.weight += weights[stack];
  node.other += others[stack];
  node.byState[stacks.states[stack]] += weights[stack];
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {boolean} isBottomUp
 * @returns {Tree}
 */
export function newTree(selection, isBottomUp) {
  const root = newNode(null, -1);

  for (let stack = 0; stack < selection.stacks.count; stack++)
    if (selection.weights[stack] || selection.others[stack])
      addMember(selection, root, stack);
  return { selection, isBottomUp, root };
}

/**
 * @param {TreeNode} a
 * @param {TreeNode} b
 */
function byName(a, b) {
  const left = about.symbols[a.symbol].name, right = about.symbols[b.symbol].name;
  return Number(left > right) - Number(left < right);
}

/**
 * In order of name; from the bottom up, the heaviest first.
 * @param {Tree} tree
 * @param {TreeNode} node
 */
export function childrenOf(tree, node) {
  if (node.children)
    return node.children;
  const { frames, starts, selves } = tree.selection.stacks;
  /** @type {Map<number, TreeNode>} */
  const found = new Map();

  for (const stack of node.members) {
    const at = tree.isBottomUp ? selves[stack] - node.level : starts[stack] + node.level;
    if (at < starts[stack] || at >= starts[stack + 1])
      continue;
    let child = found.get(frames[at]);
    if (!child)
      found.set(frames[at], child = newNode(node, frames[at]));
    addMember(tree.selection, child, stack);
  }
  node.children = [...found.values()].filter(child => child.weight)
    .sort((a, b) => (tree.isBottomUp ? b.weight - a.weight : 0) || byName(a, b));
  return node.children;
}

/**
 * One node for the children that are lighter than `limit`. They are its children in turn.
 * @param {Tree} tree
 * @param {TreeNode} parent
 * @param {number} limit
 */
export function mergeLighter(tree, parent, limit) {
  const merged = newNode(parent, -1);

  merged.key = `m${limit}`;
  merged.children = childrenOf(tree, parent).filter(child => child.weight < limit);
  for (const child of merged.children) {
    merged.weight += child.weight;
    merged.other += child.other;
    child.byState.forEach((weight, state) => { merged.byState[state] += weight; });
  }
  return merged;
}

/** @param {TreeNode} node */
export function pathOf(node) {
  const path = [];

  for (let at = /** @type {TreeNode | null} */ (node); at; at = at.parent)
    path.unshift(at);
  return path;
}

/**
 * The deepest node on that path of keys which the selection has.
 * @param {Tree} tree
 * @param {string} keys
 */
export function findNode(tree, keys) {
  let node = tree.root;

  for (const key of keys.split("_")) {
    const next = key.startsWith("m") ? mergeLighter(tree, node, Number(key.slice(1))) :
      childrenOf(tree, node).find(child => child.key === key);
    if (!next || !next.weight)
      break;
    node = next;
  }
  return node;
}

/** @param {TreeNode} node */
export function nameOf(node) {
  if (node.symbol >= 0)
    return about.symbols[node.symbol].name;
  return node.children && node.parent ? `${node.children.length} more` : "all";
}

/**
 * From the top down: what ends in the node, or in a wait right below it.
 * @param {Tree} tree
 * @param {TreeNode} node
 */
export function selfOf(tree, node) {
  return childrenOf(tree, node).filter(child => about.symbols[child.symbol].kind !== KIND.wait)
    .reduce((rest, child) => rest - child.weight, node.weight);
}
