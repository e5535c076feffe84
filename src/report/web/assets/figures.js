// The evidence that is understood faster as a picture.

import { html, numeric, table } from "./dom.js";
import { drawTimeline } from "./timeline.js";

/** @import { Batch, Comparison, Diagnosis } from "./types.js" */

/**
 * @param {Diagnosis} diagnosis
 * @param {number} width
 */
export function drawFigure({ figure, compared = [] }, width) {
  switch (figure?.kind) {
    case "timeline":
      return drawTimeline(figure, width);
    case "batch":
      return drawBatch(figure);
    case "comparison":
      return drawComparison(figure, compared);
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

/**
 * @param {Comparison} comparison
 * @param {NonNullable<Diagnosis["compared"]>} compared
 */
function drawComparison({ fields }, compared) {
  const rows = fields.map(({ field, stored, requested, fixed }, index) => ({
    kind: fixed && "fault",
    cells: [field, ...[stored, requested].map((value, side) => setting(value, compared[index]?.[side])), fixed && "← cannot change"],
  }));
  const drawn = table([["Field", "code short"], ["Stored", "code"], ["Requested", "code"], ["", "note short"]], rows);
  return html("figure", { class: "comparison" }, drawn);
}

/**
 * @param {unknown} value
 * @param {string | null | undefined} inWords
 */
function setting(value, inWords) {
  if (value === undefined) return html("i", {}, "not seen");
  return value === null ? html("i", {}, "unset") : html("span", { title: JSON.stringify(value) }, inWords);
}
