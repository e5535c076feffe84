//! `--require-traffic`: whether a run saw enough for its silence to mean anything.

use crate::analyzer::{Analyzer, Totals};
use crate::capture::ReadSummary;
use crate::memory::limits;
use crate::prose::counted;

pub struct Traffic {
    pub has_messages: bool,
    /// What went unchecked, and what to do about it.
    pub shortfalls: Vec<String>,
}

impl Traffic {
    /// A live run has nothing `captured`.
    pub fn of(analyzer: &Analyzer, totals: &Totals, captured: Option<&ReadSummary>) -> Self {
        let has_messages = analyzer.has_seen_a_message();
        let mut shortfalls = Vec::new();
        let encrypted = totals.tls_connections.max(captured.map_or(0, |it| it.tls.troubled()));
        if encrypted > 0 {
            let remedy = if captured.is_some() {
                "--keylog with the secrets, and the handshakes in the capture"
            } else {
                "--tls-cert and --tls-key"
            };
            let connections = counted(encrypted, "connection");
            shortfalls.push(format!(
                "{connections} used TLS that could not be read; that takes {remedy}"
            ));
        } else if !has_messages {
            shortfalls.push(why_no_messages(totals, captured.is_some()));
        }
        if let Some(&count) = totals.evicted.get(limits::CONNECTIONS.name) {
            shortfalls.push(format!(
                "{} went unread for want of memory; raise --memory-limit",
                counted(count, "connection")
            ));
        }
        if totals.broken_connections > 0 {
            let connections = counted(totals.broken_connections, "connection");
            shortfalls.push(format!(
                "{connections} became unreadable midway; see the findings of traffic-unreadable"
            ));
        }
        if totals.panics > 0 {
            shortfalls.push(
                "natsleuth hit a bug of its own; see traffic-unreadable/analysis-failed".into(),
            );
        }
        shortfalls.extend(missing_bytes(totals, captured));
        Self { has_messages, shortfalls }
    }

    /// Whether a finding that was not made can be taken not to have occurred.
    pub fn is_whole(&self) -> bool {
        self.shortfalls.is_empty()
    }
}

fn missing_bytes(totals: &Totals, captured: Option<&ReadSummary>) -> Option<String> {
    if totals.gaps == 0 {
        let advice = "capture with tcpdump -s 0, and let it exit before the file is read";
        return captured
            .filter(|it| it.is_cut())
            .map(|_| format!("the capture is cut short or damaged; {advice}"));
    }
    let advice = match captured {
        _ if totals.evicted.contains_key(limits::UNFINISHED_FRAMES.name) => {
            "; raise --memory-limit"
        }
        Some(_) => "; capture with tcpdump -s 0 and a larger -B",
        None => "",
    };
    Some(format!("the traffic has {}{advice}", counted(totals.gaps, "gap")))
}

fn why_no_messages(totals: &Totals, is_captured: bool) -> String {
    let advice = match is_captured {
        true => "was the capture running during the tests, on their interface and port?",
        false => "do the tests connect to $NATS_URL, and is the server at --upstream running?",
    };
    let what = match (totals.connections, totals.from_clients.operations) {
        (0, _) if is_captured => "the capture holds no NATS connection".into(),
        (0, _) => "no connection went through the proxy".into(),
        (count, 0) => format!(
            "no client spoke NATS on {}, as with a port check",
            counted(count, "connection")
        ),
        (count, _) => {
            format!("no message was published or delivered on {}", counted(count, "connection"))
        }
    };
    format!("{what}; {advice}")
}
