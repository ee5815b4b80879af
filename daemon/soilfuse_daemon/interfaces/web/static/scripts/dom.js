// Building elements. Users' text only ever becomes a text node, or the value of a property.

export const $ = (id) => document.getElementById(id);

// A property with a dash in its name is an attribute. Children that are false or missing are left out.
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "list" || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

// Builds only if `content` has changed, so that a tap or the focus is not lost to an element that was replaced.
const built = new WeakMap();
export function fillIfChanged(element, content, build) {
  const text = JSON.stringify(content);
  if (built.get(element) === text) return;
  built.set(element, text);
  fill(element, build(content));
}

// A screen reader says a live region again whenever its text is set.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function suggest(datalist, values) {
  fillIfChanged(datalist, [...new Set(values.filter(Boolean))], (own) => own.map((value) => make("option", { value })));
}

export function fillFacts(list, facts) {
  fillIfChanged(list, facts, () => facts.flatMap(([name, text]) => [make("dt", {}, name), make("dd", {}, text)]));
}

// `look` is good, doubt, bad or empty.
export const tag = (text, look = "") => make("span", { className: `tag ${look}` }, text);

// Each row is a heading and then cells, as texts or as elements.
export function table(headings, rows) {
  const cell = (content) => (content instanceof HTMLTableCellElement ? content : make("td", {}, content));
  return make(
    "table",
    {},
    make("thead", {}, make("tr", {}, headings.map((text) => make("th", { scope: "col" }, text)))),
    make("tbody", {}, rows.map(([first, ...rest]) => make("tr", {}, make("th", { scope: "row" }, first), rest.map(cell)))),
  );
}

// Whether each word of a search is somewhere in the texts.
export function matches(search, texts) {
  const whole = texts.join(" ").toLowerCase();
  return search.toLowerCase().split(" ").every((word) => whole.includes(word));
}
