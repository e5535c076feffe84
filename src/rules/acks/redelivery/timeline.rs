//! What happened to a message that came back, in a few lines however many copies there were.

use crate::rules::acks::mark;
use crate::rules::acks::setting::Setting;
use crate::rules::finding::{Mark, MarkKind};
use crate::time::spoken;
use crate::track::deliveries::event::{Trace, Verdict};

pub fn marks(setting: &Setting, verdict: Verdict, trace: &Trace) -> Vec<Mark> {
    let own = |time, what, label: &str| mark(time, trace.sequence, what, label);
    let holder = &setting.about.client;
    let delivery = match trace.count {
        1 => format!("to {holder}"),
        count => format!("to {holder}, as delivery {count}"),
    };
    let late = trace.late.map(|late| {
        let what = if late.is_nak { MarkKind::Nak } else { MarkKind::Ack };
        own(late.at, what, &format!("{} after the delivery", spoken(late.at - trace.delivered)))
    });
    [
        lead(verdict, trace),
        Some(own(trace.delivered, MarkKind::Delivered, &delivery)),
        trace.progress.map(|at| own(at, MarkKind::InProgress, "the last +WPI before the copy")),
        Some(own(trace.copies.first, MarkKind::Copy, &copies(trace))),
        late,
        next_ack(trace),
        trace.copy_answered.map(|at| own(at, MarkKind::Ack, "the answer to a copy")),
        trace.left.map(|at| own(at, MarkKind::Disconnected, &format!("{holder} left"))),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The ack before the trouble, where it has a part in the story.
fn lead(verdict: Verdict, trace: &Trace) -> Option<Mark> {
    let lead = trace.lead?;
    let label = match (verdict, trace.finished_meanwhile) {
        (Verdict::HolderLeft, _) => return None,
        (Verdict::SlowHandler { .. } | Verdict::NeverAcked { .. }, 0) => return None,
        (_, 0) if trace.delivered - lead.at > trace.gap => return None,
        _ if trace.overtaken => "the client goes on with other messages".into(),
        (_, 0 | 1) => format!("{} after its own delivery", spoken(lead.took)),
        (_, count) => format!("the last of {count} that were acked meanwhile"),
    };
    Some(mark(lead.at, lead.sequence, MarkKind::Ack, label))
}

fn copies(trace: &Trace) -> String {
    let copies = &trace.copies;
    let taker = copies.taker.as_ref();
    let span = copies.last - copies.first;
    if copies.seen <= 1 {
        return taker.map_or("to the same client".into(), |taker| format!("to {taker}"));
    }
    let others = taker.map(|taker| format!(", not all to it: one went to {taker}"));
    let when = if span.is_zero() {
        format!("the latest of {} copies", copies.seen)
    } else {
        let every = spoken(span.div_f64((copies.seen - 1) as f64));
        format!("the first of {} copies, one every {every}", copies.seen)
    };
    when + &others.unwrap_or_default()
}

fn next_ack(trace: &Trace) -> Option<Mark> {
    let ((at, sequence), late) = trace.next_ack.zip(trace.late)?;
    let of = if sequence == trace.sequence { "of a copy" } else { "the next one" };
    Some(mark(at, sequence, MarkKind::Ack, format!("{of}, {} later", spoken(at - late.at))))
}
