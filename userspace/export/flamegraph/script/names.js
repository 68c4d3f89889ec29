// Long names of C++ and Rust, cut down to what tells them apart.

const LONG_NAME = 48;

/**
 * Puts an ellipsis for what stands in brackets. A Rust name may begin with some, which stay.
 * @param {string} name
 */
function elide(name) {
  const tokens = name.match(/operator(?:\(\)|[<>=-]+)|\(anonymous namespace\)|\(\*\w+\)|->|[^]/g);
  let text = "", depth = name.startsWith("<") ? -1 : 0;

  for (const token of tokens || []) {
    if ((token === ">" || token === ")") && depth > 0)
      depth--;
    if (depth <= 0)
      text += token;
    if ((token === "<" || token === "(") && ++depth === 1)
      text += "…";
  }
  return text;
}

/**
 * Without arguments, and without the return type that a template's name begins with.
 * @param {string} name
 */
export function shortName(name) {
  if (name.length <= LONG_NAME || !name.includes("::"))
    return name;
  return elide(name).replace(/^(?!.*operator )\w[^(]* (?=\S+\(…)/, "");
}
