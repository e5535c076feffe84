// What stands around every view: the tabs, the counts, the state of the connection and the notices.

import { byId, fill, html } from "./dom.js";
import { SEVERITIES, counted, dateAndTime, number, severityNoun, size, timeOfDay } from "./format.js";
import { countWithin, scopeName, totalOf } from "./scope.js";

/** @import { Severity, State } from "./types.js" */

const LINKS = { live: "Live", lost: "Disconnected, retrying", silent: "Not responding", refused: "Token changed", file: "Report" };

/**
 * @param {State} state
 * @param {string} view
 * @param {string | undefined} dismissed The restart that the reader has taken note of.
 */
export function renderFrame(state, view, dismissed) {
  const { overview: { status }, link, scope, hidden } = state;
  const { totals, causes, origin } = status;
  /** @type {(counts: { severity: Severity, count: number }[], ...severities: Severity[]) => number} */
  const found = (counts, ...severities) => totalOf(counts.filter((it) => severities.includes(it.severity)));
  const problems = found(causes, "error", "warning");
  document.title = `${problems ? `(${number(problems)}) ` : ""}natsleuth: ${origin}`;
  Object.assign(document.body.dataset, { view, link });
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.getAttribute("href") === `#${view}` ? "page" : null;

  fill(byId("diagnoses-count"), causes.length > 0 && number(totalOf(causes)));
  fill(byId("origin"), origin);
  fill(byId("link"), LINKS[link]);
  byId("save").hidden = link !== "live";
  const counts = scope ? state.diagnoses.map((it) => ({ severity: it.severity, count: countWithin(it, state) })) : causes;
  const toggles = SEVERITIES.map((severity) => {
    const attributes = { type: "button", class: severity, value: severity, "aria-pressed": String(!hidden.has(severity)) };
    return html("button", attributes, counted(found(counts, severity), severityNoun(severity)));
  });
  fill(byId("severities"), ...toggles);
  fill(byId("scope"), scope && html("p", {}, html("span", {}, "Only ", html("b", {}, scopeName(scope, state))), html("a", { class: "button", href: "#diagnoses" }, "Show all")));
  const { connections, from_clients: up, from_servers: down } = totals;
  const seen = [counted(connections, "connection"), counted(up.operations + down.operations, "operation"), size(up.bytes + down.bytes)];
  fill(byId("totals"), seen.join(" · "));
  const notices = [forgottenNotice(state), ...status.notices].map((notice) => notice && html("p", {}, notice));
  fill(byId("notices"), linkNotice(state), state.restarted !== dismissed && restartNotice(state), ...notices);
}

/** @param {State} state */
function linkNotice({ link, heard }) {
  if (link === "live" || !heard) return undefined;
  const why = {
    lost: "natsleuth cannot be reached.",
    silent: "natsleuth does not answer, and may be frozen.",
    refused: "natsleuth no longer accepts this page's token. Reload the page to enter the one that it has.",
    file: "",
  }[link];
  return html("p", { class: "error" }, `${why} What is shown is from ${timeOfDay(heard).slice(0, 8)}.`);
}

/** @param {State} state */
function restartNotice({ restarted }) {
  const dismiss = html("button", { type: "button", id: "dismiss" }, "Dismiss");
  return restarted && html("p", {}, `natsleuth restarted at ${dateAndTime(restarted).slice(0, -4)}. What it had found before is gone, and all counts begin again.`, dismiss);
}

/** @param {State} state */
function forgottenNotice({ forgotten, forgotten_findings: findings, diagnoses }) {
  const room = `There was room for ${counted(diagnoses.length, "line")}, so the oldest ${number(forgotten)} of the commonest causes were dropped`;
  return forgotten > 0 && `Counted, but not listed: ${counted(findings, "finding")}. ${room}.`;
}
