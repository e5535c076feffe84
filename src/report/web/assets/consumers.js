// Each consumer's time from delivery to ack, against its AckWait.

import { empty, html, numeric, remark, stacked, svg, table } from "./dom.js";
import { counted, duration, matches, number } from "./format.js";

/** @import { Consumer, State } from "./types.js" */

/** The deadline stands at the same place in every row, and a bar may run half as far again. */
const GAUGE = { deadline: 200, width: 300 };
/** The share of AckWait from which an ack counts as close to it. */
const CLOSE = 0.8;

/** @param {State} state */
export function consumersView({ overview, filter }) {
  const { listed: consumers, unlisted } = overview.consumers;
  if (consumers.length === 0) {
    return [empty("No consumers", "Once messages are delivered, each consumer is listed here with the time that it takes to ack.")];
  }
  const figures = ["Delivered", "Redelivered", "Unsettled", "Ack p50", "p99", "Max", "AckWait"];
  const rows = consumers.filter((consumer) => matches(consumer, filter)).map(consumerRow);
  return [
    table(["Consumer", ...figures.map(numeric), ["Time to ack, against AckWait", "short"]], rows),
    remark("Bars end at the median, the 99th percentile and the slowest ack. The upright line is AckWait, and the percentage is the slowest ack's share of it."),
    unlisted > 0 && remark(`Not listed: ${counted(unlisted, "consumer")} with fewer redeliveries.`),
  ];
}

/** @param {Consumer} consumer */
function consumerRow(consumer) {
  const { stream, channel, account, delivered, redelivered, unsettled, seen_percent: seen, ack_wait_ms: ackWait } = consumer;
  const name = consumer.consumer ?? consumer.durable ?? consumer.queue_group;
  const took = [consumer.ack_p50_us, consumer.ack_p99_us, consumer.ack_max_us].map((us) => us && us / 1000);
  const place = [stream ? `stream ${stream}` : `channel ${channel}`, account && account !== "$G" && `account ${account}`];
  const cells = [
    stacked(name ? html("b", {}, name) : html("i", {}, "no name"), place.filter(Boolean).join(", ")),
    stacked(number(delivered), seen !== undefined && `${seen}% seen`),
    redelivered > 0 ? html("span", { class: "badge warning" }, number(redelivered)) : "0",
    unsettled === undefined ? "–" : number(unsettled),
    ...[...took, ackWait].map((ms) => (ms === undefined ? "–" : duration(ms))),
    gauge(took.filter((ms) => ms !== undefined), ackWait),
  ];
  return { cells };
}

/**
 * @param {number[]} took Percentiles of the time to ack, in milliseconds.
 * @param {number | undefined} ackWait
 */
function gauge(took, ackWait) {
  if (took.length === 0) return html("i", {}, "no ack was seen");
  if (!ackWait) return html("i", {}, "AckWait was not seen");
  const shares = took.map((ms) => ms / ackWait);
  const slowest = Math.max(...shares);
  const percent = slowest < 0.01 ? "<1%" : `${number(Math.round(slowest * 100))}%`;
  const bars = shares.map((share) => {
    const width = Math.min(Math.max(share * GAUGE.deadline, 2), GAUGE.width);
    return svg("rect", { class: "bar", y: 4, height: 14, rx: 2, width });
  });
  return svg(
    "svg",
    {
      class: `gauge ${slowest > 1 ? "error" : slowest >= CLOSE ? "warning" : "info"}`,
      width: GAUGE.width + 64,
      height: 22,
      role: "img",
      "aria-label": `The slowest ack took ${percent} of AckWait`,
    },
    svg("rect", { class: "track", y: 4, height: 14, rx: 2, width: GAUGE.deadline }),
    ...bars,
    svg("line", { class: "deadline", x1: GAUGE.deadline, x2: GAUGE.deadline, y1: 0, y2: 22 }),
    svg("text", { x: GAUGE.width + 62, y: 15 }, percent),
  );
}
