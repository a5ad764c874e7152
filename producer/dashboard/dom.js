// Elements. Whatever the API says goes into text nodes, never markup.

import { now, queryOf } from "./api.js";
import { count, duration } from "./words.js";

/** @type {(id: string) => HTMLElement} */
export const $ = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** What the URL asks for. */
export const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @type {(children: Child[]) => Node[]} */
const nodesOf = (children) =>
  children.flatMap((child) => (!child ? [] : child instanceof Node ? child : new Text(child)));

/** @type {<E extends Element>(element: E, attributes: Attributes, children: Child[]) => E} */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false) element.setAttribute(name, String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => HTMLElement} */
export const h = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => Element} */
export const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {{ x: number, y: number } | null} */
let mouse = null;
for (const kind of /** @type {const} */ (["pointermove", "pointerdown"])) {
  document.addEventListener(kind, (event) => {
    mouse = event.pointerType === "mouse" ? { x: event.clientX, y: event.clientY } : null;
  });
}
document.documentElement.addEventListener("pointerleave", () => {
  mouse = null;
});

/** @type {(node: Node) => string} */
const keyOf = (node) => `${node.nodeName} ${node instanceof Element ? node.id || node.getAttribute("data-key") : ""}`;

/** @type {(old: Node, fresh: Node, aimed: Element[]) => void} */
function update(old, fresh, aimed) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old instanceof HTMLCanvasElement) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    Object.assign(old, { onclick: fresh.onclick, onsubmit: fresh.onsubmit });
  }
  updateChildren(old, [...fresh.childNodes], aimed);
}

/** @type {(parent: Element, wanted: Node[], aimed: Element[]) => void} */
function updateChildren(parent, wanted, aimed) {
  const unused = [...parent.childNodes];
  const pairs = wanted.map((fresh) => {
    const at = unused.findIndex((old) => keyOf(old) === keyOf(fresh));
    return { fresh, old: at < 0 ? null : unused.splice(at, 1)[0] };
  });
  for (const { old, fresh } of pairs) if (old) update(old, fresh, aimed);
  // A list that is being aimed at keeps its rows, in their order.
  if (parent.hasAttribute("data-holds") && aimed.some((element) => parent.contains(element))) return;
  for (const old of unused) old.remove();
  pairs.forEach(({ old, fresh }, index) => {
    if (parent.childNodes[index] !== (old ?? fresh))
      parent.insertBefore(old ?? fresh, parent.childNodes[index] ?? null);
  });
}

/**
 * Changes only what differs, so that a refresh loses no focus, selection or click, and moves nothing under the pointer.
 * @type {(parent: Element, ...children: Child[]) => void}
 */
export function patch(parent, ...children) {
  const pointed = mouse && document.elementFromPoint(mouse.x, mouse.y);
  const top = pointed?.getBoundingClientRect().top ?? 0;
  const aimed = [pointed, document.querySelector(":focus-visible")].filter((element) => element !== null);
  updateChildren(parent, nodesOf(children), aimed);
  if (pointed?.isConnected && parent.contains(pointed)) scrollBy(0, pointed.getBoundingClientRect().top - top);
}

/** @type {(id: string, text?: string | null) => void} */
export function say(id, text) {
  $(id).hidden = !text;
  if ($(id).textContent !== text) $(id).textContent = text ?? "";
}

/** @type {(text: string) => HTMLElement} */
export const quiet = (text) => h("span", { class: "quiet" }, text);
/** @type {(state: string) => HTMLElement} */
export const badge = (state) => h("span", { class: `state ${state}` }, state);
/** @type {(choice: Values, ...children: Child[]) => HTMLElement} */
export const link = (choice, ...children) => h("a", { href: `#${queryOf(choice)}` }, ...children);
/** @type {(tone: string, ...children: Child[]) => HTMLElement} */
export const note = (tone, ...children) => h("p", { class: `note ${tone}` }, ...children);
/** @type {(id: string, title: string, ...children: Child[]) => HTMLElement} */
export const card = (id, title, ...children) => h("section", { id, class: "card" }, h("h2", {}, title), ...children);
/** @type {(whole: number, max: number, value?: number) => HTMLElement} */
export const bar = (whole, max, value = whole) =>
  h("span", {}, `${count(whole)} / ${count(max)}`, h("progress", { value, max: Math.max(max, 1) }));

/**
 * Each run that the text names is a link.
 * @type {(text: string) => Child[]}
 */
export const linked = (text) =>
  text.split(/\b((?:run|flow) \d+)\b/).map((part, at) => (at % 2 ? link({ run: part.split(" ")[1] }, part) : part));

/** @type {(time: string) => HTMLElement} */
export function moment(time) {
  const ahead = (Date.parse(time) - now()) / 1000;
  const span = duration(Math.max(Math.abs(ahead), 1));
  return h("time", { datetime: time, title: time }, ahead > 1 ? `in ${span}` : `${span} ago`);
}

/** @type {(id: string, terms: [string, Child][]) => HTMLElement} */
export const figures = (id, terms) =>
  h("dl", { id }, ...terms.map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value || "–"))));

/**
 * With `keys`, one for each row, the rows stay put while they are aimed at.
 * @type {(headings: string[], rows: Child[][], keys?: (string | number)[]) => HTMLElement}
 */
export function table(headings, rows, keys) {
  /** @type {(cells: Child[], at: number) => HTMLElement} */
  const row = (cells, at) =>
    h(
      "tr",
      { "data-key": keys?.[at] ?? at },
      ...cells.map((cell, column) => h("td", { "data-label": headings[column] }, cell)),
    );
  const head = h("thead", {}, h("tr", {}, ...headings.map((heading) => h("th", {}, heading))));
  // A list is of its URL, so that another page of it is not held back.
  const body = h("tbody", { "data-holds": !!keys, "data-key": location.hash }, ...rows.map(row));
  return h("table", {}, head, body);
}

/** @type {(name: string, label: string, attributes?: Attributes) => HTMLElement} */
export const field = (name, label, attributes = {}) => h("label", {}, label, h("input", { name, ...attributes }));
/** @type {(name: string, label: string) => HTMLElement} */
export const tick = (name, label) => h("label", { class: "tick" }, h("input", { name, type: "checkbox" }), label);

/** @type {(form: EventTarget | null) => Record<string, string>} */
export const valuesOf = (form) =>
  Object.fromEntries(
    [...new FormData(/** @type {HTMLFormElement} */ (form))].map(([name, value]) => [name, String(value)]),
  );
