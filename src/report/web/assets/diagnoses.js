// The list of diagnoses, grouped by incident or cause, with the gravest first.

import { empty, html, remark } from "./dom.js";
import { counted, elapsed, matches, number, timeOfDay } from "./format.js";
import { isSymptom, stateOf } from "./incidents.js";

/** @import { Diagnosis, Severity, State, Status } from "./types.js" */

/** @type {Severity[]} */
export const SEVERITIES = ["error", "warning", "info"];
/** A group shows this many until it is selected or filtered. */
const PREVIEW = 2;

/** @param {Severity} severity */
export function severityNoun(severity) {
  return severity === "info" ? "notice" : severity;
}

/** @param {State} state */
export function passing({ diagnoses, hidden, filter }) {
  return diagnoses.filter((it) => !hidden.has(it.severity) && matches([it, causeOf(it)], filter));
}

/**
 * What passes the filters, by incident or else by cause. Groups keep their places as more arrive:
 * a new one comes first within its severity, but after the incidents. A cause has its newest first.
 * An incident reads in order, and then come its symptoms.
 * @param {State} state
 */
export function grouped(state) {
  const keyOf = (/** @type {Diagnosis} */ it) => it.incident ?? `${it.severity} ${causeOf(it)}`;
  const newestFirst = [...Map.groupBy(passing(state), keyOf)].reverse();
  const incidents = newestFirst.flatMap(([key, group]) => (typeof key === "number" ? [group.sort(asTold)] : []));
  const causes = newestFirst.flatMap(([key, group]) => (typeof key === "number" ? [] : [group.reverse()]));
  return SEVERITIES.flatMap((severity) => [...incidents, ...causes].filter((group) => worstOf(group) === severity));
}

/**
 * A fault that took long to prove is printed after later ones.
 * @param {Diagnosis} a
 * @param {Diagnosis} b
 */
function asTold(a, b) {
  return Number(isSymptom(a)) - Number(isSymptom(b)) || elapsed(b.time, a.time);
}

/** @param {Diagnosis[]} group */
export function worstOf(group) {
  return SEVERITIES.find((severity) => group.some((it) => it.severity === severity)) ?? "info";
}

/** @param {Diagnosis[]} lines */
function totalOf(lines) {
  return lines.reduce((sum, it) => sum + it.count, 0);
}

/** @param {{ rule: string, cause?: string }} it */
function causeOf({ rule, cause }) {
  return `${rule}/${cause}`;
}

/** @param {State} state */
export function diagnosesView(state) {
  const groups = grouped(state);
  const { status } = state.overview;
  // These are counted, but neither printed nor kept.
  const unprinted = status.causes.filter((it) => SEVERITIES.indexOf(it.severity) > SEVERITIES.indexOf(status.min_severity));
  const leftOut = unprinted.length > 0 && `Findings below --min-severity ${status.min_severity} are counted, but not listed.`;
  if (state.diagnoses.length === 0) return [leftOut ? empty("Nothing to list", leftOut) : nothingFound(status, state.link === "file")];
  if (groups.length === 0) return [empty("Nothing matches", "No diagnosis passes the filter and the chosen severities.")];
  const forgotten = state.forgotten > 0 && `Older ones no longer kept: ${number(state.forgotten)}.`;
  return [...groups.map((group) => (group[0]?.incident ? incidentOf : groupOf)(group, state)), ...[forgotten, leftOut].map(remark)];
}

/**
 * @param {Diagnosis[]} group
 * @param {State} state
 */
function groupOf(group, { selected, filter, overview, diagnoses }) {
  const [first] = group;
  if (!first) return undefined;
  const { severity, rule, cause } = first;
  // The tally includes repeats whose count has not been printed yet.
  const tally = overview.status.causes.find((it) => it.severity === severity && causeOf(it) === causeOf(first));
  // It includes the symptoms of incidents too, which are counted there.
  const isShared = diagnoses.some((it) => isSymptom(it) && it.severity === severity && causeOf(it) === causeOf(first));
  const count = Math.max(filter || isShared ? 0 : (tally?.count ?? 0), totalOf(group));
  const shown = filter || group.some((it) => it.id === selected?.id) ? group : group.slice(0, PREVIEW);
  const next = group[shown.length];
  return html(
    "section",
    { class: `group ${severity}` },
    html("h2", {}, html("b", { title: severity }, rule), html("span", {}, cause), html("span", { class: "count" }, number(count))),
    ...shown.map((diagnosis) => entryOf(diagnosis, diagnosis.id === selected?.id)),
    next && html("a", { class: "rest", href: `#diagnoses/${next.id}` }, `${number(group.length - shown.length)} earlier`),
  );
}

/**
 * Its symptoms are one line, until one of them is selected or filtered for.
 * @param {Diagnosis[]} group
 * @param {State} state
 */
function incidentOf(group, { selected, filter, overview }) {
  const incident = overview.status.incidents.find((it) => it.incident === group[0]?.incident);
  const symptoms = group.filter(isSymptom);
  const isUnfolded = filter || symptoms.some((it) => it.id === selected?.id);
  const entries = (/** @type {Diagnosis[]} */ lines) => lines.map((it) => entryOf(it, it.id === selected?.id));
  const rules = [...new Set(symptoms.map((it) => it.rule))].join(", ");
  return html(
    "section",
    { class: `group incident ${worstOf(group)}` },
    html("h2", {}, html("b", {}, `Incident ${group[0]?.incident}`), html("span", {}), incident && html("span", { class: incident.ended ? "badge over" : "badge" }, stateOf(incident))),
    ...entries(group.filter((it) => !isSymptom(it))),
    symptoms[0] && html("a", { class: "rest", href: `#diagnoses/${symptoms[0].id}` }, `${counted(totalOf(symptoms), "symptom")}: ${rules}`),
    isUnfolded && html("div", { class: "symptoms info" }, ...entries(symptoms)),
  );
}

/**
 * @param {Diagnosis} diagnosis
 * @param {boolean} isSelected
 */
function entryOf({ id, summary, time, client, count }, isSelected) {
  const byline = [timeOfDay(time), client && (client.name ?? client.address), count > 1 && counted(count, "time")];
  return html(
    "a",
    { class: "entry", href: `#diagnoses/${id}`, "aria-current": isSelected && "true" },
    html("span", {}, summary),
    html("small", {}, byline.filter(Boolean).join(" · ")),
  );
}

/**
 * Says why the list is empty, since "no problems" is true only of traffic that was read.
 * @param {Status} status
 * @param {boolean} isFile
 */
function nothingFound({ totals, listen }, isFile) {
  if (totals.understood_connections > 0) {
    const operations = counted(totals.from_clients.operations + totals.from_servers.operations, "operation");
    return empty(
      "No diagnoses",
      `Checked ${operations} on ${counted(totals.understood_connections, "connection")}.`,
      !isFile && "When something goes wrong, it appears here by itself, with its cause and a fix.",
    );
  }
  if (isFile || totals.tls_connections > 0) return empty("Nothing was checked", "No readable NATS traffic was found.");
  if (!listen) return empty("Waiting for traffic", "Start proxies with --report-to, and connect clients through them.");
  // A proxy that listens on every address is reached by the name that reached this page.
  const address = listen.replace(/^(0\.0\.0\.0|\[::\])/, location.hostname);
  return empty(
    "Waiting for traffic",
    "Point a client at the proxy instead of at the server:",
    html("code", {}, `nats --server nats://${address} stream ls`),
    "Diagnoses appear here by themselves. Healthy traffic gives none.",
  );
}
