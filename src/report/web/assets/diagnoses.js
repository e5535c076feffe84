// The list of diagnoses, grouped by cause, with the gravest first.

import { empty, html, remark } from "./dom.js";
import { counted, matches, number, timeOfDay } from "./format.js";

/** @import { Diagnosis, Severity, State, Status } from "./types.js" */

/** @type {Severity[]} */
export const SEVERITIES = ["error", "warning", "info"];
/** A group shows this many until it is selected or filtered. */
const PREVIEW = 2;

/**
 * What passes the filters, by cause. Groups keep their places as more arrive: a new cause comes
 * first within its severity. Within a group, the newest comes first.
 * @param {State} state
 */
export function grouped({ diagnoses, hidden, filter }) {
  /** @type {Map<string, Diagnosis[]>} */
  const groups = new Map();
  for (const diagnosis of diagnoses.filter((it) => !hidden.has(it.severity) && matches([it, causeOf(it)], filter))) {
    const key = `${diagnosis.severity} ${causeOf(diagnosis)}`;
    groups.set(key, [diagnosis, ...(groups.get(key) ?? [])]);
  }
  const newestFirst = [...groups.values()].reverse();
  return SEVERITIES.flatMap((severity) => newestFirst.filter((group) => group[0]?.severity === severity));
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
  return [...groups.map((group) => groupOf(group, state)), ...[forgotten, leftOut].map(remark)];
}

/**
 * @param {Diagnosis[]} group
 * @param {State} state
 */
function groupOf(group, { selected, filter, overview }) {
  const [first] = group;
  if (!first) return undefined;
  const { severity, rule, cause } = first;
  // The tally includes repeats whose count has not been printed yet.
  const tally = overview.status.causes.find((it) => it.severity === severity && causeOf(it) === causeOf(first));
  const count = Math.max(filter ? 0 : (tally?.count ?? 0), group.reduce((sum, it) => sum + it.count, 0));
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
