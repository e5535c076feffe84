//! Flow control requests that a client has yet to answer.

use std::time::Duration;

use super::known::raise;
use crate::time::Time;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::deliveries::fault::ConsumerFault;
use crate::track::followers::context::Context;
use crate::wire::jetstream::ack::AckSubject;
use crate::wire::nats::Message;
use crate::wire::subject::{Name, name, tokens};

const MOST_OPEN: usize = 16;
/// A client that has answered before knows how, and is given so many times as long.
const SLOW_READER: u32 = 10;

#[derive(Default)]
pub struct FlowControl {
    open: Vec<Unanswered>,
    patience: Duration,
    has_answered: bool,
}

struct Unanswered {
    subject: Name,
    sid: Name,
    asked: Time,
    /// The latest delivery, or sign that the client is working. `None` once it has been judged.
    moved: Option<Time>,
    is_drained: bool,
}

impl FlowControl {
    /// Reads a control status. A heartbeat repeats the request that holds its consumer up.
    pub fn asked(&mut self, cx: &Context, message: &Message<'_>) {
        let subject = message.head.reply.or_else(|| message.headers.get("Nats-Consumer-Stalled"));
        let Some(subject) = subject.filter(|it| it.starts_with(b"$JS.FC.")).map(name) else {
            return;
        };
        if self.open.iter().any(|open| open.subject == subject) {
            return;
        }
        let sid = name(message.head.sid);
        self.open.retain(|open| open.sid != sid);
        self.open.truncate(MOST_OPEN - 1);
        self.open.insert(
            0,
            Unanswered { subject, sid, asked: cx.now, moved: Some(cx.now), is_drained: false },
        );
        self.patience = cx.resources.thresholds.load().consumer_stall;
    }

    pub fn answered(&mut self, subject: &[u8]) {
        self.has_answered = true;
        self.open.retain(|open| open.subject.as_bytes() != subject);
    }

    #[inline]
    pub fn delivered(&mut self, now: Time, sid: &[u8], ack_subject: &[u8]) {
        if let Some(open) = self.open.iter_mut().find(|open| open.sid.as_bytes() == sid) {
            open.moved = open.moved.and(Some(now));
            open.is_drained =
                AckSubject::parse(ack_subject).is_some_and(|it| it.numbers.pending == 0);
        }
    }

    /// A library answers when its handler has reached the request, which it may be on its way to.
    #[inline]
    pub fn acked(&mut self, now: Time) {
        self.open.iter_mut().for_each(|open| open.moved = open.moved.and(Some(now)));
    }

    /// The client is not reading, so it may not have seen them.
    pub fn excuse(&mut self) {
        self.open.clear();
    }

    fn patience(&self) -> Duration {
        self.patience.saturating_mul(if self.has_answered { SLOW_READER } else { 1 })
    }

    #[inline]
    pub fn deadline(&self) -> Option<Time> {
        self.open.iter().filter_map(|open| open.moved).min().map(|moved| moved + self.patience())
    }

    pub fn tick(&mut self, cx: &mut Context) {
        let patience = self.patience();
        for open in &mut self.open {
            let is_listening =
                cx.subscriptions.get(open.sid.as_bytes()).is_some() || !cx.covers(..);
            if open.moved.take_if(|moved| *moved + patience <= cx.now).is_some()
                && is_listening
                && !open.is_drained
                && cx.close.is_none()
                && cx.covers(open.asked..)
                && let Some(id) = consumer_of(cx, open.subject.as_bytes())
            {
                raise(cx, &id, ConsumerFault::FlowControlUnanswered { asked: open.asked });
            }
        }
    }
}

/// The subject ends in the stream, the consumer and a random token. Its long form has a domain too.
fn consumer_of(cx: &Context, subject: &[u8]) -> Option<ConsumerId> {
    let back = |steps| tokens(subject).nth_back(steps);
    let domain = back(6).and(back(4)).filter(|domain| *domain != b"_");
    let stream = StreamId { realm: Realm::in_domain(&cx.client, domain), name: name(back(2)?) };
    Some(ConsumerId { stream, name: name(back(1)?) })
}
