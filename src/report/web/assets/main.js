// What the reader chooses: the address, the filters, the keyboard and the theme.

import { axisOf } from "./axis.js";
import { clientsView } from "./clients.js";
import { consumersView } from "./consumers.js";
import { copyFrom } from "./copy.js";
import { detailOf } from "./detail.js";
import { diagnosesView } from "./diagnoses.js";
import { byId, empty, fill } from "./dom.js";
import { flowsView } from "./flows.js";
import { SEVERITIES, number } from "./format.js";
import { renderFrame } from "./frame.js";
import { latencyView } from "./latency.js";
import { grouped, heldInPlace, idsOf, passing } from "./listing.js";
import { addressOf, parseScope } from "./scope.js";
import { follow } from "./source.js";
import { forgetOrder, isPointedAt, keepingPlace, watchPointer } from "./steady.js";

/** @import { Child } from "./dom.js" */
/** @import { Data, Diagnosis, Group, Severity, State } from "./types.js" */

/** @type {Map<string, (state: State) => Child[]>} */
const VIEWS = new Map();
VIEWS.set("diagnoses", diagnosesView).set("clients", clientsView).set("consumers", consumersView).set("latency", latencyView);
VIEWS.set("flows", flowsView);
/** What a view's frame and its scroll bar take of its width. */
const FRAME = 14;

const search = /** @type {HTMLInputElement} */ (byId("search"));
/** @type {Set<Severity>} */
const hidden = new Set();
/** @type {State | undefined} */
let current;
/** What the list and the detail were last made for. */
const shown = { list: "", detail: "" };
/** @type {string | undefined} */
let dismissedRestart;
let nextReading = 0;
/** An entry that was clicked is in view already, and must stay under the pointer. */
let wasEntryClicked = false;

/** The address, as in `#diagnoses/ID?stream=ORDERS`. */
function route() {
  const [, name = "", id, query = ""] = /^#?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?/.exec(location.hash) ?? [];
  const view = VIEWS.has(name) ? name : "diagnoses";
  return { view, id, scope: view === "diagnoses" ? parseScope(query) : undefined };
}

/** @param {Data | undefined} data */
function render(data) {
  if (!data) return;
  const { view, id, scope } = route();
  const [isFirst, isList] = [!current, view === "diagnoses"];
  const chosen = { ...data, filter: search.value.trim(), hidden, scope };
  const { listed, unread } = isList ? passing(chosen) : { listed: [], unread: 0 };
  clearTimeout(nextReading);
  if (unread > 0) nextReading = setTimeout(() => render(current));
  const list = JSON.stringify([view, chosen.filter, [...hidden], scope, data.restarted, unread]);
  const isSameList = list === shown.list;
  shown.list = list;

  const groups = current && isSameList && isPointedAt() ? heldInPlace(current.groups, listed) : grouped(listed);
  const selected = isList ? selection(data, groups, id) : current?.selected;
  byId("detail").hidden = !isList || !(selected || id);
  const state = { ...chosen, listed, unread, groups, selected, width: byId("view").offsetWidth - FRAME };
  current = state;

  const draw = () => {
    renderFrame(state, view, dismissedRestart);
    fill(byId("axis"), isList && axisOf(state));
    fill(byId("view"), ...(VIEWS.get(view)?.(state) ?? []));
  };
  if (isSameList) {
    keepingPlace(draw);
  } else {
    forgetOrder();
    draw();
    byId("view").scrollTop = 0;
  }
  const placed = new Set(groups.flatMap((group) => group.lines));
  const waiting = listed.filter((it) => !placed.has(it)).length;
  fill(byId("waiting"), unread > 0 ? `Searching ${number(unread)} more` : waiting > 0 && `${number(waiting)} new, listed when the pointer leaves`);
  if (isList) renderDetail(state);
  if (!isSameList) revealSelected(isFirst ? "center" : "nearest");
}

/**
 * The diagnosis that the address names, else the first. What is being read stays, whatever
 * arrives, unless its verdict takes its place.
 * @param {Data} data
 * @param {Group[]} groups
 * @param {string | undefined} id
 */
