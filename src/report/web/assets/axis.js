// When things happened: incidents as spans, and a mark for each diagnosis, on one time axis.

import { html, svg } from "./dom.js";
import { SEVERITIES, dateAndTime, severityNoun, timeOfDay } from "./format.js";
import { isSymptom, stateOf } from "./incidents.js";
import { worstOf } from "./listing.js";
import { addressOf } from "./scope.js";

/** @import { Diagnosis, Incident, State } from "./types.js" */
/** @typedef {(time: string) => number} Place In percent of the axis. */

const ROW = 16;
const BANNER = 22;
/** Seconds between ticks. */
const STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const MOST_TICKS = 6;
const SHORTEST_MS = 4000;
/** Marks that are nearer than this, in percent of the axis, would hide each other. */
const GRAIN = 0.1;

/** @param {State} state */
export function axisOf(state) {
  const { diagnoses, overview, selected, listed } = state;
  const { incidents } = overview.status;
  const times = [
    ...diagnoses.flatMap((it) => [it.time, it.folded?.since]),
    ...incidents.flatMap((it) => [it.began, it.ended]),
  ];
  if (times.length === 0) return undefined;
  // A proxy may have run for weeks, which would squeeze what it found into one spot.
  if (state.link === "file") times.push(...overview.clients.listed.flatMap((it) => [it.first_seen, it.last_seen]));
  const [from, to] = padded(times.flatMap((time) => (time ? [Date.parse(time)] : [])));
  /** @type {Place} */
  const x = (time) => (100 * (Date.parse(time) - from)) / (to - from);

  const rows = SEVERITIES.filter((severity) => diagnoses.some((it) => it.severity === severity));
  const top = incidents.length > 0 ? BANNER : 2;
  const bottom = top + rows.length * ROW + 2;
  const y = (/** @type {Diagnosis["severity"]} */ severity) => top + (rows.indexOf(severity) + 0.5) * ROW;
  const names = rows.map((severity) => svg("text", { x: 58, y: y(severity) + 4 }, `${severityNoun(severity)}s`));
  const dots = new Map(listed.map((it) => [it.id === selected?.id || `${it.severity} ${!it.folded} ${Math.round(x(it.time) / GRAIN)}`, it]));
  const picture = svg(
    "svg",
    { class: "plot", height: bottom + 18, role: "group", "aria-label": "Incidents and diagnoses over time" },
    ...clockTicks(from, to).flatMap(([time, label]) => [
      svg("line", { class: "grid", x1: `${x(time)}%`, x2: `${x(time)}%`, y2: bottom }),
      svg("text", { x: `${x(time)}%`, y: bottom + 14 }, label),
    ]),
    ...incidents.map((incident, index) => spanOf(incident, incidents[index + 1], diagnoses, x, bottom)),
    ...[...dots.values()].map((it) => dotOf(it, state, x, y(it.severity))),
  );
  return html("figure", { class: "axis" }, svg("svg", { class: "names", width: 64, height: bottom }, ...names), picture);
}

/**
 * @param {number[]} times
 * @returns {[number, number]}
 */
function padded(times) {
  const [first, last] = [times.reduce((a, b) => Math.min(a, b)), times.reduce((a, b) => Math.max(a, b))];
  const margin = Math.max(0.04 * (last - first), (SHORTEST_MS - (last - first)) / 2);
  return [first - margin, last + margin];
}

/**
 * Round times of day, each with its label. None is so near an end that the label would be cut.
 * @param {number} from
 * @param {number} to
 * @returns {[string, string][]}
 */
function clockTicks(from, to) {
  const least = (to - from) / 1000 / MOST_TICKS;
  const step = 1000 * (STEPS.find((seconds) => seconds >= least) ?? Math.ceil(least / 86400) * 86400);
  const edge = 0.04 * (to - from);
  const first = Math.ceil((from + edge) / step);
  return Array.from({ length: Math.floor((to - edge) / step) - first + 1 }, (_, index) => {
    const time = new Date((first + index) * step).toISOString();
    return [time, step >= 10800e3 ? dateAndTime(time).slice(5, 16) : timeOfDay(time).slice(0, step >= 60e3 ? 5 : 8)];
  });
}

/**
 * @param {Incident} incident
 * @param {Incident | undefined} next
 * @param {Diagnosis[]} diagnoses
 * @param {Place} x
 * @param {number} height
 */
function spanOf(incident, next, diagnoses, x, height) {
  const own = diagnoses.filter((it) => it.incident === incident.incident);
  const fault = own.find((it) => !isSymptom(it));
  const [left, right] = [x(incident.began), incident.ended ? x(incident.ended) : 100];
  const label = `Incident ${incident.incident} · ${stateOf(incident)}`;
  // An inner svg cuts the label off where the next one begins.
  const room = Math.max(0, (next ? x(next.began) : 100) - left);
  return svg(
    "a",
    { class: `span ${worstOf(own)}`, href: fault && addressOf(undefined, fault.id) },
    svg("title", {}, `${label}: ${incident.summary}`),
    svg("rect", { x: `${left}%`, width: `${Math.max(right - left, 0.2)}%`, height }),
    svg("svg", { x: `${left}%`, width: `${room}%` }, svg("text", { x: 6, y: 15 }, label)),
  );
}

/**
 * Folded repeats are a stroke from the first to the latest.
 * @param {Diagnosis} diagnosis
 * @param {State} state
 * @param {Place} x
 * @param {number} y
 */
function dotOf({ id, time, folded, severity, summary }, { selected, scope }, x, y) {
  const isSelected = id === selected?.id;
  return svg(
    "a",
    { class: `dot ${severity}`, href: addressOf(scope, id), tabindex: -1, "aria-current": isSelected && "true" },
    svg("title", {}, `${timeOfDay(time)} ${summary}`),
    folded && svg("line", { x1: `${x(folded.since)}%`, x2: `${x(time)}%`, y1: y, y2: y }),
    svg("circle", { cx: `${x(time)}%`, cy: y, r: isSelected ? 6 : 4.5 }),
  );
}
