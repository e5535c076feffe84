// Where the data comes from: the file itself, or the proxy, which is asked each second.
// A browser has six connections to a server for all its tabs, so none is held open.

import { byId } from "./dom.js";
import { causeOf } from "./format.js";
import { totalOf } from "./scope.js";

/** @import { Data, Diagnosis, Updates } from "./types.js" */

const POLL = { everyMs: 1000, silentAfterMs: 3000, giveUpAfterMs: 30_000 };

/** @param {(data: Data) => void} show Called with all the data, at first and after each change. */
export function follow(show) {
  const embedded = byId("data").textContent;
  const showCurrent = (/** @type {Data} */ data) => show({ ...data, diagnoses: withoutReplaced(data) });
  if (embedded) showCurrent({ ...JSON.parse(embedded), link: "file" });
  else poll(showCurrent);
}

/**
 * A folded line is not taken back as verdicts replace its findings, but its cause's count falls.
 * Once that has fallen by all that the line counts, the line goes.
 * @param {Data} data
 */
function withoutReplaced({ diagnoses, overview }) {
  const revisable = Map.groupBy(diagnoses.filter((it) => it.finding_id), (it) => `${it.severity} ${causeOf(it)}`);
  const counts = new Map(overview.status.causes.map((it) => [`${it.severity} ${causeOf(it)}`, it.count]));
  const replaced = new Set();
  for (const [cause, lines] of revisable) {
    let excess = totalOf(lines) - (counts.get(cause) ?? 0);
    for (const line of lines) {
      if (!line.folded || line.count > excess) continue;
      excess -= line.count;
      replaced.add(line);
    }
  }
  return replaced.size > 0 ? diagnoses.filter((it) => !replaced.has(it)) : diagnoses;
}

/** @param {(data: Data) => void} show */
async function poll(show) {
  /** @type {Data | undefined} */
  let data;
  /** @type {Updates | undefined} */
  let previous;
  /** @type {Map<string, Diagnosis>} */
  let kept = new Map();
  /** @type {string | undefined} */
  let restarted;
  /** @param {Data["link"]} link */
  const report = (link) => data && show({ ...data, link });

  for (;;) {
    const updates = await fetchUpdates(previous?.last, () => report("silent"));
    if (typeof updates === "string") {
      report(updates);
    } else if (previous && previous.started !== updates.started) {
      [previous, kept, restarted] = [undefined, new Map(), updates.started];
      continue;
    } else {
      const { added, forgotten, forgotten_findings, overview } = updates;
      const isUnchanged = !updates.kept && !previous?.more;
      const known = kept;
      for (const diagnosis of added) known.set(diagnosis.id, diagnosis);
      if (updates.kept) kept = new Map(updates.kept.flatMap((id) => known.get(id) ?? []).map((it) => [it.id, it]));
      previous = updates;
      if (!overview) continue;
      // What is worked out from the list is remembered for as long as the list is the same.
      const diagnoses = data && isUnchanged ? data.diagnoses : [...kept.values()];
      data = { diagnoses, forgotten, forgotten_findings, overview, restarted, heard: new Date().toISOString(), link: "live" };
      report("live");
    }
    await nextTurn();
  }
}

/**
 * @param {number | undefined} after
 * @param {() => void} onSilence
 * @returns {Promise<Updates | "refused" | "silent" | "lost">}
 */
async function fetchUpdates(after, onSilence) {
  // A relative address would inherit a token in the page's own, which `fetch` refuses.
  const url = new URL(after === undefined ? "api/updates" : `api/updates?after=${after}`, location.origin + location.pathname);
  const silence = setTimeout(onSilence, POLL.silentAfterMs);
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(POLL.giveUpAfterMs) });
    clearTimeout(silence);
    if (response.ok) return await response.json();
    return response.status === 401 ? "refused" : "lost";
  } catch (error) {
    clearTimeout(silence);
    return error instanceof DOMException && error.name === "TimeoutError" ? "silent" : "lost";
  }
}

/** A hidden tab's timers are slowed to one a minute, so it asks at once when it is shown. */
function nextTurn() {
  const turn = new AbortController();
  return new Promise((resolve) => {
    setTimeout(resolve, POLL.everyMs);
    document.addEventListener("visibilitychange", resolve, { signal: turn.signal });
  }).then(() => turn.abort());
}
