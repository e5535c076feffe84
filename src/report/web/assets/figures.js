// The evidence that is understood faster as a picture.

import { html, numeric, table } from "./dom.js";
import { drawTimeline } from "./timeline.js";

/** @import { Batch, Comparison, Figure } from "./types.js" */

/** @param {Figure} figure */
export function drawFigure(figure) {
  switch (figure.kind) {
    case "timeline":
      return drawTimeline(figure);
    case "batch":
      return drawBatch(figure);
    case "comparison":
      return drawComparison(figure);
  }
}

/** @param {Batch} batch */
function drawBatch({ messages }) {
  const rows = messages.flatMap(({ batch_sequence: sequence, subject, asks, note }, index) => {
    const row = { kind: !!note && "fault", cells: [String(sequence), subject, asks, note && `← ${note}`] };
    const skipped = sequence - (messages[index - 1]?.batch_sequence ?? sequence) > 1;
    return skipped ? [{ cells: ["⋮", "", "", ""] }, row] : [row];
  });
  const drawn = table([numeric("Message"), ["Subject", "code"], ["Asks", "code"], ["", "note"]], rows);
  return html("figure", { class: "batch" }, drawn);
}

/** @param {Comparison} comparison */
function drawComparison({ fields }) {
  const rows = fields.map(({ field, stored, requested, fixed }) => ({
    kind: fixed && "fault",
    cells: [field, setting(stored), setting(requested), fixed && "← cannot change"],
  }));
  const drawn = table([["Field", "code"], ["Stored", "code"], ["Requested", "code"], ["", "note"]], rows);
  return html("figure", { class: "comparison" }, drawn);
}

/** @param {unknown} value */
function setting(value) {
  if (value === undefined) return html("i", {}, "not seen");
  return value === null ? html("i", {}, "unset") : JSON.stringify(value);
}
