//! `--require-traffic`: whether a run saw enough for its silence to mean anything.

use crate::analyzer::{Analyzer, Totals};
use crate::capture::ReadSummary;
use crate::memory::limits;
use crate::prose::counted;
use crate::report::Tally;

/// The causes of `traffic-unreadable` that are natsleuth's shortcoming, and not the traffic's.
const GIVEN_UP: [&str; 2] = ["analysis-failed", "over-limit"];

pub struct Traffic {
    pub has_messages: bool,
    /// What went unchecked, and what to do about it.
    pub shortfalls: Vec<String>,
    has_gaps: bool,
}

impl Traffic {
    /// A live run has nothing `captured`.
    pub fn of(
        analyzer: &Analyzer,
        totals: &Totals,
        captured: Option<&ReadSummary>,
        tally: &Tally,
    ) -> Self {
        let has_messages = analyzer.has_seen_a_message();
        let mut shortfalls = Vec::new();
        let encrypted = totals.tls_connections.max(captured.map_or(0, |it| it.tls.troubled()));
        if encrypted > 0 {
            let remedy = if captured.is_some() { "--keylog" } else { "--tls-cert and --tls-key" };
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
        let unreadable = tally.causes().into_iter().filter(|it| it.rule == "traffic-unreadable");
        shortfalls.extend(
            unreadable.filter(|it| GIVEN_UP.contains(&it.cause)).map(|it| {
                format!("a connection was read only in part; see {}/{}", it.rule, it.cause)
            }),
        );
        Self {
            has_messages,
            shortfalls,
            has_gaps: totals.gaps > 0 || captured.is_some_and(ReadSummary::is_cut),
        }
    }

    /// Whether a finding that was not made can be taken not to have occurred.
    pub fn is_whole(&self) -> bool {
        self.shortfalls.is_empty() && !self.has_gaps
    }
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
