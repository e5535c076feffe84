//! The table of latencies in the closing summary.

use std::cmp::Reverse;
use std::time::Duration;

use indicatif::HumanCount;

use super::text::{DIM, aligned, escape, paint, shorten};
use crate::analyzer::{Figures, Kind, Series};
use crate::prose::counted;
use crate::time::spoken;

/// Of each kind, the busiest; and beside them, those that are far slower.
const MOST_LISTED: usize = 5;
const MOST_SLOW: usize = 3;
const LONGEST_NAME: usize = 40;
const HEADINGS: [&str; 5] = ["count", "p50", "p99", "p99.9", "max"];

/// `None` when it has no row, unless the warm-up may be why.
pub fn summary(figures: &Figures) -> Option<String> {
    let warm_up = spoken(Duration::from_millis(figures.warm_up_ms));
    if figures.series.is_empty() {
        return (figures.warm_up_ms > 0)
            .then(|| format!("nothing was timed after the warm-up of {warm_up}"));
    }
    // The table of consumers has the times from delivery to ack, beside their AckWait.
    let listed = Vec::from_iter(figures.series.iter().filter(|it| it.kind != Kind::DeliveryToAck));
    if listed.is_empty() {
        return None;
    }
    let mut rows = vec![row("", "", HEADINGS.map(String::from))];
    let mut unlisted = 0;
    for of_kind in listed.chunk_by(|one, next| one.kind == next.kind) {
        let chosen = busiest_and_slowest(of_kind);
        unlisted += (of_kind.len() - chosen.len()) as u64;
        rows.extend(chosen.into_iter().map(series_row));
    }

    let is_sampled = figures.series.iter().any(|series| series.sampled);
    let is_unsplit = listed.iter().any(|series| series.kind == Kind::ResponderUnsplit);
    let notes = [
        is_unsplit.then(|| {
            "not split: no round trip was seen, or a queue and a slow handler fit equally well"
                .to_owned()
        }),
        is_sampled.then(|| "* sampled: the count is of those that were timed".to_owned()),
        figures.partial.then(|| "partial: some traffic was not analysed, and so not timed".into()),
        (unlisted > 0).then(|| format!("--summary-json has {}", counted(unlisted, "more row"))),
    ];
    let notes = notes.into_iter().flatten().map(|note| paint(DIM, note));
    let mut text = "latency".to_owned();
    if figures.warm_up_ms > 0 {
        text += &format!(", after a warm-up of {warm_up}");
    }
    for line in aligned(&rows).into_iter().chain(notes) {
        text += &format!("\n  {line}");
    }
    Some(text)
}

fn busiest_and_slowest<'a>(of_kind: &[&'a Series]) -> Vec<&'a Series> {
    let mut chosen = of_kind.to_vec();
    chosen.sort_by_key(|series| Reverse(series.count));
    let mut rest = chosen.split_off(MOST_LISTED.min(chosen.len()));
    let usual = chosen.iter().map(|series| series.p50_ns).min().unwrap_or_default();
    rest.retain(|series| series.p50_ns / 4 > usual);
    rest.sort_by_key(|series| Reverse(series.p50_ns));
    chosen.extend(rest.into_iter().take(MOST_SLOW));
    chosen
}

fn series_row(series: &Series) -> [String; 7] {
    let time = |nanos| spoken(Duration::from_nanos(nanos));
    let figures = [
        HumanCount(series.count).to_string(),
        time(series.p50_ns),
        time(series.p99_ns),
        time(series.p999_ns),
        time(series.max_ns),
    ];
    let title = format!("{}{}", title(series.kind), if series.sampled { "*" } else { "" });
    row(&title, &escape(&shorten(&series.name, LONGEST_NAME)), figures)
}

fn row(title: &str, name: &str, figures: [String; 5]) -> [String; 7] {
    let [p50, p99, p999, max] = [1, 2, 3, 4].map(|column| format!("{:>7}", figures[column]));
    [title.into(), name.into(), format!("{:>11}", figures[0]), p50, p99, p999, max]
}

fn title(kind: Kind) -> &'static str {
    match kind {
        Kind::PublishToAck => "publish to ack",
        Kind::BatchToCommit => "batch to commit",
        Kind::ApiCall => "API call",
        Kind::RequestToReply => "request to reply",
        Kind::Responder => "  in the responder",
        Kind::ResponderNetwork => "    responder's network",
        Kind::ResponderQueue => "    responder's queue",
        Kind::ResponderHandler => "    responder's handler",
        Kind::ResponderUnsplit => "    responder, not split",
        Kind::RequestTransit => "  in transit",
        Kind::PublishToDelivery => "publish to delivery",
        Kind::PublishToConsumer => "publish to consumer",
        Kind::DeliveryToAck => "delivery to ack",
        Kind::ProxyDelay => "proxy's own delay",
    }
}
