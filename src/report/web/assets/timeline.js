// A redelivery as a picture: one lane per message, with its deliveries and acks against AckWait.

import { html, numeric, svg, table } from "./dom.js";
import { duration, elapsed, number, timeOfDay } from "./format.js";

/** @import { Mark, Timeline } from "./types.js" */
/** @typedef {Mark & { at: number, name?: string, isEstimated?: boolean }} Placed A mark, with the milliseconds since the first. */
/** @typedef {(ms: number) => number} Scale */

const PLOT = { narrowest: 480, left: 84, margin: 36, top: 8, lane: 70, axis: 26 };
/** More copies than this would hide each other. */
const MOST_ESTIMATED = 100;
/** A label's width is not known before it is drawn, so this much is allowed for each character. */
const CHARACTER = 6.8;

/** Each kind's name, and its outline around the origin. */
const GLYPHS = {
  delivered: ["delivered", "M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0"],
  copy: ["copy", "M0-8 8 0 0 8-8 0z"],
  ack: ["ack", "M-5.5-5.5h11v11h-11z"],
  nak: ["nak", "M-7-6h14L0 7z"],
  "in-progress": ["in progress", "M-5-6.5 7 0-5 6.5z"],
  disconnected: ["disconnected", "M-7-4-4-7 0-3 4-7 7-4 3 0 7 4 4 7 0 3-4 7-7 4-3 0z"],
};

/**
 * @param {Timeline} timeline
 * @param {number} room
 */
