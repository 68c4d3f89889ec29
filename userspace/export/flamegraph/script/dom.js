// Names are untrusted: they only ever become an element's text.

/** @param {string} id */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Node} parent
 * @param {Tag} tag
 * @param {string} [text]
 * @param {string} [className]
 */
export function add(parent, tag, text = "", className = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  child.className = className;
  return child;
}

/**
 * @param {Node} parent
 * @param {string} text
 * @param {() => void} act
 */
export function addButton(parent, text, act) {
  const button = add(parent, "button", text);
  button.onclick = act;
  return button;
}

/**
 * Draws a part of the page anew. The focus goes to the button that takes the old one's place.
 * @param {HTMLElement} part
 * @param {() => void} draw
 */
export function redraw(part, draw) {
  const focused = document.activeElement;
  const key = focused instanceof HTMLElement && part.contains(focused) && focused.dataset.key;

  part.replaceChildren();
  draw();
  const successor = key &&
    (part.querySelector(`[data-key="${key}"]`) || part.querySelector("button"));
  if (successor instanceof HTMLElement)
    successor.focus();
}
