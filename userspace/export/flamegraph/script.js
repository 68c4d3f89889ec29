// Draws the data that flamegraph.c writes. Names are untrusted: they only ever become textContent.
"use strict";

const ROW_HEIGHT = 19;
const MIN_PIXELS = 0.5;
const MIN_LABEL_PIXELS = 24;

// In the order of enum call_kind, and then two that only colour tells apart.
const KINDS = [
  { name: "native", hue: 12, spread: 26, saturation: 94, lightness: 70 },
  { name: "inlined", hue: 48, spread: 8, saturation: 90, lightness: 74 },
  { name: "kernel", hue: 165, spread: 22, saturation: 42, lightness: 68 },
  { name: "interpreted or JIT", hue: 85, spread: 35, saturation: 50, lightness: 68 },
  { name: "", hue: 215, spread: 0, saturation: 14, lightness: 84 },
  { name: "blocked", hue: 215, spread: 0, saturation: 85, lightness: 72 },
  { name: "no symbol", hue: 20, spread: 18, saturation: 52, lightness: 81 },
  { name: "", hue: 205, spread: 20, saturation: 70, lightness: 84 },
];
const NATIVE = 0, INLINED = 1, LABEL = 4, WAIT = 5, UNNAMED = 6, ONLY_BLOCKED = 7;

const element = id => document.getElementById(id);
const { nodes: numbers, about } = JSON.parse(element("data").textContent);
const isDiff = "baseline_scale" in about;
const graph = element("graph"), tip = element("tip"), search = element("search");
const nodes = readNodes();
const root = nodes[0];
const drawn = new WeakMap();

const after = node => node.running + node.blocked;
const before = node => node.baseline;
let weight = after;
let focus = root;
let matching = null;

// Seven numbers for each node, depth first.
function readNodes() {
  const all = [], path = [];
  for (let i = 0; i < numbers.length; i += 7) {
    const [depth, name, object, kind, running, blocked, baseline] = numbers.slice(i, i + 7);
    const node = {
      depth, kind, running, blocked,
      name: about.texts[name],
      object: about.texts[object],
      baseline: baseline * (about.baseline_scale ?? 0),
      parent: path[depth - 1],
      children: [],
    };
    node.parent?.children.push(node);
    path[depth] = node;
    all.push(node);
  }
  return all;
}

function self(node, measure) {
  return Math.max(0, node.children.reduce((rest, child) => rest - measure(child), measure(node)));
}

const UNITS = {
  ns: [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]],
  bytes: [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]],
};

function quantity(value, units) {
  const [size, unit] = units.find(([n]) => value >= n || n === 1);
  return `${Number((value / size).toPrecision(3))} ${unit}`;
}

const duration = ns => quantity(ns, UNITS.ns);

function amount(value) {
  if (!about.period_ns)
    return quantity(value, UNITS[about.unit]);
  const count = Math.round(value);
  const samples = `${count.toLocaleString("en")} sample${count === 1 ? "" : "s"}`;
  return `${samples}, ${duration(value * about.period_ns)}`;
}

