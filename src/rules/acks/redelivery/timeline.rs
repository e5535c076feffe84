//! What happened to a message that came back, in a few lines however many copies there were.

use crate::rules::acks::facts::mark;
use crate::rules::acks::observed_consumer::ObservedConsumer;
use crate::rules::finding::{CopyTimes, Mark, MarkKind};
use crate::time::spoken;
use crate::track::deliveries::event::{Copies, RedeliveryTrace, Verdict};
use crate::track::deliveries::model::fit::Cause;

pub fn marks(consumer: &ObservedConsumer, verdict: Verdict, trace: &RedeliveryTrace) -> Vec<Mark> {
    let own = |time, what, label: &str| mark(time, trace.sequence, what, label);
    let holder = &consumer.about.client;
    let delivery = match trace.count {
        1 => format!("to {holder}"),
        count => format!("to {holder}, as delivery {count}"),
    };
    let late = trace.late.map(|late| {
        let what = if late.is_nak { MarkKind::Nak } else { MarkKind::Ack };
        own(late.at, what, &format!("{} after the delivery", spoken(late.at - trace.delivered)))
    });
    let Copies { first, seen, untimed, times, .. } = &trace.copies;
    let copy = Mark {
        copies: (*seen > 1).then(|| CopyTimes {
            count: *seen,
            earlier: *untimed,
            times: times.clone(),
        }),
        ..own(*first, MarkKind::Copy, &copies(trace))
    };
    [
        lead(verdict, trace),
        Some(own(trace.delivered, MarkKind::Delivered, &delivery)),
        trace.progress.map(|at| own(at, MarkKind::InProgress, "the last +WPI before the copy")),
        Some(copy),
        late,
        next_ack(trace),
        trace.copy_answered.map(|at| own(at, MarkKind::Ack, "the answer to a copy")),
        trace.left.map(|at| own(at, MarkKind::Disconnected, &format!("{holder} is gone"))),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The ack before the trouble, where it has a part in the story.
fn lead(verdict: Verdict, trace: &RedeliveryTrace) -> Option<Mark> {
    let lead = trace.lead?;
    let label = match verdict {
        Verdict::HolderLeft => return None,
        _ if trace.delivered - lead.at > trace.gap => return None,
        Verdict::Fitted { explanation, .. }
            if lead.at <= trace.delivered && explanation.cause != Cause::AckBeforeWork =>
        {
            return None;
        }
        _ if trace.overtaken => "the client goes on with other messages".into(),
        _ => format!("{} after its own delivery", spoken(lead.took)),
    };
    Some(mark(lead.at, lead.sequence, MarkKind::Ack, label))
}

fn copies(trace: &RedeliveryTrace) -> String {
    let Copies { first, last, seen, untimed, taker, .. } = &trace.copies;
    if *seen <= 1 {
        return taker.as_ref().map_or("to the same client".into(), |taker| format!("to {taker}"));
    }
    let which = match seen.saturating_sub(untimed + 1) {
        0 => format!("the latest of {seen} copies"),
        later => {
            let every = spoken((*last - *first).div_f64(later as f64));
            format!("copies {} to {seen}, one every {every}", untimed + 1)
        }
    };
    which + &taker.as_ref().map(|taker| format!(", some to {taker}")).unwrap_or_default()
}

fn next_ack(trace: &RedeliveryTrace) -> Option<Mark> {
    let ((at, sequence), late) = trace.next_ack.zip(trace.late)?;
    let of = if sequence == trace.sequence { "of a copy" } else { "the next one" };
    Some(mark(at, sequence, MarkKind::Ack, format!("{of}, {} later", spoken(at - late.at))))
}
