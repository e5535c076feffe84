// What the views share about server incidents.

import { duration, elapsed } from "./format.js";

/** @import { Diagnosis, Incident } from "./types.js" */

/** @param {Diagnosis} diagnosis */
export function isSymptom({ incident, rule }) {
  return incident !== undefined && rule !== "server-incident";
}

/** @param {Incident} incident */
export function stateOf({ began, ended }) {
  return ended ? `over after ${duration(elapsed(began, ended))}` : "not over";
}
