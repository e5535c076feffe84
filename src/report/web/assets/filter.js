// The filter, which matches what a view shows.

import { empty } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** What a name may go on with, so that a quoted one does not match there. */
const WITHIN_NAME = String.raw`[\p{L}\p{N}_-]`;

/**
 * Whether a text has every word of the filter. One in quotes must stand as a whole name.
 * @param {string} filter
 * @returns {(text: string) => boolean}
 */
export function matcherOf(filter) {
  const patterns = [...filter.matchAll(/"([^"]+)"|[^\s"]+/g)].map(([word, quoted]) => {
    // "us" is easier to type than "µs".
    const literal = (quoted ?? word).replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/^us$/, "[uµ]s");
    return new RegExp(quoted ? `(?<!${WITHIN_NAME}\\.?)${literal}(?!\\.?${WITHIN_NAME})` : literal, "iu");
  });
  return (text) => patterns.every((pattern) => pattern.test(text));
}

/**
 * The words that these parts show, with a space between those of different elements. A shortened name counts in full.
 * @param {Child[]} parts
 * @returns {string}
 */
export function wordsIn(parts) {
  const words = parts.map((part) => {
    if (part instanceof Element && part.matches("abbr")) return part.textContent;
    if (part instanceof Element) return part.matches("button, title") ? "" : wordsIn([...part.childNodes]);
    return part instanceof Node ? part.textContent : part;
  });
  return words.filter(Boolean).join(" ");
}

/**
 * @template {{ cells: Child[] }} Row
 * @param {Row[]} rows
 * @param {string} filter
 * @param {string} heading What is said of all the rows.
 */
export function matchingRows(rows, filter, heading = "") {
  const matches = matcherOf(filter);
  return filter ? rows.filter(({ cells }) => matches(wordsIn([heading, ...cells]))) : rows;
}

/**
 * @param {string} noun
 * @param {string} filter
 */
export function nothingMatches(noun, filter) {
  return empty("Nothing matches", `No ${noun} shows every word of the filter: ${filter}`);
}
