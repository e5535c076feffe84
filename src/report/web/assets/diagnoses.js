// The list of diagnoses, grouped by incident or cause, with the gravest first.

import { abbreviated, empty, html, remark } from "./dom.js";
import { SEVERITIES, applicationOf, causeOf, counted, number, timeOfDay } from "./format.js";
import { isSymptom, stateOf } from "./incidents.js";
import { idsOf, worstOf } from "./listing.js";
import { addressOf, countWithin, isWithin, membersOf, scopeName, totalOf } from "./scope.js";

/** @import { Diagnosis, Group, State, Status } from "./types.js" */

/** A group shows this many until it is selected or filtered, and then opens by this many. */
const [PREVIEW, STEP] = [2, 100];
/**
 * How far each group has been opened. None closes again, which would move those below it.
 * @type {Map<string, number>}
 */
const OPENED = new Map();

/** @param {State} state */
export function diagnosesView(state) {
  const { groups, scope, overview: { status } } = state;
  // These are counted, but neither printed nor kept.
  const unprinted = status.causes.filter((it) => SEVERITIES.indexOf(it.severity) > SEVERITIES.indexOf(status.min_severity));
  const leftOut = unprinted.length > 0 && `Findings below --min-severity ${status.min_severity} are counted, but not listed.`;
  const unnamed = scope ? state.diagnoses.reduce((sum, it) => sum + (it.folded?.unlisted ?? 0), 0) : 0;
  const unplaced = unnamed > 0 && `Folded lines count ${counted(unnamed, "finding")} without saying whose.`;
  if (scope && !state.diagnoses.some((it) => countWithin(it, state) > 0)) return [empty("Nothing matches", `There is no diagnosis of ${scopeName(scope, state)}.`, unplaced, leftOut)];
  if (state.diagnoses.length === 0) return [leftOut ? empty("Nothing to list", leftOut) : nothingFound(status, state.link === "file")];
  if (groups.length === 0) return [state.unread > 0 ? empty("Searching") : empty("Nothing matches", "No diagnosis passes the filter and the chosen severities.")];
  return [...groups.map((group) => (group.lines[0]?.incident ? incidentOf : groupOf)(group, state)), ...[unplaced, leftOut].map(remark)];
}

/**
 * @param {Group} group
 * @param {State} state
 */
function groupOf({ key, lines }, state) {
  const [first] = lines;
  if (!first) return undefined;
  const { severity, rule, cause } = first;
  const isAlike = (/** @type {Pick<Diagnosis, "severity" | "rule" | "cause">} */ it) => it.severity === severity && it.rule === rule && it.cause === cause;
  // The tally includes repeats whose count has not been printed yet.
  const tally = state.overview.status.causes.find(isAlike);
  // It includes the symptoms of incidents too, which are counted there.
  const isPart = state.filter || state.scope || state.diagnoses.some((it) => isSymptom(it) && isAlike(it));
  const count = Math.max(isPart ? 0 : (tally?.count ?? 0), findingsIn(lines, state));
  const shown = opened(key, lines, PREVIEW, state);
  return html(
    "section",
    { class: `group ${severity}` },
    html("h2", {}, html("b", { title: severity }, rule), html("span", { title: cause }, cause), html("span", { class: "count" }, number(count))),
    ...shown.map((it) => entryOf(it, state, !isAlike(it) && causeOf(it))),
    restOf(lines.slice(shown.length), "earlier", state),
  );
}

/**
 * Its symptoms are one line, until one of them is selected or filtered for.
 * @param {Group} group
 * @param {State} state
 */
function incidentOf({ key, lines }, state) {
  const incident = state.overview.status.incidents.find((it) => it.incident === lines[0]?.incident);
  const symptoms = lines.filter(isSymptom);
  const shown = opened(key, symptoms, 0, state);
  const rules = [...new Set(symptoms.map((it) => it.rule))].join(", ");
  return html(
    "section",
    { class: `group incident ${worstOf(lines)}` },
    html("h2", {}, html("b", {}, `Incident ${lines[0]?.incident}`), html("span", {}), incident && html("span", { class: incident.ended ? "badge over" : "badge" }, stateOf(incident))),
    ...lines.filter((it) => !isSymptom(it)).map((it) => entryOf(it, state)),
    symptoms[0] && html("a", { class: "rest", href: addressOf(state.scope, symptoms[0].id) }, `${counted(findingsIn(symptoms, state), "symptom")}: ${rules}`),
    shown.length > 0 && html("div", { class: "symptoms info" }, ...shown.map((it) => entryOf(it, state)), restOf(symptoms.slice(shown.length), "more", state)),
  );
}

/**
 * The lines that a group shows.
 * @param {string} key
 * @param {Diagnosis[]} lines
 * @param {number} preview
 * @param {State} state
 */
function opened(key, lines, preview, { selected, filter, scope }) {
  const place = lines.findIndex((it) => it.id === selected?.id);
  const length = Math.max(OPENED.get(key) ?? 0, Math.ceil((place + 1) / STEP) * STEP);
  OPENED.set(key, length);
  return lines.slice(0, Math.max(length, filter || scope ? STEP : preview));
}

/**
 * @param {Diagnosis[]} lines
 * @param {string} word
 * @param {State} state
 */
function restOf(lines, word, { scope }) {
  return lines[0] && html("a", { class: "rest", href: addressOf(scope, lines[0].id) }, `${number(lines.length)} ${word}`);
}

/**
 * @param {Diagnosis[]} lines
 * @param {State} state
 */
function findingsIn(lines, state) {
  return lines.reduce((sum, it) => sum + countWithin(it, state), 0);
}

/**
 * @param {Diagnosis} diagnosis
 * @param {State} state
 * @param {string | false} [cause] If it is not its group's.
 */
function entryOf(diagnosis, { selected, scope, overview }, cause) {
  const { id, summary, time, count } = diagnosis;
  const members = membersOf(diagnosis).filter((it) => !scope || isWithin(it, scope, overview));
  const clients = [...new Set(members.flatMap(({ client }) => (client ? (client.name ?? (members.length > 1 ? applicationOf(client) : client.address)) : [])))];
  const times = scope && totalOf(members) < count ? `${number(totalOf(members))} of ${counted(count, "time")}` : count > 1 && counted(count, "time");
  const byline = [timeOfDay(time), cause, times, clients.length > 3 ? counted(clients.length, "client") : clients.join(", ")].filter(Boolean).join(" · ");
  return html(
    "a",
    { class: "entry", href: addressOf(scope, id), "data-key": idsOf(diagnosis)[0], "aria-current": id === selected?.id && "true" },
    html("span", {}, ...withShortNames(summary)),
    html("small", { title: byline }, ...withShortNames(byline)),
  );
}

/**
 * One long name would fill an entry, and leave no room for what happened.
 * @param {string} text
 */
function withShortNames(text) {
  return text.split(/(\S{37,})/u).map((part, index) => (index % 2 ? abbreviated(part, 24) : part));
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
