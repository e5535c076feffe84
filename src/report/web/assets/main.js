// The frame around the views: the address, the filters, the keyboard and the theme.

import { axisOf } from "./axis.js";
import { clientsView } from "./clients.js";
import { consumersView } from "./consumers.js";
import { detailOf } from "./detail.js";
import { SEVERITIES, diagnosesView, grouped, severityNoun } from "./diagnoses.js";
import { byId, empty, fill, html } from "./dom.js";
import { flowsView } from "./flows.js";
import { counted, number, size } from "./format.js";
import { latencyView } from "./latency.js";
import { follow } from "./source.js";

/** @import { Child } from "./dom.js" */
/** @import { Data, Severity, State } from "./types.js" */

/** @type {Map<string, (state: State) => Child[]>} */
const VIEWS = new Map();
VIEWS.set("diagnoses", diagnosesView).set("clients", clientsView).set("consumers", consumersView).set("latency", latencyView);
VIEWS.set("flows", flowsView);
const LINKS = { live: "Live", lost: "Disconnected, retrying", file: "Report" };

const search = /** @type {HTMLInputElement} */ (byId("search"));
/** @type {Set<Severity>} */
const hidden = new Set();
/** @type {State | undefined} */
let current;

function route() {
  const [view = "", id] = location.hash.slice(1).split("/");
  return { view: VIEWS.has(view) ? view : "diagnoses", id };
}

/** @param {Data | undefined} data */
function render(data) {
  if (!data) return;
  const { view, id } = route();
  const before = current?.selected;
  /** @type {State} */
  const state = { ...data, filter: search.value, hidden, selected: undefined };
  state.selected = selection(state, id);
  current = state;

  if (view !== document.body.dataset.view) byId("view").scrollTop = 0;
  renderFrame(state, view);
  fill(byId("axis"), view === "diagnoses" && axisOf(state));
  fill(byId("view"), ...(VIEWS.get(view)?.(state) ?? []));
  const detail = byId("detail");
  detail.hidden = view !== "diagnoses" || !(state.selected || id);
  if (state.selected && state.selected.id === before?.id) return;
  const gone = empty("This diagnosis is not kept", "The proxy has restarted, or newer ones have taken its place.");
  fill(detail, ...(state.selected ? detailOf(state.selected, state.diagnoses) : [gone]));
  detail.scrollTop = 0;
}

/**
 * The diagnosis that the address names, else the first. What is being read stays, whatever arrives.
 * @param {State} state
 * @param {string | undefined} id
 */
function selection(state, id) {
  const before = current?.selected;
  if (id) return [before, ...state.diagnoses].find((it) => it?.id === id);
  const listed = grouped(state).flat();
  return listed.find((it) => it.id === before?.id) ?? listed[0];
}

/**
 * @param {State} state
 * @param {string} view
 */
function renderFrame({ overview: { status }, link }, view) {
  const { totals, causes, origin, notices } = status;
  /** @param {Severity[]} severities */
  const found = (...severities) => causes.filter((it) => severities.includes(it.severity)).reduce((sum, it) => sum + it.count, 0);
  const problems = found("error", "warning");
  document.title = `${problems ? `(${number(problems)}) ` : ""}natsleuth: ${origin}`;
  Object.assign(document.body.dataset, { view, link });
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.getAttribute("href") === `#${view}` ? "page" : null;

  fill(byId("diagnoses-count"), causes.length > 0 && number(found(...SEVERITIES)));
  fill(byId("origin"), origin);
  fill(byId("link"), LINKS[link]);
  byId("save").hidden = link !== "live";
  const toggles = SEVERITIES.map((severity) => {
    const attributes = { type: "button", class: severity, value: severity, "aria-pressed": String(!hidden.has(severity)) };
    return html("button", attributes, counted(found(severity), severityNoun(severity)));
  });
  fill(byId("severities"), ...toggles);
  const { connections, from_clients: up, from_servers: down } = totals;
  const seen = [counted(connections, "connection"), counted(up.operations + down.operations, "operation"), size(up.bytes + down.bytes)];
  fill(byId("totals"), seen.join(" · "));
  fill(byId("notices"), ...notices.map((notice) => html("p", {}, notice)));
}

/** Lets go of a linked diagnosis, which stays selected only if it passes the new filter. */
function refilter() {
  if (route().id) location.replace("#diagnoses");
  render(current);
}

/** @param {number} by */
function step(by) {
  if (!current || route().view !== "diagnoses") return;
  const listed = grouped(current).flat();
  const next = listed[listed.findIndex((it) => it.id === current?.selected?.id) + by];
  if (next) location.replace(`#diagnoses/${next.id}`);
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
addEventListener("hashchange", () => {
  render(current);
  document.querySelector(".entry[aria-current]")?.scrollIntoView({ block: "nearest" });
});
search.addEventListener("input", refilter);
byId("theme").addEventListener("click", switchTheme);
byId("severities").addEventListener("click", ({ target }) => {
  const severity = SEVERITIES.find((it) => target instanceof HTMLButtonElement && it === target.value);
  if (severity && !hidden.delete(severity)) hidden.add(severity);
  refilter();
});
withStorage((storage) => (document.documentElement.dataset.theme = storage.getItem("natsleuth-theme") ?? ""));
follow(render);
