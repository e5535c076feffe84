// Which diagnoses are listed, and in what order.

import { detailOf } from "./detail.js";
import { matcherOf, wordsIn } from "./filter.js";
import { SEVERITIES, causeOf, counted, elapsed } from "./format.js";
import { isSymptom } from "./incidents.js";
import { countWithin } from "./scope.js";

/** @import { Choices, Data, Diagnosis, Group } from "./types.js" */

/** Thousands of diagnoses take seconds to read, and the page must answer meanwhile. */
const READING_MS = 300;
/**
 * All that a diagnosis shows, in the list and once it is opened.
 * @type {WeakMap<Diagnosis, string>}
 */
const WORDS = new WeakMap();

/**
 * What passes the scope, the severities and the filter, and how many the filter has yet to read.
 * @param {Data & Choices} state
 */
export function passing(state) {
  const chosen = state.diagnoses.filter((it) => !state.hidden.has(it.severity) && countWithin(it, state) > 0);
  if (!state.filter) return { listed: chosen, unread: 0 };
  const unread = chosen.filter((it) => !WORDS.has(it));
  const until = performance.now() + READING_MS;
  for (let next = unread.pop(); next; next = performance.now() < until ? unread.pop() : undefined) {
    const { count, incident } = next;
    WORDS.set(next, wordsIn([count > 1 && counted(count, "time"), !!incident && `Incident ${incident}`, ...detailOf(next, { ...state, scope: undefined })]));
  }
  const matches = matcherOf(state.filter);
  return { listed: chosen.filter((it) => matches(WORDS.get(it) ?? "")), unread: unread.length };
}

/**
 * By incident or else by cause. Groups keep their places as more arrive: a new one comes first
 * within its severity, but after the incidents. A cause has its newest first. An incident reads
 * in order, and then come its symptoms.
 * @param {Diagnosis[]} lines
 * @returns {Group[]}
 */
export function grouped(lines) {
  const newestFirst = [...Map.groupBy(lines, groupKey)].reverse().map(([key, lines]) => ({ key, lines }));
  const incidents = newestFirst.filter(({ lines }) => lines[0]?.incident);
  const causes = newestFirst.filter(({ lines }) => !lines[0]?.incident);
  for (const { lines } of incidents) lines.sort(asTold);
  for (const { lines } of causes) lines.reverse();
  return SEVERITIES.flatMap((severity) => [...incidents, ...causes].filter(({ lines }) => worstOf(lines) === severity));
}

/** @param {Diagnosis} line */
function groupKey(line) {
  return line.incident ? `incident ${line.incident}` : `${line.severity} ${causeOf(line)}`;
}

/**
 * A fault that took long to prove is printed after later ones.
 * @param {Diagnosis} a
 * @param {Diagnosis} b
 */
function asTold(a, b) {
  return Number(isSymptom(a)) - Number(isSymptom(b)) || elapsed(b.time, a.time);
}

/**
 * The groups as they are `shown`, for as long as nothing in them may move. A verdict takes the
 * very place of its `undecided`, new groups go last, and other newcomers wait.
 * @param {Group[]} shown
 * @param {Diagnosis[]} lines
 * @returns {Group[]}
 */
export function heldInPlace(shown, lines) {
  const byLink = new Map(lines.flatMap((line) => idsOf(line).map((id) => [id, line])));
  const held = shown.map(({ key, lines }) => ({ key, lines: lines.map((it) => byLink.get(it.id) ?? it) }));
  const [placed, keys] = [new Set(held.flatMap((group) => group.lines)), new Set(held.map((group) => group.key))];
  return [...held, ...grouped(lines.filter((it) => !placed.has(it) && !keys.has(groupKey(it))))];
}

/**
 * Those of the lines that it has replaced, and then its own.
 * @param {Diagnosis} line
 */
export function idsOf({ id, earlier_ids: earlier = [] }) {
  return [...earlier, id];
}

/** @param {Diagnosis[]} lines */
export function worstOf(lines) {
  return SEVERITIES.find((severity) => lines.some((it) => it.severity === severity)) ?? "info";
}
