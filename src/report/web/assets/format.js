// Numbers, times and names in words.

/** @import { Client, Severity } from "./types.js" */

/** @type {Severity[]} */
export const SEVERITIES = ["error", "warning", "info"];
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en");

/** @param {number} count */
export function number(count) {
  return WHOLE.format(count);
}

/** @param {number} count For a narrow column: millions are rounded, as in `12.3M`. */
export function briefNumber(count) {
  return (count < 1e6 ? WHOLE : COMPACT).format(count);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} amount
 * @param {[string, number][]} units Each with the amount from which it is used, largest first.
 */
function scaled(amount, units) {
  const [unit, size] = units.find(([, size]) => amount >= size * 0.9995) ?? units.at(-1) ?? ["", 1];
  return `${THREE_DIGITS.format(amount / size)} ${unit}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms === 0) return "0";
  if (ms >= 120e3) return scaled(ms, ms >= 7200e3 ? [["h", 3600e3]] : [["min", 60e3]]);
  return scaled(ms, [["s", 1e3], ["ms", 1], ["µs", 1e-3], ["ns", 1e-6]]);
}

/** @param {number} ns */
export function nanoseconds(ns) {
  return duration(ns / 1e6);
}

/** @param {number} bytes */
export function size(bytes) {
  return scaled(bytes, [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], ["B", 1]]);
}

/** @param {string} time As in `2026-01-05T10:00:00.123456Z`. */
export function timeOfDay(time) {
  return time.slice(11, 23);
}

/** @param {string} time */
export function dateAndTime(time) {
  return `${time.slice(0, 10)} ${timeOfDay(time)}`;
}

/**
 * Milliseconds from one time to another, to the microsecond, which `Date` alone would drop.
 * @param {string} from
 * @param {string} to
 */
export function elapsed(from, to) {
  return Date.parse(to) - Date.parse(from) + (Number(to.slice(23, 26)) - Number(from.slice(23, 26))) / 1000;
}

/**
 * A server without a name goes by its id, of which the start is enough.
 * @param {{ server?: string }} client
 */
export function serverName({ server }) {
  return server?.replace(/^(N[A-Z2-7]{7})[A-Z2-7]{48}$/, "$1…");
}

/** @param {unknown} value */
export function plain(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** @param {Client} client */
export function hostOf({ address }) {
  return address.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");
}

/**
 * What the connections of one application have in common, by which the map names them too.
 * @param {Client} client
 */
export function applicationOf(client) {
  return client.name ?? (client.library ? `${hostOf(client)} (${client.library})` : hostOf(client));
}

/** @param {Severity} severity */
export function severityNoun(severity) {
  return severity === "info" ? "notice" : severity;
}

/** @param {{ rule: string, cause?: string }} it */
export function causeOf({ rule, cause }) {
  return `${rule}/${cause}`;
}

/**
 * An account by the name that it was given, if any. Everyone is in $G until accounts are configured.
 * @param {{ account?: string, account_name?: string }} it
 */
export function accountOf({ account, account_name: name = account }) {
  return name && name !== "$G" && `account ${name}`;
}
