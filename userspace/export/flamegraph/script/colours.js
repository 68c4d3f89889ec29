// No two meanings differ by red and green alone, and each is also given in words.
import { about, KIND } from "./data.js";

/** By KIND, and last for code without a name. */
const KIND_COLOURS = [
  { name: "native", hue: 22, spread: 14, saturation: 92, lightness: 70 },
  { name: "inlined", hue: 48, spread: 6, saturation: 92, lightness: 78 },
  { name: "kernel", hue: 198, spread: 12, saturation: 62, lightness: 72 },
  { name: "interpreted or JIT", hue: 272, spread: 22, saturation: 66, lightness: 82 },
  { name: "", hue: 215, spread: 0, saturation: 14, lightness: 85 },
  { name: "", hue: 215, spread: 0, saturation: 14, lightness: 85 },
  { name: "no symbol", hue: 28, spread: 8, saturation: 26, lightness: 78 },
];
const UNNAMED = KIND_COLOURS.length - 1;

/** By STATES. */
export const STATE_COLOURS = ["#f5a55a", "#b9d9f2", "#5fa3dc", "#f7ef8a"];

/** @param {import("./data.js").Sym} symbol */
function colourKind({ kind, name, object }) {
  return kind === KIND.native && name.startsWith(`${object}+0x`) ? UNNAMED : kind;
}

/**
 * @param {number} kind
 * @param {string} name  Neighbours differ a little by it.
 */
function shade(kind, name) {
  const { hue, spread, saturation, lightness } = KIND_COLOURS[kind];
  let hash = 0;

  for (let i = 0; i < name.length; i++)
    hash = (hash * 31 + name.charCodeAt(i)) % 997;
  return `hsl(${hue + spread * hash / 997} ${saturation}% ${lightness}%)`;
}

/** @param {number} symbol  Or -1. */
export function kindColour(symbol) {
  const found = about.symbols[symbol];
  return found ? shade(colourKind(found), found.name) : shade(KIND.label, "");
}

/**
 * Each state gets its share of the width.
 * @param {number[]} weights
 * @param {string} [direction]
 */
export function stateColour(weights, direction = "right") {
  const total = weights.reduce((sum, weight) => sum + weight), only = weights.indexOf(total);
  let passed = 0;

  if (only >= 0)
    return STATE_COLOURS[only];
  const stops = weights.map((weight, state) =>
    `${STATE_COLOURS[state]} ${100 * passed / total}% ${100 * (passed += weight) / total}%`);
  return `linear-gradient(to ${direction}, ${stops.join(",")})`;
}

/** @param {number} change  From -1, gone, to 1, new. */
export function changeColour(change) {
  const strength = Math.abs(change) ** 0.7;
  return `hsl(${change > 0 ? 12 : 212} ${Math.min(90, 300 * strength)}% ${88 - 24 * strength}%)`;
}

/** The names and colours of the kinds that the page has. */
export function kindLegend() {
  const present = new Set(about.symbols.map(colourKind));

  return KIND_COLOURS.map(({ name }, kind) => [present.has(kind) ? name : "", shade(kind, name)])
    .filter(([name]) => name);
}
