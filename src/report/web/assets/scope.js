// Which diagnoses concern a client, stream, consumer or subject, and the links that open them.

import { html, stacked } from "./dom.js";
import { SEVERITIES, applicationOf, counted, hostOf, severityNoun } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Data, Diagnosis, Member, Overview, Scope } from "./types.js" */
/** @typedef {{ member: Member, line: Diagnosis }} Share */

/** @type {(keyof Scope)[]} */
const SCOPE_KEYS = ["account", "user", "stream", "channel", "consumer", "subject", "client", "host", "connection"];

/**
 * @param {string} query
 * @returns {Scope | undefined}
 */
export function parseScope(query) {
  const given = [...new URLSearchParams(query)].filter(([key]) => SCOPE_KEYS.some((it) => it === key));
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}

/**
 * An older server does not name accounts, so one is then known by a user in it.
 * @param {{ account?: string, user?: string }} it
 * @returns {Scope}
 */
export function accountScope({ account, user }) {
  return account === undefined ? { user } : { account };
}

/**
 * The address of the diagnoses within a scope, or of one of them.
 * @param {Scope | undefined} scope
 * @param {string} [id]
 */
export function addressOf(scope, id) {
  const query = new URLSearchParams(SCOPE_KEYS.flatMap((key) => (scope?.[key] === undefined ? [] : [[key, scope[key]]]))).toString();
  return `#diagnoses${id ? `/${id}` : ""}${query && `?${query}`}`;
}

/**
 * @param {Scope} scope
 * @param {Child} name
 */
export function linkTo(scope, name) {
  return html("a", { class: "to", href: addressOf(scope), title: `The diagnoses of ${scopeName(scope)}` }, name);
}

/**
 * @param {Scope} scope
 * @param {Data} [data] Where to find the account's name. Without it, the account is left out.
 */
export function scopeName({ account, user, stream, channel, consumer, subject, client, connection }, data) {
  const known = data && [...data.overview.clients.listed, ...data.diagnoses.flatMap(membersOf).map((it) => it.client)];
  const shown = known && (known.find((it) => it?.account === account && it?.account_name)?.account_name ?? account);
  const names = { client, connection, consumer, stream, channel, subject, account: shown === "$G" ? undefined : shown, "in the account of user": user };
  return Object.entries(names).flatMap(([kind, name]) => (name ? `${kind} ${name}` : [])).join(", ");
}

/** @type {WeakMap<Diagnosis, Member[]>} */
const MEMBERS = new WeakMap();

/**
 * Whom and what a line is about: each member of a folded one, or else its one finding.
 * @param {Diagnosis} line
 */
export function membersOf(line) {
  const members = MEMBERS.get(line) ?? readMembers(line);
  MEMBERS.set(line, members);
  return members;
}

/**
 * @param {Diagnosis} line
 * @returns {Member[]}
 */
function readMembers({ facts, client, count, folded }) {
  const fact = (/** @type {string} */ key) => (typeof facts[key] === "string" ? facts[key] : undefined);
  const [channel, durable] = [fact("channel"), fact("durable") ?? fact("queue_group")];
  if (!folded) {
    const [subject, subscription] = [channel ? undefined : fact("subject"), fact("subscription")];
    return [{ account: client?.account, stream: fact("stream"), channel, consumer: fact("consumer") ?? durable, subject, subscription, client, responder: fact("responder"), count }];
  }
  if (!channel) return folded.members;
  // A member of NATS Streaming has its channel for a subject, and no subscription's name.
  return folded.members.map((it) => ({ ...it, subject: undefined, channel: it.subject, consumer: folded.several_objects ? undefined : durable }));
}

/**
 * An account that was not seen could be any.
 * @param {Member} member
 * @param {Scope} scope
 * @param {Overview} overview
 */
export function isWithin(member, scope, overview) {
  const { account, stream, channel, consumer, subject, client, connection } = scope;
  return (
    (account === undefined || (member.account ?? account) === account) &&
    (stream === undefined || member.stream === stream) &&
    (channel === undefined || member.channel === channel) &&
    (consumer === undefined || (member.consumer ?? "") === consumer) &&
    (subject === undefined || member.subscription === subject || isOnFlow(member, subject, overview)) &&
    (connection === undefined ? client === undefined || isOf(member, client) : isOnConnection(member, scope)) &&
    !isInOtherAccount(member, scope, overview)
  );
}

/**
 * @param {Member} member
 * @param {string} application
 */
function isOf({ client, responder }, application) {
  return responder === application || (!!client && applicationOf(client) === application);
}

/**
 * Two users may share an account, unless each was seen to have a stream or a map of its own.
 * @param {Member} member
 * @param {Scope} scope
 * @param {Overview} overview
 */
