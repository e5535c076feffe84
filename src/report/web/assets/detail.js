// One diagnosis in full: what happened, the evidence, then the fix.

import { copyButton } from "./copy.js";
import { abbreviated, html, numeric, table } from "./dom.js";
import { drawFigure } from "./figures.js";
import { accountOf, applicationOf, causeOf, counted, dateAndTime, number, plain, serverName, timeOfDay } from "./format.js";
import { isSymptom } from "./incidents.js";
import { accountScope, addressOf, isWithin, linkTo, membersOf } from "./scope.js";

/** @import { Child } from "./dom.js" */
/** @import { Client, Data, Diagnosis, Member, Scope, ServerError } from "./types.js" */

const LONG_SUMMARY = 160;
const NAME_IN_TABLE = 24;
const COMMAND = /`((?:nats|nsc|natsleuth) [^`]+)`/;

/**
 * @param {Diagnosis} diagnosis
 * @param {Data & { scope?: Scope }} data
 * @param {number} width Of the room for a figure.
 */
export function detailOf(diagnosis, data, width = 800) {
  const { id, time, severity, confidence, summary, fixes } = diagnosis;
  const explain = `natsleuth explain ${causeOf(diagnosis)}`;
  return [
    html(
      "p",
      { class: "kicker" },
      html("span", { class: `badge ${severity}` }, severity),
      html("code", {}, causeOf(diagnosis)),
      confidence !== "certain" && html("span", { class: "badge" }, confidence),
      html("a", { class: "aside", href: addressOf(undefined, id), title: "A link to this diagnosis" }, dateAndTime(time)),
    ),
    html("h1", { class: summary.length > LONG_SUMMARY && "long" }, summary),
    circumstances(diagnosis, data.diagnoses),
    section("Counted in this line", membersTable(diagnosis, data)),
    section("Evidence", drawFigure(diagnosis, width), evidenceOf(diagnosis)),
    section("Fix", ...fixes.map(fixOf)),
    section("Facts", pairs("facts", factsOf(diagnosis))),
    html("p", { class: "more" }, "More: ", html("code", {}, explain), copyButton(explain)),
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

/** @param {Child[]} parts */
function commaSeparated(parts) {
  const present = parts.filter(Boolean);
  return present.length > 0 && html("span", {}, ...present.flatMap((part, index) => [index > 0 && ", ", part]));
}

/**
 * @param {Diagnosis} diagnosis
 * @param {Diagnosis[]} all
 */
function circumstances(diagnosis, all) {
  const { client, server_error: error, folded, count, recording, incident, replaces, trace_id: trace } = diagnosis;
  const fault = isSymptom(diagnosis) && all.find((it) => it.incident === incident && !isSymptom(it));
  const [only, ...others] = membersOf(diagnosis);
  const elsewhere = folded?.several_objects ? ", here and elsewhere" : "";
  return pairs("circumstances", [
    ["Symptom of", fault && html("a", { class: "to", href: addressOf(undefined, fault.id) }, `incident ${incident}: ${fault.summary}`)],
    ["Client", client && described(client)],
    ["Connected to", client && [serverName(client), client.server_version && `version ${client.server_version}`].filter(Boolean).join(", ")],
    ["About", only && others.length === 0 && objectsOf(only)],
    ["Server", error && quoted(error)],
    ["Again", folded && `${counted(count, "more time")} since ${dateAndTime(folded.since)}${elsewhere}; this is the latest`],
    ["Replaces", replaces !== diagnosis.cause && replaces],
    ["Trace", trace && html("span", {}, html("code", {}, trace), copyButton(trace))],
    ["Saved", recording],
  ]);
}

/** @param {Client} client */
function described(client) {
  const { name, library, address, user, instance } = client;
  const who = html("span", {}, clientLink(client), name && library && ` (${library})`, name ? ` at ${address}` : library && ` (${library})`);
  return commaSeparated([who, user && `user ${user}`, accountOf(client), instance && `through ${instance}`]);
}

/** @param {Client} client One without a name is known by its connection. */
function clientLink(client, room = Infinity) {
  const { name, address, connection } = client;
  return linkTo({ ...accountScope(client), client: applicationOf(client), connection: name ? undefined : String(connection) }, abbreviated(name ?? address, room));
}

/** @param {Member} member */
function objectsOf({ client, stream, channel, consumer, subject, responder, object }, room = Infinity) {
  /** @type {(kind: string, name: string | undefined, scope: Scope) => Child} */
  const named = (kind, name, scope) => name && html("span", {}, `${kind} `, linkTo({ ...accountScope(client ?? {}), ...scope }, abbreviated(name, room)));
  return commaSeparated([
    named("stream", stream, { stream }),
    named("channel", channel, { channel }),
    named("consumer", consumer, { stream, channel, consumer }),
    named("subject", subject, { subject }),
    named("responder", responder, { client: responder }),
    object,
  ]);
}

/**
 * Who is in a folded line. Those within the scope come first, and then those with the most findings.
 * @param {Diagnosis} diagnosis
 * @param {Data & { scope?: Scope }} data
 */
function membersTable(diagnosis, { scope, overview }) {
  const [members, unlisted = 0] = [membersOf(diagnosis), diagnosis.folded?.unlisted];
  if (members.length < 2 && unlisted === 0) return undefined;
  const isChosen = (/** @type {Member} */ it) => !!scope && isWithin(it, scope, overview);
  const rows = members.toSorted((a, b) => Number(isChosen(b)) - Number(isChosen(a)) || b.count - a.count).map((member) => {
    const { client, count, several_connections: isShared } = member;
    const who = commaSeparated([client && clientLink(client, NAME_IN_TABLE), isShared && "and like connections", accountOf(member)]);
    return { kind: isChosen(member) && "chosen", cells: [number(count), who, objectsOf(member, NAME_IN_TABLE)] };
  });
  const rest = unlisted > 0 ? [{ cells: [number(unlisted), html("i", {}, "others, for which the list had no room"), ""] }] : [];
  return html("div", { class: "members" }, table([numeric("Times"), "Client", "About"], [...rows, ...rest]));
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
 * Each command has a button. A fix without any has one for its sentence.
 * @param {string} fix
 */
function fixOf(fix) {
  return html("p", { class: "fix" }, ...withCode(fix), !COMMAND.test(fix) && copyButton(fix));
}

/**
 * @param {Diagnosis} diagnosis
 * @returns {[string, string][]}
 */
function factsOf({ facts, compared }) {
  const [stored, requested] = compared?.[0] ?? [];
  // These two are the first row of a comparison, where a duration is in words.
  const inWords = new Map([["current", stored], ["requested", requested]]);
  return Object.entries(facts).map(([key, value]) => [key, (typeof value !== "string" && inWords.get(key)) || plain(value)]);
}

/**
 * Sets what stands between backticks as code. Only a command loses them, since any other may be part of a name.
 * @param {string} text
 */
function withCode(text) {
  const keepingBackticks = (/** @type {string} */ prose) =>
    prose.split(/(`[^`]+`)/).map((part, index) => (index % 2 ? html("code", {}, part) : part));
  const command = (/** @type {string} */ line) => html("span", { class: "command" }, html("code", {}, line), copyButton(line));
  return text.split(COMMAND).flatMap((part, index) => (index % 2 ? [command(part)] : keepingBackticks(part)));
}
