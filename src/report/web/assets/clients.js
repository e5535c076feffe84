// Who is connected, and who was lately.

import { abbreviated, empty, html, numeric, remark, stacked, table } from "./dom.js";
import { matchingRows, nothingMatches } from "./filter.js";
import { applicationOf, briefNumber, counted, dateAndTime, hostOf, serverName, size } from "./format.js";
import { accountScope, findingsCell, linkTo } from "./scope.js";
import { inSteadyOrder } from "./steady.js";

/** @import { Attendance, State, Traffic } from "./types.js" */

/** The characters that three lines of a narrow column hold. An account's key has 56. */
const LABEL = 22;

/** @param {State} state */
export function clientsView(state) {
  const { listed: clients, unlisted } = state.overview.clients;
  if (clients.length === 0) return [empty("No clients", "Each connection is listed here, with its name, its account and its traffic.")];
  // Not by activity, or the rows would change places every second.
  const ordered = clients.toSorted((a, b) => Number(!!a.closed_by) - Number(!!b.closed_by) || b.connection - a.connection);
  const rows = inSteadyOrder("clients", matchingRows(ordered.map((client) => clientRow(client, state)), state.filter));
  const more = unlisted > 0 && remark(`Not listed: ${counted(unlisted, "connection")} with older traffic.`);
  if (rows.length === 0) return [nothingMatches("client", state.filter), more];
  /** @type {(string | [string, string])[]} */
  const headings = ["Client", ["Address", "address"], ["Account", "label"], ["Server", "label"], ["State", "state"], numeric("Sent"), numeric("Received"), ["Diagnoses", "found"]];
  return [html("div", { class: "clients" }, table(headings, rows)), more];
}

/**
 * @param {Attendance} client
 * @param {State} state
 */
function clientRow(client, state) {
  const { name, library, account, address, connection, instance, user, closed_by: closedBy } = client;
  const application = { ...accountScope(client), client: applicationOf(client) };
  const own = { ...application, host: hostOf(client), connection: String(connection) };
  const open = html("span", { class: "open" }, state.link === "file" ? "open at the end" : "open");
  const toTheSecond = (/** @type {string} */ time) => dateAndTime(time).slice("2026-".length, -".000".length);
  const cells = [
    stacked(name ? linkTo(application, html("b", {}, name)) : html("i", {}, "no name"), library),
    stacked(linkTo(own, html("code", {}, address)), `connection ${connection}`, instance && `through ${instance}`),
    stacked(abbreviated(client.account_name ?? account, LABEL), user && html("span", {}, "user ", abbreviated(user, LABEL))),
    stacked(abbreviated(serverName(client), LABEL), client.server_version),
    stacked(closedBy ? `closed by the ${closedBy}` : open, `first ${toTheSecond(client.first_seen)}`, `last ${toTheSecond(client.last_seen)}`),
    traffic(client.sent),
    traffic(client.received),
    findingsCell(own, state),
  ];
  return { key: own.connection, cells };
}

/** @param {Traffic} traffic */
function traffic({ bytes, operations }) {
  return stacked(size(bytes), `${briefNumber(operations)} ${operations === 1 ? "op" : "ops"}`);
}
