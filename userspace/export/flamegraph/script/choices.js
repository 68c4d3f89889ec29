// All that the reader has chosen. It lives in the URL, so that a link shows the same view.

/** Each is "" until it is chosen. */
export const choices = {
  metric: "",
  group: "",
  process: "",
  thread: "",
  state: "", // that of a thread, or "blocked", or a kind of wait
  side: "", // of a comparison
  time: "", // "FIRST-LAST", in intervals
  view: "",
  zoom: "", // a path of nodes' keys
  search: "",
  sort: "",
  function: "",
};

/** @typedef {keyof typeof choices} Choice */

const CHOICES = /** @type {Choice[]} */ (Object.keys(choices));

/** @type {() => void} */
let show = () => {};

function readUrl() {
  const given = new URLSearchParams(location.hash.slice(1));

  for (const key of CHOICES)
    choices[key] = given.get(key) || "";
  show();
}

/** @param {Partial<typeof choices>} changes */
export function choose(changes) {
  Object.assign(choices, changes);
  const made = CHOICES.filter(key => choices[key]).map(key => [key, choices[key]]);
  history.replaceState(null, "", `#${new URLSearchParams(made)}`);
  show();
}

/** @param {() => void} listener  Is called now, and after each change. */
export function followChoices(listener) {
  show = listener;
  addEventListener("hashchange", readUrl);
  readUrl();
}

/**
 * Plain text always matches, so that "operator[]" and "f(int)" can be typed as they are.
 * @returns {(name: string) => boolean}
 */
export function searchMatcher() {
  const text = choices.search.toLowerCase();

  try {
    const pattern = new RegExp(choices.search, "i");
    return name => name.toLowerCase().includes(text) || pattern.test(name);
  } catch {
    return name => name.toLowerCase().includes(text);
  }
}
