//! Which subscriptions a run of publishes should have reached.

use smallvec::SmallVec;

use super::agenda::Sent;
use super::subscriber::{Ended, Subscriber};
use super::subscribers::Subscribers;
use super::unheard::Publishes;
use crate::track::base::thresholds::SETTLING;

/// With more subscriptions than this on a subject, its messages are taken to be heard.
const MOST_MATCHING: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Due,
    /// The server may have read the publishes before the SUB.
    Raced,
    /// They were so close to its start or end that it may have had them.
    Perhaps,
    /// It had ended.
    Missed,
    None,
}

impl Reach {
    fn of(run: &Publishes, subscriber: &Subscriber) -> Self {
        let Subscriber { since, receipts, .. } = subscriber;
        if subscriber.is(Ended::Denied) || subscriber.is_deaf_to(&run.client) {
            Self::None
        } else if subscriber.until() < run.first {
            Self::Missed
        } else if run.last < *since {
            // Two connections can be seen in another order than the server read them.
            let soon = run.first + SETTLING;
            if receipts.as_ref().is_some_and(|it| it.first < soon) {
                Self::Perhaps
            } else {
                Self::None
            }
        } else if run.last < *since + SETTLING && !subscriber.is(Ended::AutoUnsubscribed) {
            Self::Raced
        } else if subscriber.until() < run.first + SETTLING && subscriber.received == 0 {
            Self::Perhaps
        } else {
            Self::Due
        }
    }

    fn may_be_heard(self) -> bool {
        matches!(self, Self::Due | Self::Raced | Self::Perhaps)
    }
}

/// Notes the run with each subscription that it concerns. False if it certainly reached none.
pub fn route(run: &Publishes, sent: &Sent, subscribers: &mut Subscribers) -> bool {
    let matching = subscribers.ids_matching(&run.subject).take(MOST_MATCHING + 1);
    let all: SmallVec<[_; 8]> = matching
        .filter_map(|id| subscribers.get(id).map(|it| (id, it, Reach::of(run, it))))
        .collect();
    if all.len() > MOST_MATCHING {
        return true;
    }
    let present = || all.iter().filter(|(.., reach)| reach.may_be_heard()).map(|(_, it, _)| *it);
    let is_replaced = |gone: &Subscriber| {
        present().any(|it| it.is_like(gone) || (it.queue.is_some() && it.queue == gone.queue))
    };
    let is_heard = present().next().is_some() || subscribers.is_incomplete();
    let concerned: SmallVec<[_; 8]> = (all.iter())
        .filter(|(_, it, reach)| *reach != Reach::Missed || !is_replaced(it))
        .map(|(id, _, reach)| (*id, *reach))
        .collect();
    drop(all);
    for (id, reach) in concerned {
        match (reach, subscribers.get_mut(id)) {
            (Reach::Due, Some(it)) => run.add_to(&mut it.due),
            (Reach::Raced, Some(it)) if *sent == Sent::AndForgotten => run.add_to(&mut it.raced),
            (Reach::Missed, Some(it)) => run.add_to(&mut it.missed),
            _ => {}
        }
    }
    is_heard
}
