//! The closing summary: what was seen, what was not, and what was found.

use std::collections::BTreeMap;

use indicatif::{HumanBytes, HumanCount};

use super::console::Console;
use crate::analyzer::{IncidentSummary, Severity, Stats, Totals, Unconfigured};
use crate::capture::ReadSummary;
use crate::prose::{counted, listed};
use crate::report::text::safe;
use crate::report::{Tally, consumers, latency};
use crate::time::spoken;

pub fn summarise_reading(captured: &ReadSummary, console: &Console) {
    console.say(captured);
    captured.remarks().chain(captured.notices()).for_each(|line| console.say(line));
}

pub fn summarise_traffic(captured: Option<&ReadSummary>, totals: &Totals, console: &Console) {
    if let Some(captured) = captured {
        summarise_reading(captured, console);
    }
    console.say(seen(totals));
    let named_tls = captured.map_or(0, |captured| captured.tls.troubled());
    blind_spots(totals, named_tls).for_each(|blind_spot| console.say(blind_spot));
}

/// `captured` describes the files that were read. A live run has none, and a collector says what was `unseen`.
pub fn summarise(
    captured: Option<&ReadSummary>,
    unseen: &[String],
    stats: &Stats,
    unconfigured: &Unconfigured,
    tally: &Tally,
    console: &Console,
) {
    let totals = &stats.totals;
    summarise_traffic(captured, totals, console);
    unseen.iter().for_each(|notice| console.say(notice));
    if let Some(table) = consumers::summary(&stats.consumers) {
        console.say(table);
    }
    if let Some(latencies) = latency::summary(&stats.latency) {
        console.say(latencies);
    }
    unchecked(unconfigured, captured.is_none()).into_iter().for_each(|line| console.say(line));
    stats.incidents.iter().for_each(|it| console.say(incident(it)));
    if let Some(summary) = tally.summary() {
        console.say(summary);
    } else if has_checked(totals) {
        let whole = unseen.is_empty()
            && blind_spots(totals, 0).count() == 0
            && captured.is_none_or(|captured| captured.notices().is_empty());
        console.say(if whole {
            "found no problems"
        } else {
            "found no problems in what it could read"
        });
    }
    if has_checked(totals) {
        for ignore in &tally.unused_ignores {
            console.say(format_args!("unused ignore, which matched no finding: {}", safe(ignore)));
        }
    }
    let loose_ends = tally.loose_ends();
    if has_checked(totals) && (loose_ends > 0 || tally.worst() < Some(Severity::Warning)) {
        console.say(next_steps(loose_ends, captured.is_none()));
    }
}

fn incident(IncidentSummary { incident, began, ended, summary, .. }: &IncidentSummary) -> String {
    let state =
        ended.map_or("NOT OVER".into(), |ended| format!("over after {}", spoken(ended - *began)));
    format!("incident {incident}, from {}, {state}: {}", began.of_day(), safe(summary))
}

/// A message that is missing or comes twice raises no error, so the verdict is not the last word.
fn next_steps(loose_ends: u64, is_live: bool) -> String {
    let opening = match loose_ends {
        0 => "if a message is missing or comes twice".into(),
        1 => "1 notice is a loose end, which may be intended; to look further".into(),
        _ => format!(
            "{} are loose ends, which may be intended; to look further",
            counted(loose_ends, "notice")
        ),
    };
    let record = if is_live { ", record with --capture FILE" } else { "" };
    format!(
        "{opening}{record}:\n  natsleuth flows FILE                     where messages go, and the dead ends\n  natsleuth follow FILE --subject SUBJECT  what became of each message"
    )
}

fn unchecked(Unconfigured { streams, consumers }: &Unconfigured, is_live: bool) -> Option<String> {
    let kinds = [
        (streams, "stream", "limits and retention"),
        (consumers, "consumer", "filters, AckWait and window"),
    ];
    let parts =
        kinds.into_iter().filter(|(found, ..)| found.count > 0).map(|(found, noun, what)| {
            let more = found.count - found.names.len() as u64;
            let names = found
                .names
                .iter()
                .map(|name| safe(name))
                .chain((more > 0).then(|| format!("{more} more")));
            format!(
                "the {what} of {noun}{} {}",
                if found.count > 1 { "s" } else { "" },
                listed(names)
            )
        });
    let (parts, flag) =
        (Vec::from_iter(parts).join("; "), if is_live { "--lookup or --known" } else { "--known" });
    (!parts.is_empty()).then(|| {
        format!("not checked for want of a configuration, which {flag} can supply: {parts}")
    })
}

/// A server's INFO in front of TLS is understood, and there is nothing in it to check.
fn has_checked(totals: &Totals) -> bool {
    totals.understood_connections > 0
        && (totals.tls_connections == 0 || totals.from_clients.operations > 0)
}

fn seen(totals: &Totals) -> String {
    let Totals { from_clients, from_servers, .. } = totals;
    match (totals.understood_connections, totals.tls_connections) {
        (0, 0) => "no NATS traffic was found, so nothing was checked".into(),
        _ if !has_checked(totals) => "only TLS traffic was found, so nothing was checked".into(),
        (connections, _) => format!(
            "checked {} ({}) on {}",
            counted(from_clients.operations + from_servers.operations, "operation"),
            HumanBytes(from_clients.bytes + from_servers.bytes),
            counted(connections, "connection"),
        ),
    }
}

/// `named_tls` connections have a notice of their own, from the reading of a capture.
pub fn blind_spots(totals: &Totals, named_tls: u64) -> impl Iterator<Item = String> {
    let connections = [
        (
            totals.tls_connections.saturating_sub(named_tls),
            "used TLS, which a proxy reads only with --tls-cert",
        ),
        (totals.unanalysed_connections, "could not be analysed, wholly or in part"),
    ];
    let connections = connections.into_iter().filter(|(count, _)| *count > 0);
    connections
        .map(|(count, why)| format!("{} {why}", counted(count, "connection")))
        .chain(itemised("full tables forgot entries, so findings may be missing", &totals.evicted))
        .chain(itemised("could not decode", &totals.skipped))
}

fn itemised(what: &str, counts: &BTreeMap<&str, u64>) -> Option<String> {
    let items: Vec<_> =
        counts.iter().map(|(name, count)| format!("{name} {}", HumanCount(*count))).collect();
    (!items.is_empty()).then(|| format!("{what}: {}", items.join(", ")))
}
