// Boxes in columns, with links from left to right.

import { svg } from "./dom.js";
import { counted, number } from "./format.js";
import { addressOf, findingsOf } from "./scope.js";

/** @import { Scope, State } from "./types.js" */

/**
 * @typedef {object} Box
 * @property {number} column
 * @property {string} name
 * @property {string} [kind]
 * @property {number} [count]
 * @property {string} [detail]
 * @property {string} [alert]
 * @property {boolean} [isVague] It stands for something that was not seen, or not listed.
 * @property {Scope} [scope] Whose diagnoses it opens.
 */
/** @typedef {{ boxes: Box[], links: { from: Box, to: Box, count: number }[] }} Drawing */

/** Each column's share of what the gaps leave. */
const COLUMNS = [0.22, 0.28, 0.21, 0.29];
const CANVAS = { narrowest: 940, widest: 1500, side: 16, gap: 44, margin: 12, row: 50, box: 42, padding: 10 };
/** The widths of a character of a name and of a detail. */
const GLYPH = { name: 7.6, detail: 6.1 };

/** @param {number} room */
function columnsIn(room) {
  const whole = Math.min(Math.max(room, CANVAS.narrowest), CANVAS.widest);
  const widths = COLUMNS.map((share) => Math.round(share * (whole - 2 * CANVAS.side - (COLUMNS.length - 1) * CANVAS.gap)));
  const columns = widths.map((width, index) => ({ width, x: widths.slice(0, index).reduce((x, before) => x + before + CANVAS.gap, CANVAS.side) }));
  return { whole, columns };
}

/**
 * @param {string[]} headings
 * @param {number} room
 */
export function drawingHead(headings, room) {
  const { whole, columns } = columnsIn(room);
  return svg("svg", { class: "head", width: whole, height: 32 }, ...columns.map(({ x }, index) => svg("text", { x, y: 21 }, headings[index])));
}

/**
 * @param {Drawing & { key: string }} content
 * @param {State} state
 */
export function drawing({ key, boxes, links }, state) {
  const { whole, columns } = columnsIn(state.width);
  const rows = COLUMNS.map(() => 0);
  /** @type {Map<Box, { left: number, right: number, top: number }>} */
  const places = new Map();
  for (const box of boxes) {
    const { x = 0, width = 0 } = columns[box.column] ?? {};
    const row = rows[box.column] ?? 0;
    rows[box.column] = row + 1;
    places.set(box, { left: x, right: x + width, top: CANVAS.margin + row * CANVAS.row });
  }
  const place = (/** @type {Box} */ box) => places.get(box) ?? { left: 0, right: 0, top: 0 };
  let lowest = CANVAS.margin + (Math.max(...rows) - 1) * CANVAS.row;

  const paths = links.map(({ from, to, count }) => {
    const [start, end] = [place(from), place(to)];
    const points = [[start.right, start.top]];
    // A link that passes a column goes below the boxes in it.
    const [passed, filled = 0] = [columns[from.column + 1], rows[from.column + 1]];
    if (passed && to.column > from.column + 1) {
      const top = Math.max(end.top, CANVAS.margin + filled * CANVAS.row);
      lowest = Math.max(lowest, top);
      points.push([passed.x, top], [passed.x + passed.width, top]);
    }
    const width = Math.min(1.2 + 0.7 * Math.log10(count + 1), 6);
    const title = svg("title", {}, `${from.name} → ${to.name}: ${counted(count, "message")}`);
    const attributes = { class: count > 0 ? "link" : "link unused", d: curve([...points, [end.left, end.top]]), "stroke-width": width.toFixed(1) };
    return svg("path", attributes, title);
  });
  const attributes = { class: "drawing", width: whole, height: lowest + CANVAS.box + CANVAS.margin, "data-key": key };
  return svg("svg", attributes, ...paths, ...boxes.map((box) => drawBox(box, place(box), state)));
}

/** @param {number[][]} points The tops of the boxes whose middles it joins. */
function curve(points) {
  const steps = points.map(([x = 0, top = 0], index) => {
    const [before = 0, topBefore = 0] = points[index - 1] ?? [];
    const [bend, y] = [(before + x) / 2, top + CANVAS.box / 2];
    return index === 0 ? `M${x} ${y}` : `C${bend} ${topBefore + CANVAS.box / 2} ${bend} ${y} ${x} ${y}`;
  });
  return steps.join("");
}

/**
 * What a box says, before it is shortened to fit.
 * @param {Box} box
 * @param {State} state
 */
export function captionsOf({ name, kind, count, detail, alert, scope }, state) {
  const found = scope && findingsOf(scope, state);
  const below = [alert, kind === "consumer" && "consumer", detail].filter(Boolean).join(" · ");
  return { name, figure: count === undefined ? "" : number(count), below, flag: found?.words[0] ?? "", found };
}

/**
 * @param {Box} box
 * @param {{ left: number, right: number, top: number }} place
 * @param {State} state
 */
function drawBox(box, { left, right, top }, state) {
  const { kind, alert, isVague, scope } = box;
  const { name, figure, below, flag, found } = captionsOf(box, state);
  const [width, x] = [right - left, CANVAS.padding];
  const [room, y] = [width - 2 * x, below || flag ? 18 : 25];
  const classes = ["box", kind, alert && "dead-end", isVague && "vague"].filter(Boolean).join(" ");
  // An inner svg clips its text, whatever the width of its characters.
  const drawn = svg(
    "svg",
    { class: classes, x: left, y: top, width, height: CANVAS.box },
    svg("title", {}, [name, below, found?.words.join(", ")].filter(Boolean).join(" · ")),
    svg("rect", { x: 0.5, y: 0.5, width: width - 1, height: CANVAS.box - 1, rx: 6 }),
    svg("svg", { width: width - x - figure.length * GLYPH.name }, svg("text", { class: "name", x, y }, shortened(name, room / GLYPH.name - figure.length - 1))),
    svg("text", { class: "figure", x: width - x, y }, figure),
    svg("text", { class: "below", x, y: 34 }, shortened(alert ?? below, room / GLYPH.detail - (flag ? flag.length + 2 : 0), 0)),
    found && svg("text", { class: `flag ${found.worst}`, x: width - x, y: 34 }, flag),
  );
  return scope ? svg("a", { href: addressOf(scope) }, drawn) : drawn;
}

/**
 * Names tend to differ at their ends, so by default the middle is left out.
 * @param {string} text
 * @param {number} room In characters.
 * @param {number} tail
 */
function shortened(text, room, tail = Math.floor(room / 3)) {
  const characters = [...text];
  if (characters.length <= room) return text;
  return [...characters.slice(0, room - tail - 1), "…", ...characters.slice(characters.length - tail)].join("");
}
