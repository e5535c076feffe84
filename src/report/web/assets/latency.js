// Where time goes: every series' distribution, all on one logarithmic axis.

import { empty, html, numeric, remark, svg, table } from "./dom.js";
import { matchingRows, nothingMatches } from "./filter.js";
import { briefNumber, counted, duration, nanoseconds } from "./format.js";
import { linkTo } from "./scope.js";
import { inSteadyOrder } from "./steady.js";

/** @import { Scope, Series, State } from "./types.js" */
/** @typedef {{ width: number, decades: number[], x: (ns: number) => number }} LogAxis */

const CHART = { share: 0.38, narrowest: 320, margin: 22, height: 34, label: 48 };
/** How many times a bucket's upper bound is its lower one. */
const BUCKET = 10 ** 0.1;

/** @type {(name: string) => Scope} */
const byStream = (stream) => ({ stream });
/** @type {(name: string) => Scope} */
const bySubject = (subject) => ({ subject });
/** @type {(name: string) => Scope} */
const byConsumer = (name) => {
  const [place = "", ...names] = name.split(" > ");
  return { ...(place.startsWith("STAN ") ? { channel: place.slice(5) } : { stream: place }), consumer: names.at(-1) ?? "" };
};

/**
 * Each kind's heading, and what its series are named after.
 * @type {Record<string, [string, ((name: string) => Scope)?]>}
 */
const KINDS = {
  publish_to_ack: ["Publish to ack, by stream", byStream],
  batch_to_commit: ["Batch to commit, by stream", byStream],
  api_call: ["JetStream API call, by operation"],
  request_to_reply: ["Request to reply, by subject", bySubject],
  responder: ["The responder's part of a request", bySubject],
  responder_network: ["Of the responder's part: the round trip to it", bySubject],
  responder_queue: ["Of the responder's part: waiting behind other requests", bySubject],
  responder_handler: ["Of the responder's part: its handler", bySubject],
  responder_unsplit: ["Of the responder's part: what could not be split", bySubject],
  request_transit: ["The server's and network's part of a request", bySubject],
  publish_to_delivery: ["Publish to delivery, by subject", bySubject],
  publish_to_consumer: ["Publish to first delivery, by stream", byStream],
  delivery_to_ack: ["Delivery to ack, by consumer", byConsumer],
  proxy_delay: ["The proxy's own delay"],
};

/** @param {State} state */
export function latencyView({ overview, filter, width }) {
  const { series, partial, warm_up_ms: warmUp } = overview.latency;
  const leftOut = warmUp > 0 && `The first ${duration(warmUp)} are left out.`;
  if (series.length === 0) {
    return [empty("Nothing has been timed", "Publishes, requests, API calls and acks are timed as they pass.", leftOut)];
  }
  const kinds = [...Map.groupBy(series, (it) => it.kind)].flatMap(([key, own]) => {
    const heading = KINDS[key]?.[0] ?? key.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
    const rows = inSteadyOrder(key, matchingRows(own.map(seriesRow), filter, heading));
    return rows.length > 0 ? { key, heading, rows } : [];
  });
  if (kinds.length === 0) return [nothingMatches("series", filter)];
  const shown = kinds.flatMap(({ rows }) => rows.map((row) => row.series));
  const axis = logAxis(shown, Math.max(CHART.narrowest, Math.round(width * CHART.share)));
  const remarks = [
    partial && "Some traffic was not analysed, so some events were not timed.",
    leftOut,
    "The axis is logarithmic. Each row is scaled to its own tallest bar; its lines are p50 and p99.",
    shown.some((it) => it.sampled) && "A count with * is of a sample.",
    shown.some((it) => it.partial) && "A count with + may have more of its events under (other).",
  ];
  const tables = inSteadyOrder("kinds", kinds).map(({ heading, rows }) => {
    const drawn = rows.map(({ key, cells, series }) => ({ key, cells: [...cells, histogram(series, axis)] }));
    return table([heading, ...["Count", "p50", "p99", "p99.9", "Max"].map(numeric), [axisLabels(axis), "chart"]], drawn);
  });
  return [html("div", { class: "latency" }, ...tables), remark(remarks.filter(Boolean).join(" "))];
}

/**
 * @param {Series[]} series
 * @param {number} width
 * @returns {LogAxis}
 */
function logAxis(series, width) {
  const low = Math.floor(Math.log10(Math.max(100, Math.min(...series.map((it) => it.min_ns / BUCKET)))));
  const high = Math.max(low + 2, Math.ceil(Math.log10(Math.max(1, ...series.map((it) => it.max_ns)))));
  const each = (width - 2 * CHART.margin) / (high - low);
  return {
    width,
    decades: Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index)),
    x: (ns) => CHART.margin + Math.max(0, Math.log10(ns) - low) * each,
  };
}

/** @param {LogAxis} axis */
function axisLabels({ width, decades, x }) {
  const every = Math.ceil((decades.length * CHART.label) / width);
  const labelled = decades.filter((_, index) => index % every === 0);
  const labels = labelled.map((ns) => svg("text", { x: x(ns), y: 13 }, nanoseconds(ns)));
  return svg("svg", { width, height: 18, role: "img", "aria-label": "Distribution" }, ...labels);
}

/** @param {Series} series */
function seriesRow(series) {
  const { kind, name, count, sampled, partial, p50_ns, p99_ns, p999_ns, max_ns } = series;
  const scope = name !== "(other)" && KINDS[kind]?.[1]?.(name);
  const label = name ? html("code", {}, scope ? linkTo(scope, name) : name) : kind === "proxy_delay" ? "from read to write" : "all";
  const figures = [p50_ns, p99_ns, p999_ns, max_ns].map(nanoseconds);
  return { key: `${kind} ${name}`, series, cells: [label, briefNumber(count) + (sampled ? "*" : "") + (partial ? "+" : ""), ...figures] };
}

/**
 * @param {Series} series
 * @param {LogAxis} axis
 */
function histogram({ buckets, p50_ns, p99_ns, min_ns, max_ns }, { width, decades, x }) {
  const tallest = Math.max(...buckets.map((bucket) => bucket.count));
  const bars = buckets.filter((bucket) => bucket.count > 0).map(({ up_to_ns: upTo, count }) => {
    // A tail is a few events, and must not vanish beside the bulk.
    const height = Math.max(2, (count / tallest) * (CHART.height - 8));
    const left = x(upTo / BUCKET);
    const place = { x: left, y: CHART.height - height, width: Math.max(1, x(upTo) - left - 1), height };
    return svg("rect", { class: "bucket", ...place }, svg("title", {}, `${counted(count, "event")} of up to ${nanoseconds(upTo)}`));
  });
  /** @type {(kind: string, ns: number) => Element} */
  const upright = (kind, ns) => svg("line", { class: kind, x1: x(ns), x2: x(ns), y1: 0, y2: CHART.height });
  return svg(
    "svg",
    { width, height: CHART.height, role: "img", "aria-label": `From ${nanoseconds(min_ns)} to ${nanoseconds(max_ns)}` },
    ...decades.map((ns) => upright("grid", ns)),
    ...bars,
    upright("p99", p99_ns),
    upright("p50", p50_ns),
  );
}
