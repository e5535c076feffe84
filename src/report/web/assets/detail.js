// One diagnosis in full: what happened, the evidence, then the fix.

import { html } from "./dom.js";
import { drawFigure } from "./figures.js";
import { counted, dateAndTime, plain, serverName, timeOfDay } from "./format.js";
import { isSymptom } from "./incidents.js";

/** @import { Child } from "./dom.js" */
/** @import { Client, Diagnosis, ServerError } from "./types.js" */

/**
 * @param {Diagnosis} diagnosis
 * @param {Diagnosis[]} all
 */
export function detailOf(diagnosis, all) {
  const { id, time, severity, rule, cause, confidence, summary, figure, fixes, facts } = diagnosis;
  return [
    html(
      "p",
      { class: "kicker" },
      html("span", { class: `badge ${severity}` }, severity),
      html("code", {}, `${rule}/${cause}`),
      confidence !== "certain" && html("span", { class: "badge" }, confidence),
      html("a", { class: "aside", href: `#diagnoses/${id}`, title: "A link to this diagnosis" }, dateAndTime(time)),
    ),
    html("h1", {}, summary),
    circumstances(diagnosis, all),
    section("Evidence", figure && drawFigure(figure), evidenceOf(diagnosis)),
    section("Fix", ...fixes.map((fix) => html("p", { class: "fix" }, ...withCode(fix)))),
    section("Facts", pairs("facts", Object.entries(facts).map(([key, value]) => [key, plain(value)]))),
    html("p", { class: "more" }, "More: ", html("code", {}, `natsleuth explain ${rule}/${cause}`)),
  ];
}

/**
 * @param {string} title
 * @param {Child[]} parts
 */
function section(title, ...parts) {
  return parts.some(Boolean) && html("section", {}, html("h2", {}, title), ...parts);
}

/**
 * @param {string} kind
 * @param {[string, Child][]} entries Those without a value are left out.
 */
function pairs(kind, entries) {
  const known = entries.filter(([, value]) => value);
  const rows = known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
  return rows.length > 0 && html("dl", { class: kind }, ...rows);
}

/**
 * @param {Diagnosis} diagnosis
 * @param {Diagnosis[]} all
 */
function circumstances(diagnosis, all) {
  const { client, server_error: error, facts, folded, count, recording, incident } = diagnosis;
  const fault = isSymptom(diagnosis) && all.find((it) => it.incident === incident && !isSymptom(it));
  const objects = ["stream", "channel", "consumer"].filter((kind) => kind in facts);
  const elsewhere = folded?.several_objects ? ", here and elsewhere" : "";
  return pairs("circumstances", [
    ["Symptom of", fault && html("a", { href: `#diagnoses/${fault.id}` }, `incident ${incident}: ${fault.summary}`)],
    ["Client", client && described(client)],
    ["Connected to", client && [serverName(client), client.server_version && `version ${client.server_version}`].filter(Boolean).join(", ")],
    ["About", objects.map((kind) => `${kind} ${plain(facts[kind])}`).join(", ")],
    ["Server", error && quoted(error)],
    ["Again", folded && `${counted(count, "more time")} since ${dateAndTime(folded.since)}${elsewhere}; this is the latest`],
    ["Saved", recording],
  ]);
}

/** @param {Client} client */
function described({ name, library, address, user, account, instance }) {
  const who = name && library ? `${name} (${library})` : (name ?? library);
  // Everyone is in $G until accounts are configured.
  const parts = [who ? `${who} at ${address}` : address, user && `user ${user}`, account && account !== "$G" && `account ${account}`, instance && `through ${instance}`];
  return parts.filter(Boolean).join(", ");
}

/** @param {ServerError} error */
function quoted({ code, err_code, description, context }) {
  const quote = [err_code ?? code, description && `“${description}”`].filter(Boolean).join(" ");
  return [quote, context].filter(Boolean).join(", ");
}

/** @param {Diagnosis} diagnosis */
function evidenceOf({ evidence = [], drawn = [], figure }) {
  const untold = evidence.filter((_, position) => !figure || !drawn.includes(position));
  return pairs("evidence", untold.map(({ time, text }) => [time ? timeOfDay(time) : "note", html("span", {}, ...withCode(text))]));
}

/**
 * Sets what stands between backticks as code. Only a command loses them, since any other may be part of a name.
 * @param {string} text
 */
function withCode(text) {
  const keepingBackticks = (/** @type {string} */ prose) =>
    prose.split(/(`[^`]+`)/).map((part, index) => (index % 2 ? html("code", {}, part) : part));
  const parts = text.split(/`((?:nats|nsc|natsleuth) [^`]+)`/);
  return parts.flatMap((part, index) => (index % 2 ? [html("code", {}, part)] : keepingBackticks(part)));
}
