//! The closing summary's table of consumers and subscriptions.

use std::time::Duration;

use indicatif::HumanCount;

use super::text::{DIM, aligned, paint, safe, shorten};
use crate::analyzer::{ConsumerStats, Consumers};
use crate::prose::counted;
use crate::time::spoken;

const MOST_ROWS: usize = 20;
const WIDEST_NAME: usize = 60;
const HEADINGS: [&str; 8] =
    ["consumer", "delivered", "redelivered", "unsettled", "ack p50", "p99", "max", "AckWait"];

/// `None` if nothing was delivered.
pub fn summary(consumers: &Consumers) -> Option<String> {
    let shown = consumers.listed.get(..MOST_ROWS).unwrap_or(&consumers.listed);
    let first = shown.first()?;
    let has_accounts = shown.iter().any(|stats| stats.account != first.account);
    let headings = HEADINGS.map(|heading| paint(DIM, heading));
    let rows: Vec<_> =
        [headings].into_iter().chain(shown.iter().map(|stats| row(stats, has_accounts))).collect();
    let remarks = [String::new()].into_iter().chain(shown.iter().map(remark));
    let lines = aligned(&rows).into_iter().zip(remarks);
    let mut table: Vec<_> = lines.map(|(line, remark)| format!("  {line}{remark}")).collect();
    if let rest @ 1.. = consumers.listed.len() - shown.len() + consumers.unlisted {
        table.push(format!("  and {}", counted(rest as u64, "more consumer")));
    }
    Some(format!("deliveries and acks\n{}", table.join("\n")))
}

fn row(stats: &ConsumerStats, has_accounts: bool) -> [String; 8] {
    let account = stats.account_name.as_ref().or(stats.account.as_ref());
    let name = match account.filter(|_| has_accounts) {
        Some(account) => format!("{} in {account}", stats.origin),
        None => stats.origin.to_string(),
    };
    let time = |time: Option<Duration>| time.map_or("-".into(), spoken);
    let more = if stats.has_forgotten { "+" } else { "" };
    [
        safe(&shorten(&name, WIDEST_NAME)),
        HumanCount(stats.delivered).to_string(),
        HumanCount(stats.redelivered).to_string(),
        stats.unsettled.map_or("-".into(), |count| format!("{}{more}", HumanCount(count))),
        time(stats.ack_times.quantile(0.5)),
        time(stats.ack_times.quantile(0.99)),
        time(stats.ack_times.quantile(1.0)),
        match stats.ack_wait {
            None if stats.unsettled.is_some() => "not seen".into(),
            known => time(known),
        },
    ]
}

fn remark(stats: &ConsumerStats) -> String {
    let progress = stats.longest_silence.filter(|_| stats.in_progress > 0);
    let remarks = [
        stats.unsettled.is_none().then(|| match stats.needs_acks {
            Some(_) => "needs no acks".into(),
            None => "may need no acks".into(),
        }),
        progress.map(|silence| format!("sends +WPI; silent for at most {}", spoken(silence))),
        stats.share.map(|share| format!("{}% seen", share.percent())),
    ];
    remarks.into_iter().flatten().map(|remark| format!("  ({remark})")).collect()
}
