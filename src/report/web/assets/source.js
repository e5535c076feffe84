// Where the data comes from: the file itself, or the proxy's events.

import { byId } from "./dom.js";

/** @import { Data, Diagnosis, News, Overview } from "./types.js" */

/** @param {(data: Data) => void} show Called with all the data, at first and after each change. */
export function follow(show) {
  const embedded = byId("data").textContent;
  if (embedded) show({ ...JSON.parse(embedded), link: "file" });
  else listen(show);
}

/** @param {(data: Data) => void} show */
function listen(show) {
  /** @type {Diagnosis[]} */
  let diagnoses = [];
  let forgotten = 0;
  /** @type {Overview | undefined} */
  let overview;
  /** @param {Data["link"]} link */
  const update = (link) => overview && show({ diagnoses, forgotten, overview, link });

  const source = new EventSource("api/events");
  source.addEventListener("diagnoses", (event) => {
    const news = /** @type {News} */ (JSON.parse(event.data));
    const known = new Map([...diagnoses, ...news.added].map((diagnosis) => [diagnosis.id, diagnosis]));
    diagnoses = news.kept.flatMap((id) => known.get(id) ?? []);
    forgotten = news.forgotten;
    update("live");
  });
  source.addEventListener("overview", (event) => {
    overview = JSON.parse(event.data);
    update("live");
  });
  source.addEventListener("error", () => {
    update("lost");
    // The browser retries after a broken connection, but not after a gateway's error page.
    if (source.readyState === EventSource.CLOSED) setTimeout(listen, 5000, show);
  });
}
