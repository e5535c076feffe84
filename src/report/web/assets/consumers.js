// Each consumer's time from delivery to ack, against its AckWait.

import { empty, html, numeric, remark, stacked, svg, table } from "./dom.js";
import { matchingRows, nothingMatches } from "./filter.js";
import { accountOf, briefNumber, counted, duration, number } from "./format.js";
import { accountScope, findingsCell, linkTo } from "./scope.js";
import { inSteadyOrder } from "./steady.js";

/** @import { Consumer, State } from "./types.js" */

/** In percent of the room. The deadline stands at the same place in every row, and a bar may run half as far again. */
const DEADLINE = 66;
/** The share of AckWait from which an ack counts as close to it. */
const CLOSE = 0.8;

/** @param {State} state */
export function consumersView(state) {
  const { listed: consumers, unlisted } = state.overview.consumers;
  if (consumers.length === 0) {
    return [empty("No consumers", "Once messages are delivered, each consumer is listed here with the time that it takes to ack.")];
  }
  const rows = inSteadyOrder("consumers", matchingRows(consumers.map((it) => consumerRow(it, state)), state.filter));
  const more = unlisted > 0 && remark(`Not listed: ${counted(unlisted, "consumer")} with fewer redeliveries.`);
  if (rows.length === 0) return [nothingMatches("consumer", state.filter), more];
  const [counts, times] = [["Delivered", "Redelivered", "Unsettled"], ["Ack p50", "p99", "Max"]];
  /** @type {(string | [string, string])[]} */
  const headings = ["Consumer", ...counts.map(numeric), ...times.map((it) => /** @type {[string, string]} */ ([it, "number time"])), ["Against AckWait", "against"], ["Diagnoses", "found"]];
  return [
    html("div", { class: "consumers" }, table(headings, rows)),
    remark(
      "Bars end at the median, the 99th percentile and the slowest ack, and the upright line is AckWait. " +
        "Each +WPI starts AckWait afresh, so a consumer that sends them has one bar: its longest silence.",
    ),
    more,
  ];
}

/**
 * @param {Consumer} consumer
 * @param {State} state
 */
function consumerRow(consumer, state) {
  const { stream, channel, user, delivered, redelivered, unsettled, seen_percent: seen } = consumer;
  const name = consumer.consumer ?? consumer.durable ?? consumer.queue_group;
  const scope = { ...accountScope(consumer), stream, channel, consumer: name ?? "" };
  const took = [consumer.ack_p50_us, consumer.ack_p99_us, consumer.ack_max_us].map((us) => us && us / 1000);
  const place = html("span", {}, stream ? "stream " : "channel ", linkTo({ ...scope, consumer: undefined }, stream ?? channel));
  const blank = consumer.needs_acks === false ? "" : "–";
  const cells = [
    stacked(linkTo(scope, name ? html("b", {}, name) : html("i", {}, "no name")), place, accountOf(consumer), user && `user ${user}`),
    stacked(briefNumber(delivered), seen !== undefined && `${seen}% seen`),
    redelivered > 0 ? html("span", { class: "badge warning" }, briefNumber(redelivered)) : blank && "0",
    unsettled === undefined ? blank : briefNumber(unsettled),
    ...took.map((ms) => (ms === undefined ? blank : duration(ms))),
    againstAckWait(consumer, took.filter((ms) => ms !== undefined)),
    findingsCell(scope, state),
  ];
  return { key: JSON.stringify(scope), cells };
}

/**
 * @param {Consumer} consumer
 * @param {number[]} took Percentiles of the time to ack, in milliseconds.
 */
function againstAckWait({ needs_acks: needsAcks, unsettled, ack_wait_ms: ackWait, in_progress: progress, silence_max_us: silence = 0 }, took) {
  if (needsAcks === false) return stacked("needs no acks", "by its ack policy");
  const limit = ackWait ? `AckWait ${duration(ackWait)}` : "AckWait was not seen";
  if (took.length === 0 && !progress) {
    return unsettled === undefined ? stacked(html("i", {}, "may need no acks"), "its ack policy was not seen") : stacked("no ack was seen", limit);
  }
  const extended = !!progress && `+WPI, silent up to ${duration(silence / 1000)}`;
  if (!ackWait) return stacked(html("i", {}, limit), extended);
  const shares = (progress ? [silence / 1000] : took).map((ms) => ms / ackWait);
  const most = Math.max(...shares);
  const tone = most > 1 ? "error" : most >= CLOSE ? "warning" : "info";
  const percent = html("b", { class: `share ${tone}` }, most < 0.01 ? "<1%" : `${number(Math.round(most * 100))}%`);
  return stacked(gauge(shares, tone), html("span", {}, percent, ` of ${limit}`), extended);
}

/**
 * @param {number[]} shares Of AckWait.
 * @param {string} tone
 */
function gauge(shares, tone) {
  /** @type {(kind: string, percent: number) => Element} */
  const bar = (kind, percent) => svg("rect", { class: kind, y: 3, height: 12, rx: 2, width: `${percent}%` });
  return svg(
    "svg",
    { class: `gauge ${tone}`, height: 18, "aria-hidden": "true" },
    bar("track", DEADLINE),
    ...shares.map((share) => bar("bar", Math.min(Math.max(share * DEADLINE, 1), 100))),
    svg("line", { class: "deadline", x1: `${DEADLINE}%`, x2: `${DEADLINE}%`, y1: 0, y2: 18 }),
  );
}