function selection({ diagnoses }, groups, id) {
  const before = current?.selected;
  /** @type {(lines: Diagnosis[], id?: string) => Diagnosis | undefined} */
  const find = (lines, id) => (id ? lines.find((it) => idsOf(it).includes(id)) : undefined);
  if (id) return find(before ? [...diagnoses, before] : diagnoses, id);
  const listed = groups.flatMap((group) => group.lines);
  return find(listed, before?.id) ?? listed[0];
}

/** @param {State} state */
function renderDetail(state) {
  const [detail, { selected, scope }] = [byId("detail"), state];
  const wanted = JSON.stringify([selected?.id, scope, detail.offsetWidth]);
  if (wanted === shown.detail) return;
  shown.detail = wanted;
  const gone = empty("This diagnosis is not kept", "natsleuth has restarted, or newer ones have taken its place.");
  const room = detail.offsetWidth - FRAME - 2 * parseFloat(getComputedStyle(detail).paddingLeft);
  fill(detail, ...(selected ? detailOf(selected, state, Math.min(room, 1000)) : [gone]));
  const finding = selected ? idsOf(selected)[0] : "";
  if (detail.dataset.finding !== finding) detail.scrollTop = 0;
  detail.dataset.finding = finding;
}

/** @param {ScrollLogicalPosition} block */
function revealSelected(block) {
  document.querySelector(".entry[aria-current]")?.scrollIntoView({ block });
}

/** Lets go of a linked diagnosis, which stays selected only if it passes the new filter. */
function refilter() {
  const { id, scope } = route();
  if (id) location.replace(addressOf(scope));
  render(current);
}

/** A link to something's diagnoses opens all of them, and one to a diagnosis shows it in the list. */
function followAddress() {
  const { id, scope } = route();
  const isListed = id && current?.groups.some(({ lines }) => lines.some((it) => idsOf(it).includes(id)));
  if (id ? !isListed : scope && addressOf(scope) !== addressOf(current?.scope)) {
    search.value = "";
    hidden.clear();
    shown.list = "";
  }
  render(current);
  if (!wasEntryClicked) revealSelected("nearest");
  wasEntryClicked = false;
}

/** @param {number} by */
function step(by) {
  if (!current || route().view !== "diagnoses") return;
  const listed = current.groups.flatMap((group) => group.lines);
  const next = listed[listed.findIndex((it) => it.id === current?.selected?.id) + by];
  if (next) location.replace(addressOf(current.scope, next.id));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  withStorage((storage) => storage.setItem("natsleuth-theme", isDark ? "light" : "dark"));
}

/** @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // A report that is shown in a sandbox has no storage, and only forgets its theme.
  }
}

/** @type {Map<string, () => void>} */
const KEYS = new Map([
  ["j", () => step(1)],
  ["k", () => step(-1)],
  ["/", () => search.focus()],
  ["t", switchTheme],
]);
[...VIEWS.keys()].forEach((view, index) => KEYS.set(String(index + 1), () => location.assign(`#${view}`)));

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === search) {
    if (event.key === "Enter" || (event.key === "Escape" && !search.value)) search.blur();
  } else if (KEYS.has(event.key)) {
    event.preventDefault();
    KEYS.get(event.key)?.();
  }
});
addEventListener("hashchange", followAddress);
addEventListener("resize", () => render(current));
addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  const entry = target.closest(".entry, .rest");
  wasEntryClicked = !!entry && entry.getAttribute("href") !== location.hash;
  if (target.matches(".copy-text")) copyFrom(target);
  if (target.id === "dismiss") {
    dismissedRestart = current?.restarted;
    render(current);
  }
});
watchPointer(() => render(current));
search.addEventListener("input", refilter);
byId("theme").addEventListener("click", switchTheme);
byId("severities").addEventListener("click", ({ target }) => {
  const severity = SEVERITIES.find((it) => target instanceof HTMLButtonElement && it === target.value);
  if (severity && !hidden.delete(severity)) hidden.add(severity);
  refilter();
});
withStorage((storage) => (document.documentElement.dataset.theme = storage.getItem("natsleuth-theme") ?? ""));
follow(render);
