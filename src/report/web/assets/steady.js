// Keeps what is under the pointer in its place while data arrives.

import { byId } from "./dom.js";

let isPointerInView = false;
/** @type {Map<string, Map<string, number>>} */
const PLACES = new Map();

export function isPointedAt() {
  return isPointerInView;
}

/** @param {() => void} onLeave Called when the view may change freely again. */
export function watchPointer(onLeave) {
  const view = byId("view");
  view.addEventListener("pointerover", () => (isPointerInView = true));
  view.addEventListener("pointerleave", () => {
    isPointerInView = false;
    view.classList.remove("extended");
    onLeave();
  });
}

/**
 * Under the pointer, a list keeps its order and newcomers go last.
 * @template {{ key: string }} Item
 * @param {string} list
 * @param {Item[]} items
 */
export function inSteadyOrder(list, items) {
  const before = isPointerInView ? PLACES.get(list) : undefined;
  const placeOf = (/** @type {Item} */ item) => before?.get(item.key) ?? before?.size ?? 0;
  const ordered = items.toSorted((a, b) => placeOf(a) - placeOf(b));
  PLACES.set(list, new Map(ordered.map((item, place) => [item.key, place])));
  return ordered;
}

/** For when the reader has asked for another list. */
export function forgetOrder() {
  PLACES.clear();
}

/**
 * Scrolls by as much as a change has moved the item that is pointed at, or is being read.
 * @param {() => void} change
 */
export function keepingPlace(change) {
  const view = byId("view");
  const items = () => [...view.querySelectorAll("[data-key]")];
  const edge = view.getBoundingClientRect().top;
  const pointedAt = [...view.querySelectorAll("[data-key]:hover")].at(-1);
  const anchor = pointedAt ?? (view.scrollTop > 0 ? items().find((it) => it.getBoundingClientRect().top >= edge) : undefined);
  const [key, top = 0] = [anchor?.getAttribute("data-key"), anchor?.getBoundingClientRect().top];
  change();
  const moved = key && items().find((it) => it.getAttribute("data-key") === key);
  const by = moved ? moved.getBoundingClientRect().top - top : 0;
  if (Math.abs(by) < 1) return;
  // A short list could not be scrolled otherwise.
  if (pointedAt) view.classList.add("extended");
  view.scrollTop += by;
}
