//! The figures of a run in Prometheus's text format. Names, labels and bucket bounds are a public format.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;
use serde::Serialize;

use super::Tally;
use super::by_object::{LABELS, Labels};
use super::text::escape;
use crate::analyzer::{Kind, Series, Stats};
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::counters::SKIPPED_KINDS;

pub const CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;

const MICROSECOND: u64 = 1000;
/// In microseconds. Every proxy has the same, so that their histograms add up.
#[rustfmt::skip]
const BOUNDS: [u64; 24] = [
    10, 25, 50, 100, 250, 500,
    1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 25_000_000, 50_000_000,
    100_000_000, 250_000_000, 1_000_000_000,
];

/// A run at one moment.
#[derive(Debug)]
pub struct Snapshot {
    pub stats: Stats,
    pub tally: Tally,
    pub by_object: BTreeMap<Labels, u64>,
    pub losses: Losses,
    pub collection: Option<Collection>,
}

/// How a collector is faring.
#[derive(Clone, Copy, Debug)]
pub struct Collection {
    /// All before this has been analysed.
    pub time: Time,
    pub reporting: u64,
    pub silent: u64,
    pub gaps: u64,
    pub late_records: u64,
    pub unreadable_batches: u64,
}

/// What was turned away or dropped outside the analyzer.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Losses {
    pub refused_connections: u64,
    pub failed_dials: u64,
    pub failed_accepts: u64,
    pub dropped_reports: u64,
    pub dropped_log_lines: u64,
    pub dropped_capture_bytes: u64,
    pub unreported_bytes: u64,
}

/// The body of `/metrics`.
pub fn render(snapshot: Snapshot) -> String {
    let mut registry = Registry::with_prefix("natsleuth");
    registry.register_collector(Box::new(snapshot));
    let mut text = String::new();
    if let Err(error) = prometheus_text::encode(&mut text, &registry) {
        tracing::error!("the metrics cannot be written: {error}");
    }
    text
}

impl Collector for Snapshot {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let page = &mut Page(encoder);
        let version = [([("version", env!("CARGO_PKG_VERSION"))], 1)];
        page.family(Gauge, "build_info", "The version of natsleuth.", version)?;
        self.diagnoses(page)?;
        self.traffic(page)?;
        self.blind_spots(page)?;
        self.losses(page)?;
        self.collection.iter().try_for_each(|collection| collection.encode(page))?;
        let mut kinds = self.stats.latency.series.chunk_by(|one, next| one.kind == next.kind);
        kinds.try_for_each(|series| page.histograms(series))
    }
}

impl Snapshot {
    fn diagnoses(&self, page: &mut Page<'_>) -> fmt::Result {
        let counts = self.tally.causes_ever();
        let severities: Vec<_> = counts.iter().map(|cause| cause.severity.to_string()).collect();
        let rows = counts.iter().zip(&severities).map(|(cause, severity)| {
            ([("rule", cause.rule), ("cause", cause.cause), ("severity", severity)], cause.count)
        });
        page.family(Counter, "diagnoses", "Findings, counted before repeats are folded.", rows)?;
        let rows = self.by_object.iter().map(|(values, count)| -> Row<'_, { LABELS.len() }> {
            (std::array::from_fn(|label| (LABELS[label], values[label].as_str())), *count)
        });
        let help = "The same findings by stream, consumer and client.";
        page.family(Counter, "diagnoses_by_object", help, rows)?;
        let open = self.stats.incidents.iter().filter(|it| it.ended.is_none()).count() as u64;
        page.family(Gauge, "open_incidents", "Server incidents that are not over.", [([], open)])
    }

    fn traffic(&self, page: &mut Page<'_>) -> fmt::Result {
        let totals = &self.stats.totals;
        page.counter("connections", "Connections forwarded.", totals.connections)?;
        let open = [([], totals.open_connections)];
        page.family(Gauge, "open_connections", "Connections open now.", open)?;
        let sides = [("client", totals.from_clients), ("server", totals.from_servers)];
        let bytes = sides.map(|(side, traffic)| ([("from", side)], traffic.bytes));
        page.family(Counter, "bytes", "Bytes forwarded.", bytes)?;
        let operations = sides.map(|(side, traffic)| ([("from", side)], traffic.operations));
        page.family(Counter, "operations", "NATS operations and MQTT packets read.", operations)
    }

    fn blind_spots(&self, page: &mut Page<'_>) -> fmt::Result {
        let totals = &self.stats.totals;
        let unanalysed = [
            ([("reason", "tls")], totals.tls_connections),
            ([("reason", "unreadable")], totals.unanalysed_connections),
        ];
        let help = "Connections forwarded without analysis, wholly or in part.";
        page.family(Counter, "unanalysed_connections", help, unanalysed)?;
        let help = "Entries that a full table forgot.";
        let tables = limits::ALL.iter().map(|limit| limit.name).chain([limits::LOOKUP_REQUESTS]);
        page.family(Counter, "evicted", help, labelled("table", tables, &totals.evicted))?;
        let help = "Things that could not be decoded.";
        page.family(Counter, "skipped", help, labelled("kind", SKIPPED_KINDS, &totals.skipped))
    }

    fn losses(&self, page: &mut Page<'_>) -> fmt::Result {
        let losses = &self.losses;
        let help = "Clients turned away at the connection limit.";
        page.counter("refused_connections", help, losses.refused_connections)?;
        page.counter("failed_dials", "Failed attempts to reach an upstream.", losses.failed_dials)?;
        let help = "Failed attempts to accept a client.";
        page.counter("failed_accepts", help, losses.failed_accepts)?;
        let output = [
            ([("output", "stdout")], losses.dropped_reports),
            ([("output", "stderr")], losses.dropped_log_lines),
        ];
        let help = "Reports and log lines that a blocked or closed output lost.";
        page.family(Counter, "dropped_output", help, output)?;
        let help = "Roughly how much traffic the capture lost.";
        page.counter("dropped_capture_bytes", help, losses.dropped_capture_bytes)?;
        let help = "Roughly how much traffic was dropped on its way to a collector.";
        page.counter("unreported_bytes", help, losses.unreported_bytes)
    }
}