export function drawTimeline({ marks, ack_wait_ms: ackWait }, room) {
  const start = marks.map((mark) => mark.time).sort()[0];
  if (!start) return undefined;
  const placed = marks.map((mark) => ({ ...mark, at: elapsed(start, mark.time) })).sort((a, b) => a.at - b.at);
  const sequences = [...new Set(marks.map((mark) => mark.sequence))].sort((a, b) => a - b);
  const drawn = placed.flatMap((mark) => eachCopy(mark, placed)).sort((a, b) => a.at - b.at);
  const width = Math.max(room, PLOT.narrowest);
  const last = Math.max(...drawn.map((mark) => mark.at)) || ackWait || 1;
  // A deadline far beyond the last event would squeeze all of them into one spot.
  const span = 1.04 * (ackWait && ackWait < 3 * last ? Math.max(last, ackWait) : last);
  /** @type {Scale} */
  const x = (ms) => PLOT.left + (Math.min(ms, span) / span) * (width - PLOT.margin - PLOT.left);
  const bottom = PLOT.top + sequences.length * PLOT.lane;

  const lanes = sequences.map((sequence, index) => {
    const own = drawn.filter((mark) => mark.sequence === sequence);
    return svg(
      "g",
      { class: "lane", transform: `translate(0 ${PLOT.top + (index + 0.5) * PLOT.lane})` },
      svg("text", { class: "name", x: PLOT.left - 20, y: 4 }, `#${sequence}`),
      svg("line", { class: "rail", x1: PLOT.left, x2: x(span) }),
      ...waiting(own, ackWait, x),
      ...events(own, x),
    );
  });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${bottom + PLOT.axis}`, role: "img", "aria-label": "The events below, on a time axis" },
    ...timeAxis(span, x, bottom),
    ...lanes,
  );
  return html("figure", { class: "timeline" }, picture, timelineKey(picture, ackWait), eventTable(placed));
}

/**
 * A mark that stands for several copies, as one for each. Those without a time are spread evenly.
 * @param {Placed} mark
 * @param {Placed[]} all
 * @returns {Placed[]}
 */
function eachCopy(mark, all) {
  if (!mark.copies) return [mark];
  const { count, earlier, times } = mark.copies;
  const timed = times.map((time, index) => {
    const name = `copy ${number(index === times.length - 1 ? count : earlier + index + 1)}`;
    return { ...mark, time, at: mark.at + elapsed(mark.time, time), name, label: name };
  });
  /** @type {(total: number, from?: Placed, to?: Placed) => Placed[]} */
  const spread = (total, from = mark, to = mark) =>
    Array.from({ length: Math.min(total, MOST_ESTIMATED) }, (_, index) => {
      const share = (index + 1) / (Math.min(total, MOST_ESTIMATED) + 1);
      return { ...mark, at: from.at + share * (to.at - from.at), name: "", isEstimated: true };
    });
  const delivery = all.find((it) => it.what === "delivered" && it.sequence === mark.sequence);
  return [...spread(earlier, delivery), ...timed, ...spread(count - earlier - times.length, timed.at(-2), timed.at(-1))];
}

/**
 * @param {number} span
 * @param {Scale} x
 * @param {number} bottom
 */
function timeAxis(span, x, bottom) {
  const unit = span > 4 * 3600e3 ? 3600e3 : span > 240e3 ? 60e3 : 1;
  const magnitude = unit * 10 ** Math.floor(Math.log10(span / unit / 8));
  const step = magnitude * ([1, 2, 5].find((factor) => span / (magnitude * factor) <= 8) ?? 10);
  return Array.from({ length: Math.floor(span / step) + 1 }, (_, index) => index * step).flatMap((ms) => [
    svg("line", { class: "grid", x1: x(ms), x2: x(ms), y1: PLOT.top, y2: bottom }),
    svg("text", { class: "tick", x: x(ms), y: bottom + 16 }, duration(ms)),
  ]);
}

/**
 * The time that the server allows for the first delivery's ack, and how far it was overrun.
 * Later copies get no bar, since a back-off may give each another deadline.
 * @param {Placed[]} marks One message's.
 * @param {number | undefined} ackWait
 * @param {Scale} x
 */
function waiting(marks, ackWait, x) {
  const delivered = marks.find((mark) => mark.what === "delivered");
  if (!delivered || !ackWait) return [];
  let deadline = delivered.at + ackWait;
  for (const mark of marks) {
    if (mark.what === "in-progress" && mark.at <= deadline) deadline = mark.at + ackWait;
  }
  const answer = marks.find((mark) => mark.what === "ack" || mark.what === "nak");
  const end = (answer ?? marks.at(-1) ?? delivered).at;
  // Only a copy proves that the server gave up waiting.
  const isOverdue = end > deadline && marks.some((mark) => mark.what === "copy");
  const isInView = x(deadline) < x(Infinity);
  const places = marks.map((mark) => x(mark.at));
  return [
    bar("allowed", x(delivered.at), x(deadline), `AckWait ${duration(ackWait)}${isInView ? "" : " →"}`, places),
    isOverdue && bar("overdue", x(deadline), x(end), answer ? `${duration(end - deadline)} too late` : "overdue", places),
    isInView && svg("line", { class: "deadline", x1: x(deadline), x2: x(deadline), y1: -14, y2: 14 }),
  ];
}

/**
 * A stretch of a lane, with a caption in the widest gap between its marks, if that holds it.
 * @param {string} kind
 * @param {number} from
 * @param {number} to
 * @param {string} caption
 * @param {number[]} marks Their places, in order.
 */
function bar(kind, from, to, caption, marks) {
  const edges = [from, ...marks.filter((place) => place > from && place < to)];
  const gaps = edges.map((left, index) => ({ left, width: (edges[index + 1] ?? to) - left }));
  const gap = gaps.reduce((widest, next) => (next.width > widest.width ? next : widest));
  return svg(
    "g",
    { class: kind },
    svg("rect", { x: from, y: -11, width: to - from, height: 22, rx: 3 }, svg("title", {}, caption)),
    gap.width > caption.length * CHARACTER + 16 && svg("text", { x: gap.left + gap.width / 2, y: 4 }, caption),
  );
}

/**
 * Each mark, named above or below the lane where there is room.
 * @param {Placed[]} marks One message's.
 * @param {Scale} x
 */
function events(marks, x) {
  const rows = [{ y: -18, free: 0 }, { y: 27, free: 0 }];
  return marks.map((mark) => {
    const [kind = "", outline] = GLYPHS[mark.what];
    const name = mark.name ?? kind;
    const half = (name.length * CHARACTER) / 2;
    const row = name && rows.find(({ free }) => x(mark.at) - half >= free);
    if (row) row.free = x(mark.at) + half + 4;
    return svg(
      "g",
      { class: `mark ${mark.what}${mark.isEstimated ? " estimated" : ""}`, transform: `translate(${x(mark.at)} 0)` },
      svg("title", {}, mark.isEstimated ? "a copy whose time was not kept" : `${timeOfDay(mark.time)} ${mark.label || name}`),
      svg("path", { d: outline }),
      row && svg("text", { y: row.y }, name),
    );
  });
}

/**
 * Explains the bars that the picture has.
 * @param {Element} picture
 * @param {number | undefined} ackWait
 */
function timelineKey(picture, ackWait) {
  const estimated = picture.querySelector(".estimated") && html("span", {}, "◇ a copy whose time was not kept");
  if (!ackWait) return html("p", { class: "key" }, html("span", {}, "AckWait was not seen, so no deadline is drawn."), estimated);
  const meanings = { allowed: `within the AckWait of ${duration(ackWait)}`, overdue: "past the deadline, without an ack" };
  const drawn = Object.entries(meanings).filter(([kind]) => picture.querySelector(`.${kind}`));
  return html("p", { class: "key" }, ...drawn.map(([kind, meaning]) => html("span", { class: `swatch ${kind}` }, meaning)), estimated);
}

/** @param {Placed[]} marks */
function eventTable(marks) {
  const rows = marks.map((mark) => {
    const [name, outline] = GLYPHS[mark.what];
    const glyph = svg("svg", { viewBox: "-9 -9 18 18", "aria-hidden": "true" }, svg("path", { d: outline }));
    const event = html("span", { class: `mark ${mark.what}` }, glyph, name);
    const after = mark.at ? `+${duration(mark.at)}` : timeOfDay(mark.time);
    return { cells: [after, `#${mark.sequence}`, event, mark.label !== name && mark.label] };
  });
  return table([numeric("When"), ["Message", "code"], ["Event", "short"], ["", "wide"]], rows);
}
