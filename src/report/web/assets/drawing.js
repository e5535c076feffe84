// Boxes in columns, with links from left to right.

import { svg } from "./dom.js";
import { counted, number } from "./format.js";

/**
 * @typedef {object} Box
 * @property {number} column
 * @property {string} name
 * @property {string} [kind]
 * @property {number} [count]
 * @property {string} [detail]
 * @property {string} [alert]
 * @property {boolean} [isVague] It stands for something that was not seen, or not listed.
 */
/** @typedef {{ boxes: Box[], links: { from: Box, to: Box, count: number }[] }} Drawing */

const COLUMNS = [
  { x: 16, width: 220 },
  { x: 296, width: 290 },
  { x: 646, width: 200 },
  { x: 906, width: 298 },
];
const CANVAS = { width: 1220, margin: 12, row: 50, box: 42, padding: 10 };
/** The widths of a character of a name and of a detail. */
const GLYPH = { name: 7.6, detail: 6.1 };

/** @param {string[]} headings */
export function drawingHead(headings) {
  const texts = COLUMNS.map(({ x }, index) => svg("text", { x, y: 21 }, headings[index]));
  return svg("svg", { class: "head", viewBox: `0 0 ${CANVAS.width} 32` }, ...texts);
}

/** @param {Drawing} content */
export function drawing({ boxes, links }) {
  const rows = COLUMNS.map(() => 0);
  /** @type {Map<Box, { left: number, right: number, top: number }>} */
  const places = new Map();
  for (const box of boxes) {
    const { x = 0, width = 0 } = COLUMNS[box.column] ?? {};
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
    const [passed, filled = 0] = [COLUMNS[from.column + 1], rows[from.column + 1]];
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
  const viewBox = `0 0 ${CANVAS.width} ${lowest + CANVAS.box + CANVAS.margin}`;
  return svg("svg", { class: "drawing", viewBox }, ...paths, ...boxes.map((box) => drawBox(box, place(box))));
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
 * @param {Box} box
 * @param {{ left: number, right: number, top: number }} place
 */
function drawBox({ name, kind, count, detail, alert, isVague }, { left, right, top }) {
  const [width, x] = [right - left, CANVAS.padding];
  const figure = count === undefined ? "" : number(count);
  const below = [alert, kind === "consumer" && "consumer", detail].filter(Boolean).join(" · ");
  const room = width - 2 * x;
  const classes = ["box", kind, alert && "dead-end", isVague && "vague"].filter(Boolean).join(" ");
  // An inner svg clips its text, whatever the width of its characters.
  return svg(
    "svg",
    { class: classes, x: left, y: top, width, height: CANVAS.box },
    svg("title", {}, [name, below].filter(Boolean).join(" · ")),
    svg("rect", { x: 0.5, y: 0.5, width: width - 1, height: CANVAS.box - 1, rx: 6 }),
    svg("svg", { width: width - x - figure.length * GLYPH.name }, svg("text", { class: "name", x, y: below ? 18 : 25 }, shortened(name, room / GLYPH.name - figure.length - 1))),
    svg("text", { class: "figure", x: width - x, y: below ? 18 : 25 }, figure),
    svg("text", { class: "below", x, y: 34 }, shortened(alert ?? below, room / GLYPH.detail, 0)),
  );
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