function isInOtherAccount({ client }, { user, stream, client: application }, { flows, consumers }) {
  const users = [user, client?.user];
  if (users.includes(undefined) || user === client?.user) return false;
  if (application !== undefined && stream === undefined) return true;
  const mapped = flows.accounts.filter((it) => stream === undefined || it.streams.some(({ name }) => name === stream));
  const [own = [], theirs = []] = users.map((user) => consumers.listed.filter((it) => it.user === user && it.stream && it.stream === stream));
  return users.every((user) => mapped.some((it) => it.user === user)) || own.some((one) => theirs.some((other) => other.consumer === one.consumer));
}

/**
 * @param {Member} member
 * @param {Scope} scope
 */
function isOnConnection({ client, several_connections: isShared }, scope) {
  if (!client) return false;
  const mayBeAmong = isShared && applicationOf(client) === scope.client && hostOf(client) === scope.host;
  return String(client.connection) === scope.connection || !!mayBeAmong;
}

/**
 * Whether the map counts the member's subject under this pattern, and not under a narrower one.
 * @param {Member} member
 * @param {string} pattern
 * @param {Overview} overview
 */
function isOnFlow({ subject, account }, pattern, { flows }) {
  if (subject === undefined || !takes(pattern, subject)) return false;
  const drawn = flows.accounts.filter((it) => (it.account ?? account) === account).flatMap((it) => it.subjects);
  return subject === pattern || !drawn.some((it) => it.pattern !== pattern && takes(it.pattern, subject) && takes(pattern, it.pattern));
}

/**
 * @param {string} pattern With `*` and `>`.
 * @param {string} subject
 */
function takes(pattern, subject) {
  const [wanted, tokens] = [pattern.split("."), subject.split(".")];
  const fits = wanted.at(-1) === ">" ? tokens.length >= wanted.length : tokens.length === wanted.length;
  return fits && wanted.every((token, index) => token === ">" || token === tokens[index] || (token === "*" && tokens[index] !== ">"));
}

/**
 * How many of a line's findings are within the scope.
 * @param {Diagnosis} line
 * @param {{ scope?: Scope, overview: Overview }} state
 */
export function countWithin(line, { scope, overview }) {
  return scope ? totalOf(membersOf(line).filter((it) => isWithin(it, scope, overview))) : line.count;
}

/** @param {{ count: number }[]} counts */
export function totalOf(counts) {
  return counts.reduce((sum, it) => sum + it.count, 0);
}

/** @type {WeakMap<Diagnosis[], Map<string, Share[]>>} */
const SHARES = new WeakMap();

/**
 * The members of all lines, under the names that a scope can be looked up by.
 * @param {Diagnosis[]} diagnoses
 */
function sharesByName(diagnoses) {
  const known = SHARES.get(diagnoses);
  if (known) return known;
  /** @type {Map<string, Share[]>} */
  const byName = new Map();
  for (const line of diagnoses) {
    for (const member of membersOf(line)) {
      const { stream, channel, subject, subscription, client, responder } = member;
      const roots = [subject, subscription].map((it) => it?.split(".")[0]);
      const clients = client ? [`#${client.connection}`, applicationOf(client)] : [];
      for (const name of new Set([stream, channel, responder, ...roots, ...clients].filter((it) => it !== undefined))) {
        if (!byName.get(name)?.push({ member, line })) byName.set(name, [{ member, line }]);
      }
    }
  }
  SHARES.set(diagnoses, byName);
  return byName;
}

/**
 * What a scope's link opens: its gravest severity, and the findings of that.
 * @param {Scope} scope
 * @param {Data} data
 */
export function findingsOf(scope, { diagnoses, overview }) {
  const byName = sharesByName(diagnoses);
  const name = scope.stream ?? scope.channel ?? scope.client ?? scope.subject?.split(".")[0] ?? "";
  const named = name === "*" || name === ">" ? [...byName.values()].flat() : (byName.get(name) ?? []);
  const candidates = new Map([...named, ...(byName.get(`#${scope.connection}`) ?? [])].map((it) => [it.member, it]));
  const shares = [...candidates.values()].filter(({ member }) => isWithin(member, scope, overview));
  const severities = SEVERITIES.flatMap((severity) => {
    const own = shares.filter(({ line }) => line.severity === severity);
    return own.length > 0 ? { severity, count: totalOf(own.map((it) => it.member)) } : [];
  });
  const words = severities.map(({ severity, count }) => counted(count, severityNoun(severity)));
  const worst = severities[0]?.severity;
  const rules = [...new Set(shares.filter(({ line }) => line.severity === worst).map(({ line }) => line.rule))];
  const isShared = scope.connection !== undefined && shares.some(({ member }) => member.several_connections);
  return worst && { worst, count: totalOf(severities), words, rules, isShared };
}

/**
 * A table's cell with the number of a scope's findings, which opens them.
 * @param {Scope} scope
 * @param {Data} data
 */
export function findingsCell(scope, data) {
  const found = findingsOf(scope, data);
  if (!found) return undefined;
  const [gravest, ...others] = found.words;
  const badge = html("a", { class: `badge ${found.worst}`, href: addressOf(scope) }, gravest);
  return stacked(badge, found.rules.join(", "), others.length > 0 && `and ${others.join(", ")}`, found.isShared && "some may be of its other connections");
}
