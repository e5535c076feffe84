//! What became of a message that a consumer delivered.

use std::fmt::{self, Display};

use super::inquiry::{Inquiry, took};
use super::story::{Event, Outcome, Verdict};
use crate::time::Time;
use crate::track::base::coverage::Direction;
use crate::track::deliveries::settings::AckSettings;
use crate::track::stories::record::{Action, Reading, Step};
use crate::wire::jetstream::info::AckPolicy;

/// `settings` are the consumer's, if they were seen at any time. `is_shared` is whether it is known
/// to deliver out of view too.
pub fn verdict(
    inquiry: &Inquiry<'_>,
    reading: &Reading,
    settings: Option<&AckSettings>,
    is_shared: bool,
) -> Verdict {
    // A consumer that was reset or made anew delivers it as if for the first time.
    let start = reading.steps.iter().rposition(|step| step.action == Action::Delivered(1));
    let steps = &reading.steps[start.unwrap_or(0)..];
    let settled = steps.iter().find(|step| matches!(step.action, Action::Ack | Action::Terminate));
    let history = history(reading);
    let verdict = match settled {
        Some(Step { at, action, .. }) => {
            let outcome = if *action == Action::Ack { Outcome::Acked } else { Outcome::Terminated };
            inquiry.verdict(outcome, format_args!("{history}")).at(*at)
        }
        None => unsettled(inquiry, reading, settings, is_shared),
    };
    let events = reading.steps.iter().filter(|_| inquiry.is_worded).map(event).collect();
    Verdict { deliveries: Some(reading.deliveries), events, ..verdict }
}

fn unsettled(
    inquiry: &Inquiry<'_>,
    reading: &Reading,
    settings: Option<&AckSettings>,
    is_shared: bool,
) -> Verdict {
    let history = history(reading);
    let latest = reading.steps.iter().rev().find_map(|step| match step.action {
        Action::Delivered(count) => Some((step, count)),
        _ => None,
    });
    let (Some((delivery, count)), Some(last)) = (latest, reading.steps.last()) else {
        return Outcome::Unseen.into();
    };
    let say = |outcome, ending: fmt::Arguments<'_>| {
        inquiry.verdict(outcome, format_args!("{history}{ending}")).at(delivery.at)
    };

    match (settings, reading.later_ack) {
        (Some(settings), _) if !settings.needs_acks() => {
            return say(Outcome::Delivered, format_args!(""));
        }
        (Some(settings), Some((at, sequence))) if settings.policy == AckPolicy::All => {
            return say(Outcome::Acked, format_args!("; the ack of sequence {sequence} covers it"))
                .at(at);
        }
        (None, Some(_)) if last.action != Action::Nak => {
            let ending = "; a later message was acked, and the ack policy was not seen";
            return say(Outcome::Unseen, format_args!("{ending}"));
        }
        (None, _) if count == 1 && !inquiry.book.is_acking(reading) => {
            return say(Outcome::Unseen, format_args!("; whether it needs an ack was not seen"));
        }
        _ => {}
    }
    if !inquiry.covers(&delivery.client, Direction::Both, delivery.at) {
        return say(Outcome::Unseen, format_args!("; the capture lacks some of what followed"));
    }
    if let Some(at) = settings
        .and_then(|settings| given_up(settings, count, last))
        .filter(|at| *at <= inquiry.now)
    {
        return say(Outcome::GivenUp, format_args!("; max_deliver of {count} is used up")).at(at);
    }
    let is_due_again = last.action == Action::Nak
        || settings.is_none_or(|it| last.at + it.wait_after(count) < inquiry.now);
    if is_due_again && (is_shared || inquiry.book.last_gap >= Some(last.at)) {
        return say(Outcome::Unseen, format_args!("; it may have come again out of view"));
    }
    let verdict = match (last.action, delivery.client.coverage.close()) {
        (Action::Nak | Action::Denied, _) => {
            say(Outcome::Unacked, format_args!("; it was not seen to come again"))
        }
        (_, Some(close)) => {
            let held = took(close.at - delivery.at);
            say(
                Outcome::Unacked,
                format_args!("; its connection closed {held} later, without an ack"),
            )
        }
        (_, None) => {
            let held = took(inquiry.now - delivery.at);
            say(Outcome::Unacked, format_args!("; no ack in the {held} to the end of the capture"))
        }
    };
    inquiry.so_far(verdict.inferred_if(settings.is_none()))
}

/// When the server gives up, if this was the last attempt.
fn given_up(settings: &AckSettings, count: u64, last: &Step) -> Option<Time> {
    settings.is_last_attempt(count).then(|| match last.action {
        Action::Nak => last.at,
        _ => last.at + settings.wait_after(count),
    })
}

/// As in `to worker-1 at 10:00:00.120, NAK after 3 ms; again to worker-2 at …, ack after 5 ms`.
fn history(reading: &Reading) -> impl Display {
    /// With more deliveries, only the first and the last are told.
    const TOLD: u64 = 3;
    fmt::from_fn(move |f| {
        let is_delivery = |step: &Step| matches!(step.action, Action::Delivered(_));
        let attempts: Vec<_> = reading.steps.chunk_by(|_, next| !is_delivery(next)).collect();
        for (place, attempt) in attempts.iter().enumerate() {
            let [Step { at, client, action }, answers @ ..] = attempt else { continue };
            match (place, *action) {
                (0, Action::Delivered(count @ 2..)) => write!(f, "delivery {count} ")?,
                (0, _) => {}
                _ if reading.deliveries <= TOLD => f.write_str("; again ")?,
                _ if place + 1 < attempts.len() => continue,
                _ => write!(f, "; {} times in all, last ", reading.deliveries)?,
            }
            write!(f, "to {client} at {}", at.of_day())?;
            for answer in answers {
                write!(f, ", {} after {}", name_of(answer.action), took(answer.at - *at))?;
            }
        }
        Ok(())
    })
}

fn event(step: &Step) -> Event {
    Event { time: step.at, event: name_of(step.action), client: step.client.clone() }
}

fn name_of(action: Action) -> &'static str {
    match action {
        Action::Delivered(_) => "delivered",
        Action::Ack => "ack",
        Action::Nak => "nak",
        Action::InProgress => "in-progress",
        Action::Terminate => "term",
        Action::Denied => "ack-denied",
    }
}
