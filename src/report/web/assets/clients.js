// Who is connected, and who was lately.

import { empty, html, numeric, remark, stacked, table } from "./dom.js";
import { counted, dateAndTime, matches, number, serverName, size, timeOfDay } from "./format.js";

/** @import { Attendance, State, Traffic } from "./types.js" */

/** @param {State} state */
export function clientsView(state) {
  const { listed: clients, unlisted } = state.overview.clients;
  if (clients.length === 0) return [empty("No clients", "Each connection is listed here, with its name, its account and its traffic.")];
  // Not by activity, or the rows would change places every second.
  const rows = clients
    .filter((client) => matches(client, state.filter))
    .sort((a, b) => Number(!!a.closed_by) - Number(!!b.closed_by) || b.connection - a.connection)
    .map((client) => clientRow(client, state));
  return [
    table(["Client", "Address", "Account", "Server", "State", numeric("Sent"), numeric("Received"), numeric("Last seen"), "Diagnoses"], rows),
    unlisted > 0 && remark(`Not listed: ${counted(unlisted, "connection")} with older traffic.`),
  ];
}

/**
 * @param {Attendance} client
 * @param {State} state
 */
function clientRow(client, { diagnoses, link }) {
  const own = diagnoses.filter((it) => it.client?.connection === client.connection);
  const worst = own.findLast((it) => it.severity === "error") ?? own.findLast((it) => it.severity === "warning") ?? own.at(-1);
  const open = html("span", { class: "open" }, link === "file" ? "open at the end" : "open");
  const cells = [
    stacked(client.name ? html("b", {}, client.name) : html("i", {}, "no name"), client.library),
    stacked(html("code", {}, client.address), `connection ${client.connection}${client.instance ? ` through ${client.instance}` : ""}`),
    stacked(client.account, client.user && `user ${client.user}`),
    stacked(serverName(client), client.server_version),
    stacked(client.closed_by ? `closed by the ${client.closed_by}` : open, `first seen ${dateAndTime(client.first_seen).slice(0, -4)}`),
    traffic(client.sent),
    traffic(client.received),
    timeOfDay(client.last_seen),
    worst && html("a", { class: `badge ${worst.severity}`, href: `#diagnoses/${worst.id}` }, own.length > 1 ? `${worst.rule} +${number(own.length - 1)}` : worst.rule),
  ];
  return { cells };
}

/** @param {Traffic} traffic */
function traffic({ bytes, operations }) {
  return stacked(size(bytes), counted(operations, "operation"));
}