const percent = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(2)}%`;

function kindColour(kind, name) {
  const { hue, spread, saturation, lightness } = KINDS[kind];
  let hash = 0;
  for (let i = 0; i < name.length; i++)
    hash = (hash * 31 + name.charCodeAt(i)) % 997;
  return `hsl(${hue + spread * hash / 997} ${saturation}% ${lightness}%)`;
}

// From -1, gone, to 1, new.
function changeColour(change) {
  const strength = Math.abs(change) ** 0.7;
  return `hsl(${change > 0 ? 4 : 212} ${Math.min(90, 300 * strength)}% ${88 - 26 * strength}%)`;
}

function colourKind({ kind, name, object, running }) {
  if (kind !== LABEL && kind !== WAIT && !running)
    return ONLY_BLOCKED;
  return kind === NATIVE && name.startsWith(`${object}+0x`) ? UNNAMED : kind;
}

function colour(node) {
  if (isDiff)
    return changeColour((after(node) - before(node)) / Math.max(after(node), before(node), 1e-9));
  return kindColour(colourKind(node), node.name);
}

function add(parent, tag, text) {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

function drawFrame(parent, node, left, width) {
  const frame = add(parent, "div", width >= MIN_LABEL_PIXELS ? node.name : "");
  frame.className = "frame";
  frame.classList.toggle("thin", width < 2);
  frame.classList.toggle("ancestor", node.depth < focus.depth);
  frame.classList.toggle("match", Boolean(matching?.has(node)));
  frame.style.cssText = `left:${left}px;width:${width}px;top:${node.depth * ROW_HEIGHT}px;` +
                        `background:${colour(node)}`;
  drawn.set(frame, node);
}

function draw() {
  const frames = document.createDocumentFragment();
  const width = graph.clientWidth, scale = width / weight(focus);
  const pending = weight(focus) ? [[focus, 0]] : [];
  let depth = 0;

  for (let node = focus.parent; node; node = node.parent)
    drawFrame(frames, node, 0, width);
  while (pending.length) {
    let [node, left] = pending.pop();
    drawFrame(frames, node, left, weight(node) * scale);
    depth = Math.max(depth, node.depth);
    for (const child of node.children) {
      if (weight(child) * scale >= MIN_PIXELS)
        pending.push([child, left]);
      left += weight(child) * scale;
    }
  }
  graph.replaceChildren(weight(root) ? frames : "Nothing was recorded that could be shown here.");
  graph.style.height = `${(depth + 1) * ROW_HEIGHT}px`;
  graph.classList.toggle("searching", Boolean(matching));
  element("reset").disabled = focus === root;
}

function zoom(node) {
  focus = node;
  tip.hidden = true;
  draw();
}

// Plain text always matches, so that "operator[]" and "f(int)" can be typed as they are.
function matcher(text) {
  const plain = name => name.toLowerCase().includes(text.toLowerCase());
  try {
    const pattern = new RegExp(text, "i");
    return name => plain(name) || pattern.test(name);
  } catch {
    return plain;
  }
}

function find() {
  const matches = matcher(search.value), covered = new Set();
  let total = 0;

  matching = search.value ? new Set(nodes.filter(n => n.parent && matches(n.name))) : null;
  for (const node of matching ? nodes : []) {
    if (covered.has(node.parent) || matching.has(node))
      covered.add(node);
    if (matching.has(node) && !covered.has(node.parent))
      total += weight(node);
  }
  element("matched").textContent = matching ? `${percent(total, weight(root))} matched` : "";
  draw();
}

function details(node) {
  const share = (value, whole) => `${percent(value, whole)} (${amount(value)})`;
  const lines = [node.name, node.object + (node.kind === INLINED ? ", inlined" : "")];

  if (isDiff) {
    const change = after(node) - before(node);
    lines.push(`Before: ${percent(before(node), before(root))}`,
               `After: ${share(after(node), after(root))}`,
               before(node) ? `Change: ${change > 0 ? "+" : ""}${percent(change, before(node))}` :
                              "New");
  } else {
    lines.push(`Total: ${share(weight(node), weight(root))}`,
               `Self: ${share(self(node, weight), weight(root))}`);
  }
  if (root.blocked)
    lines.push(`Running: ${amount(node.running)}`, `Blocked: ${amount(node.blocked)}`);
  return lines.filter(Boolean);
}

function hover(event) {
  const node = drawn.get(event.target);
  tip.hidden = !node;
  if (!node)
    return;
  tip.replaceChildren();
  tip.style.left = 0;
  for (const line of details(node))
    add(tip, "div", line);
  const below = event.clientY + 18 + tip.offsetHeight < innerHeight;
  const rightmost = Math.max(0, innerWidth - tip.offsetWidth - 20);
  tip.style.left = `${Math.min(event.clientX + 12, rightmost)}px`;
  tip.style.top = `${below ? event.clientY + 18 : event.clientY - tip.offsetHeight - 8}px`;
}

function showViews(views) {
  for (const [label, measure] of Object.entries(views)) {
    const button = add(element("views"), "button", label);
    button.setAttribute("aria-pressed", measure === weight);
    button.onclick = () => {
      for (const other of element("views").children)
        other.setAttribute("aria-pressed", other === button);
      weight = measure;
      while (focus.parent && !weight(focus))
        focus = focus.parent;
      find();
    };
  }
}

function showLegend() {
  const present = new Set(nodes.map(colourKind));
  const entries = isDiff ?
    [["slower", changeColour(0.8)], ["same", changeColour(0)], ["faster", changeColour(-0.8)]] :
    KINDS.map(({ name }, kind) => [present.has(kind) && name, kindColour(kind, name)]);

  for (const [name, background] of entries.filter(([name]) => name)) {
    const entry = add(element("legend"), "span", "");
    add(entry, "i", "").style.background = background;
    entry.append(name);
  }
}

function showHeading() {
  const processes = root.children.filter(node => after(node) >= after(root) / 1000)
    .sort((a, b) => after(b) - after(a));
  const others = processes.length > 1 ? ` and ${processes.length - 1} more` : "";
  const title = isDiff ? "What changed" : (processes[0]?.name ?? "Flame graph") + others;

  document.title = element("title").textContent = title;
  element("facts").textContent = [
    `${about.mode} mode`,
    amount(after(root)),
    `recorded for ${duration(about.duration_ns)}${about.host ? " on " + about.host : ""}`,
    new Date(about.start_ms).toLocaleString(),
    about.lost && `${about.lost.toLocaleString("en")} events lost`,
    !about.complete && "the trace is incomplete",
  ].filter(Boolean).join(" · ");
}

function pressKey(event) {
  if (event.key === "Escape" && search.value) {
    search.value = "";
    find();
  } else if (event.key === "Escape") {
    zoom(root);
  } else if (event.target !== search &&
             (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
    event.preventDefault();
    search.select();
  }
}

graph.onclick = event => drawn.has(event.target) && zoom(drawn.get(event.target));
graph.onmousemove = hover;
graph.onmouseleave = () => { tip.hidden = true; };
search.oninput = find;
element("reset").onclick = () => zoom(root);
addEventListener("keydown", pressKey);
// Also when the first drawing brings a scroll bar.
new ResizeObserver(draw).observe(document.querySelector("header"));

if (isDiff)
  showViews({ Before: before, After: after });
else if (root.blocked)
  showViews({ All: after, Running: node => node.running, Blocked: node => node.blocked });
showHeading();
showLegend();
draw();
