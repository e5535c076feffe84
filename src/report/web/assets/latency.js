// Where time goes: every series' distribution, all on one logarithmic axis.

import { empty, html, numeric, remark, svg, table } from "./dom.js";
import { counted, duration, matches, nanoseconds, number } from "./format.js";

/** @import { Series, State } from "./types.js" */
/** @typedef {{ decades: number[], x: (ns: number) => number }} LogAxis */

const CHART = { width: 480, margin: 22, height: 34 };
/** How many times a bucket's upper bound is its lower one. */
const BUCKET = 10 ** 0.1;

/** @type {Record<string, string>} */
const KINDS = {
  publish_to_ack: "Publish to ack, by stream",
  batch_to_commit: "Batch to commit, by stream",
  api_call: "JetStream API call, by operation",
  request_to_reply: "Request to reply, by subject",
  responder: "The responder's part of a request",
  request_transit: "The server's and network's part of a request",
  publish_to_delivery: "Publish to delivery, by subject",
  publish_to_consumer: "Publish to first delivery, by stream",
  delivery_to_ack: "Delivery to ack, by consumer",
  proxy_delay: "The proxy's own delay",
};

/** @param {State} state */
export function latencyView({ overview, filter }) {
  const { series, partial, warm_up_ms: warmUp } = overview.latency;
  const leftOut = warmUp > 0 && `The first ${duration(warmUp)} are left out.`;
  if (series.length === 0) {
    return [empty("Nothing has been timed", "Publishes, requests, API calls and acks are timed as they pass.", leftOut)];
  }
  const shown = series.filter(({ kind, name }) => matches([KINDS[kind], name], filter));
  const axis = logAxis(shown);
  const remarks = [
    partial && "Some traffic was not analysed, so some events were not timed.",
    leftOut,
    "The axis is logarithmic. Each row is scaled to its own tallest bar; its lines are p50 and p99.",
    shown.some((it) => it.sampled) && "A count with * is of a sample.",
  ];
  const tables = [...new Set(shown.map((it) => it.kind))].map((kind) => {
    const headings = [KINDS[kind] ?? kind, ...["Count", "p50", "p99", "p99.9", "Max"].map(numeric)];
    const rows = shown.filter((it) => it.kind === kind).map((it) => seriesRow(it, axis));
    return table([...headings, [axisLabels(axis), "chart"]], rows);
  });
  return [html("div", { class: "latency" }, ...tables), remark(remarks.filter(Boolean).join(" "))];
}

/**
 * @param {Series[]} series
 * @returns {LogAxis}
 */
function logAxis(series) {
  const low = Math.floor(Math.log10(Math.max(100, Math.min(...series.map((it) => it.min_ns / BUCKET)))));
  const high = Math.max(low + 2, Math.ceil(Math.log10(Math.max(1, ...series.map((it) => it.max_ns)))));
  const each = (CHART.width - 2 * CHART.margin) / (high - low);
  return {
    decades: Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index)),
    x: (ns) => CHART.margin + Math.max(0, Math.log10(ns) - low) * each,
  };
}

/** @param {LogAxis} axis */
function axisLabels({ decades, x }) {
  const labelled = decades.filter((_, index) => decades.length < 10 || index % 2 === 0);
  const labels = labelled.map((ns) => svg("text", { x: x(ns), y: 13 }, nanoseconds(ns)));
  return svg("svg", { width: CHART.width, height: 18, role: "img", "aria-label": "Distribution" }, ...labels);
}

/**
 * @param {Series} series
 * @param {LogAxis} axis
 */
function seriesRow(series, axis) {
  const { name, count, sampled, p50_ns, p99_ns, p999_ns, max_ns } = series;
  const figures = [p50_ns, p99_ns, p999_ns, max_ns].map(nanoseconds);
  return { cells: [name ? html("code", {}, name) : "from read to write", number(count) + (sampled ? "*" : ""), ...figures, histogram(series, axis)] };
}

/**
 * @param {Series} series
 * @param {LogAxis} axis
 */
function histogram({ buckets, p50_ns, p99_ns, min_ns, max_ns }, { decades, x }) {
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
    { width: CHART.width, height: CHART.height, role: "img", "aria-label": `From ${nanoseconds(min_ns)} to ${nanoseconds(max_ns)}` },
    ...decades.map((ns) => upright("grid", ns)),
    ...bars,
    upright("p99", p99_ns),
    upright("p50", p50_ns),
  );
}
