//! JetStream's side of the timing model: deliveries and acks, pulls and their statuses, heartbeats.

mod confirmation;
mod descriptions;
pub mod event;
mod heartbeats;
mod links;
mod pulls;

use self::confirmation::Confirmation;
use self::descriptions::Deletions;
use self::heartbeats::Heartbeats;
use self::links::Links;
use self::pulls::Pulls;
use super::Key;
use super::lapse::Lapse;
use crate::time::{Time, earliest};
use crate::track::context::Context;
use crate::track::ending::Close;
use crate::track::follower::{Follower, Taken};
use crate::track::ids::ConsumerId;
use crate::track::request::{Reply, Request};
use crate::wire::Side;
use crate::wire::jetstream::ack;
use crate::wire::nats::{Head, Message, Op};

/// The status of heartbeats and of flow control requests.
const CONTROL: u16 = 100;
const NO_RESPONDERS: u16 = 503;

/// Follows a client as it consumes from JetStream.
#[derive(Default)]
pub struct Consuming(Option<Box<Parts>>);

/// Kept out of line until a client first needs them.
#[derive(Default)]
struct Parts {
    links: Links,
    confirmation: Confirmation,
    pulls: Pulls,
    heartbeats: Heartbeats,
    deletions: Deletions,
}

impl Consuming {
    #[inline]
    fn parts(&mut self) -> &mut Parts {
        self.0.get_or_insert_default()
    }

    fn status(&mut self, cx: &mut Context, message: &Message<'_>) -> Taken {
        let Some(status) = message.headers.status() else { return Taken::No };
        let Parts { confirmation, pulls, heartbeats, deletions, .. } = self.parts();
        if status.code == NO_RESPONDERS && confirmation.bounced(cx, message.head.subject, deletions)
        {
            return Taken::Yes;
        }
        match pulls.status(cx, message, status, deletions) {
            Some(taken) => taken,
            None if status.code == CONTROL && heartbeats.beat(cx, message.head.subject) => {
                Taken::Yes
            }
            None => Taken::No,
        }
    }
}

impl Follower for Consuming {
    #[inline]
    fn published(&mut self, cx: &mut Context, message: &Message<'_>) -> Taken {
        let Head { subject, reply, .. } = message.head;
        if subject.starts_with(ack::PREFIX) {
            let Parts { links, confirmation, .. } = self.parts();
            let ack = links.answered(cx, subject, message.body);
            if let Some(inbox) = reply {
                confirmation.expect(inbox, ack);
            }
            return Taken::Yes;
        }
        match reply {
            Some(inbox) if pulls::is_shape_of(subject) => {
                self.parts().pulls.sent(cx, subject, inbox, message.body)
            }
            _ => Taken::No,
        }
    }

    #[inline]
    fn delivered(&mut self, cx: &mut Context, message: &Message<'_>) -> Taken {
        let head = &message.head;
        if let Some(reply) = head.reply.filter(|reply| reply.starts_with(ack::PREFIX)) {
            let Parts { links, heartbeats, .. } = self.parts();
            links.delivered(cx, head.subject, reply, |cx, id| heartbeats.watch(cx, id));
            Taken::Yes
        } else if head.header_size > 0 && head.body_size() == 0 {
            self.status(cx, message)
        } else {
            Taken::No
        }
    }

    #[inline]
    fn requested(&mut self, cx: &mut Context, request: &mut Request, _message: &Message<'_>) {
        if let Some(call) = request.api.as_deref().filter(|call| Deletions::is_one(call)) {
            self.parts().deletions.note(cx.now, call);
        }
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        if request.api.is_some()
            && let Some(id) = descriptions::read(cx, request, reply)
        {
            self.parts().heartbeats.watch(cx, &id);
        }
    }

    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {
        if let (Side::Server, Op::Err(text)) = (from, op) {
            let parts = self.parts();
            parts.links.complained(cx, text);
            parts.pulls.distrust_silence();
        }
    }

    fn blocked(&mut self, cx: &mut Context, _reader: Side, is_blocked: bool) {
        if let Some(parts) = &mut self.0 {
            parts.heartbeats.excuse_until(if is_blocked { Time::MAX } else { cx.now });
            parts.pulls.expect_nothing();
        }
    }

    fn gap(&mut self, cx: &mut Context, from: Side) {
        if let Some(parts) = self.0.as_mut().filter(|_| from == Side::Client) {
            parts.links.missed(cx.now);
        }
    }

    fn closed(&mut self, _cx: &mut Context, close: Close, _unfinished: Option<Head<'_>>) {
        if let Some(parts) = &mut self.0 {
            parts.links.left(close);
        }
    }

    fn finished(&mut self, cx: &mut Context) {
        if let Some(mut parts) = self.0.take() {
            parts.links.finished(cx);
        }
    }

    #[inline]
    fn deadline(&self) -> Option<Time> {
        let parts = self.0.as_ref()?;
        earliest([parts.pulls.deadline(), parts.heartbeats.deadline()])
    }

    fn tick(&mut self, cx: &mut Context) {
        if let Some(parts) = &mut self.0 {
            parts.pulls.tick(cx);
            parts.heartbeats.tick(cx, &parts.deletions);
        }
    }
}

/// The short ack subject names no domain, so a consumer of another domain may be under either key.
fn key_of(cx: &Context, id: &ConsumerId) -> Key {
    let (stream, consumer) = (&id.stream.name, &id.name);
    let key =
        |domain| Key::JetStream { stream: stream.clone(), consumer: consumer.clone(), domain };
    let qualified = id.stream.realm.domain().map(|domain| key(Some(domain)));
    qualified.filter(|key| cx.account.deliveries.find(key).is_some()).unwrap_or_else(|| key(None))
}

/// False if the consumer was deleted before it could, or may have been used unseen.
fn may_have_expired(cx: &Context, id: &ConsumerId, lapse: &Lapse) -> bool {
    let deleted = cx.account.configs.consumer_deleted(id);
    deleted.is_none_or(|at| at >= lapse.since + lapse.threshold) && cx.saw_all_since(lapse.since)
}

fn last_delivery(cx: &Context, id: &ConsumerId) -> Option<Time> {
    cx.account.deliveries.get(&key_of(cx, id))?.last_delivery
}
