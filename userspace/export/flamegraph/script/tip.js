// The box of details beside the pointer, or the keyboard's cursor.
import { add, element } from "./dom.js";

const TIP_GAP = 16;

/**
 * @param {string[]} lines
 * @param {number} x
 * @param {number} y
 */
export function showTip(lines, x, y) {
  const tip = element("tip");

  tip.hidden = false;
  tip.replaceChildren();
  tip.style.left = "0";
  for (const line of lines)
    add(tip, "div", line);
  const fitsBelow = y + TIP_GAP + tip.offsetHeight < innerHeight;
  const rightmost = Math.max(0, innerWidth - tip.offsetWidth - TIP_GAP);
  tip.style.left = `${Math.min(x + TIP_GAP, rightmost)}px`;
  tip.style.top = `${fitsBelow ? y + TIP_GAP : y - tip.offsetHeight - TIP_GAP}px`;
}

export function hideTip() {
  element("tip").hidden = true;
}