impl Collection {
    fn encode(&self, page: &mut Page<'_>) -> fmt::Result {
        let proxies =
            [([("state", "reporting")], self.reporting), ([("state", "silent")], self.silent)];
        page.family(Gauge, "collect_proxies", "Proxies that a collector knows.", proxies)?;
        let time = [([], (self.time - Time::MIN).as_secs())];
        let help = "The Unix time up to which the records have been analysed.";
        page.family(Gauge, "collect_position_timestamp_seconds", help, time)?;
        page.counter("collect_gaps", "Times that a proxy went out of sight.", self.gaps)?;
        let help = "Records that came too late to be analysed.";
        page.counter("collect_late_records", help, self.late_records)?;
        let help = "Messages in the stream that could not be read.";
        page.counter("collect_unreadable_messages", help, self.unreadable_batches)
    }
}

type Row<'a, const LABELS: usize> = ([(&'a str, &'a str); LABELS], u64);

/// The `known` values start at 0, since `increase()` misses the step that makes a series.
fn labelled<'a>(
    label: &'a str,
    known: impl IntoIterator<Item = &'static str>,
    counts: &BTreeMap<&'static str, u64>,
) -> impl Iterator<Item = Row<'a, 1>> {
    let mut all = BTreeMap::from_iter(known.into_iter().map(|value| (value, 0)));
    all.extend(counts);
    all.into_iter().map(move |(value, count)| ([(label, value)], count))
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn counter(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.family(Counter, name, help, [([], value)])
    }

    fn family<'a, const LABELS: usize>(
        &mut self,
        of: MetricType,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = Row<'a, LABELS>>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, of)?;
        for (labels, value) in rows {
            let mut metric = family.encode_family(&labels)?;
            match of {
                Counter => metric.encode_counter::<NoLabelSet, _, u64>(&value, None)?,
                _ => metric.encode_gauge(&value)?,
            }
        }
        Ok(())
    }

    /// `all` are of one kind.
    fn histograms(&mut self, all: &[Series]) -> fmt::Result {
        let Some(first) = all.first() else { return Ok(()) };
        let (name, label, help) = describe(first.kind);
        let mut family = self.0.encode_descriptor(name, help, None, Histogram)?;
        for series in all.iter().filter_map(Series::as_metric) {
            let labels = Vec::from_iter(label.map(|label| (label, escape(&series.name))));
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
                seconds(series.sum_ns),
                series.count,
                &buckets(series),
                None,
            )?;
        }
        Ok(())
    }
}

/// A kind's metric, the label that tells its series apart, and its help.
fn describe(kind: Kind) -> (&'static str, Option<&'static str>, &'static str) {
    let (stream, subject) = (Some("stream"), Some("subject"));
    match kind {
        Kind::PublishToAck => ("publish_to_ack_seconds", stream, "From a publish to its ack."),
        Kind::BatchToCommit => {
            ("batch_to_commit_seconds", stream, "From a batch's first message to its commit's ack.")
        }
        Kind::ApiCall => {
            ("api_call_seconds", Some("operation"), "From a JetStream API request to its reply.")
        }
        Kind::RequestToReply => {
            ("request_to_reply_seconds", subject, "From a request to its first reply.")
        }
        Kind::Responder => (
            "responder_seconds",
            subject,
            "The part of a request that its responder took; sampled.",
        ),
        Kind::ResponderNetwork => {
            ("responder_network_seconds", subject, "The round trip to a responder; sampled.")
        }
        Kind::ResponderQueue => {
            ("responder_queue_seconds", subject, "A request's wait in its responder; sampled.")
        }
        Kind::ResponderHandler => {
            ("responder_handler_seconds", subject, "A request's time in its handler; sampled.")
        }
        Kind::ResponderUnsplit => {
            ("responder_unsplit_seconds", subject, "A responder's time, if not split; sampled.")
        }
        Kind::RequestTransit => {
            ("request_transit_seconds", subject, "A request's time outside its responder; sampled.")
        }
        Kind::PublishToDelivery => {
            ("publish_to_delivery_seconds", subject, "From a publish to a subscriber; sampled.")
        }
        Kind::PublishToConsumer => {
            ("publish_to_consumer_seconds", stream, "From a publish to a consumer; sampled.")
        }
        Kind::DeliveryToAck => {
            ("delivery_to_ack_seconds", Some("consumer"), "From a delivery to its ack.")
        }
        Kind::ProxyDelay => {
            ("proxy_delay_seconds", None, "From the proxy's read to the end of its write; sampled.")
        }
    }
}

/// Each bound in seconds, and the count since the one before.
fn buckets(series: &Series) -> Vec<(f64, u64)> {
    let mut finer = series.buckets.iter().peekable();
    let mut take_up_to = |bound: u64| -> u64 {
        let within = std::iter::from_fn(|| finer.next_if(|bucket| bucket.up_to_ns <= bound));
        within.map(|bucket| bucket.count).sum()
    };
    let bounds = BOUNDS.map(|bound| bound * MICROSECOND);
    let mut buckets = Vec::from(bounds.map(|bound| (seconds(bound), take_up_to(bound))));
    buckets.push((f64::INFINITY, take_up_to(u64::MAX)));
    buckets
}

fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}
