// Building the page. Every string becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | false | undefined>} Attributes */

/** Controls, and the invisible characters that break lines or reorder what is shown. */
const TREACHEROUS = /[\p{Cc}\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/gu;

/** @param {string} text */
function harmless(text) {
  return text.replace(TREACHEROUS, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => (child ? [typeof child === "string" ? harmless(child) : child] : []));
}

/**
 * @param {Element} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, harmless(String(value)));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Gives an element new children, changing only what differs, so that focus, selection and
 * scrolling outlive an update.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  patch(element, html("div", {}, ...children));
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function patch(shown, wanted) {
  const old = [...shown.childNodes];
  const fresh = [...wanted.childNodes];
  old.slice(fresh.length).forEach((node) => node.remove());
  fresh.forEach((node, index) => {
    const present = old[index];
    if (!present) shown.append(node);
    else if (present.isEqualNode(node)) return;
    else if (present instanceof Element && node instanceof Element && present.tagName === node.tagName) {
      present.getAttributeNames().filter((name) => !node.hasAttribute(name)).forEach((name) => present.removeAttribute(name));
      for (const { name, value } of node.attributes) present.setAttribute(name, value);
      patch(present, node);
    } else present.replaceWith(node);
  });
}

/**
 * @param {(string | [Child, string])[]} headings Each is a text, or a heading and the column's class.
 * @param {{ key?: string, kind?: string | false, cells: Child[] }[]} rows
 */
export function table(headings, rows) {
  /** @type {[Child, string?][]} */
  const columns = headings.map((heading) => (typeof heading === "string" ? [heading] : heading));
  const head = columns.map(([text, kind]) => html("th", { scope: "col", class: kind }, text));
  const body = rows.map(({ key, kind, cells }) =>
    html("tr", { class: kind, "data-key": key }, ...cells.map((cell, index) => html("td", { class: columns[index]?.[1] }, cell))),
  );
  const whole = html("table", {}, html("thead", {}, html("tr", {}, ...head)), html("tbody", {}, ...body));
  return html("div", { class: "sheet" }, whole);
}

/**
 * A cell's value, with quieter lines below it.
 * @param {Child} main
 * @param {Child[]} below
 */
export function stacked(main, ...below) {
  return html("div", {}, main, ...below.map((line) => line && html("small", {}, line)));
}

/**
 * A line of small print below a view, if there is one.
 * @param {string | false} text
 */
export function remark(text) {
  return text && html("p", { class: "remark" }, text);
}

/**
 * What a view shows when it has nothing to list.
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return html("div", { class: "empty" }, html("h1", {}, title), ...advice.map((it) => it && html("p", {}, it)));
}

/**
 * The heading of a column of numbers.
 * @param {string} text
 * @returns {[string, string]}
 */
export function numeric(text) {
  return [text, "number"];
}

/**
 * A name whose middle is not drawn if it is too long. It is still selected and copied whole.
 * @param {string | undefined} name
 * @param {number} room In characters.
 */
export function abbreviated(name, room) {
  const characters = [...(name ?? "")];
  if (characters.length <= room) return name;
  const tail = Math.floor(room / 3);
  const [start, end] = [characters.splice(0, room - tail - 1), characters.splice(-tail)];
  return html("abbr", { title: name }, start.join(""), html("span", { class: "elided" }, characters.join("")), end.join(""));
}
