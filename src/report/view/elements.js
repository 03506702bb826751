// What the page's other scripts share. All that comes from the input is set as text, never as markup.

const byId = id => document.getElementById(id);
const figure = value => value >= 100 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(3)));
const largest = (numbers, least) => numbers.reduce((a, b) => Math.max(a, b), least);

// `value` and `block` are what is chosen, `row` is the current row, and `place` is where the reader last scrolled to.
const state = { number: null, data: null, tabs: [], tab: null, sheet: null, layout: null, value: null, block: null, row: -1, place: null };

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

function entry(name, amount, most, isCurrent, onclick) {
  const made = button("entry", onclick, element("span", "", name), element("small", "", figure(amount)));
  made.title = name;
  made.style.setProperty("--share", `${100 * amount / (most || 1)}%`);
  made.setAttribute("aria-current", isCurrent);
  return made;
}

// Replaces the children of a list. The keyboard's focus stays at its position.
function refill(id, children) {
  const list = byId(id), focused = [...list.children].indexOf(document.activeElement);
  list.replaceChildren(...children);
  list.children[focused]?.focus({ preventScroll: true });
}
