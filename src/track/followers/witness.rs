//! Looks in a connection's messages for evidence of which account it is in, and against.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use crate::track::account::evidence::{Observer, Proof};
use crate::track::account::positions::Position;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::base::inbox::before_generated;
use crate::track::configs::{Known, Source};
use crate::track::requests::request::{Reply, ReplyKind, Request};
use crate::wire::class::{Delivered, Published};
use crate::wire::jetstream::ack::AckSubject;
use crate::wire::jetstream::header;
use crate::wire::jetstream::reply::ApiReply;
use crate::wire::nats::{BODY_PREFIX, Message};

/// A connection's first messages in each second of the clock are looked at, so that a sender and
/// a receiver choose much the same ones, and busy traffic costs nothing more.
const PER_SECOND: u32 = 32;
/// From a publish to its delivery.
const TRANSIT: Duration = Duration::from_secs(1);
/// A stream's default `duplicate_window`, and ample from one delivery of a consumer to its next.
const RECENT: Duration = Duration::from_secs(120);
/// Shorter bodies, such as `ok` and `{}`, are everybody's.
const DISTINCTIVE: usize = 8;

#[derive(Hash)]
enum Thing<'a> {
    Request { subject: &'a [u8], reply: &'a [u8] },
    Content { subject: &'a [u8], size: usize, start: &'a [u8] },
    Stored { stream: &'a [u8], sequence: u64, at: u64 },
    WithId { stream: &'a str, sequence: u64, msg_id: &'a [u8] },
    Delivery { consumer: &'a [u8], number: u64 },
    Created { stream: &'a str, consumer: Option<&'a str>, at: &'a str },
}

/// It takes no message, and comes before the other followers, since it may change their account.
pub struct Witness {
    /// How many more messages it looks at in this second.
    allowance: u32,
    second: u64,
}

impl Default for Witness {
    fn default() -> Self {
        Self { allowance: PER_SECOND, second: 0 }
    }
}

impl Witness {
    /// Called before each read.
    #[inline]
    pub fn renew(&mut self, cx: &Context) {
        let second = cx.now.unix_nanos() / 1_000_000_000;
        let member = &cx.membership;
        if second != self.second && (member.wants_evidence || member.is_inferred) {
            *self = Self { allowance: PER_SECOND, second };
        }
    }

    #[inline]
    pub fn published(&mut self, cx: &mut Context, message: &Message<'_>, class: &Published<'_>) {
        if self.allowance > 0 {
            self.allowance -= 1;
            published(cx, message, class);
        }
    }

    #[inline]
    pub fn delivered(&mut self, cx: &mut Context, message: &Message<'_>, class: &Delivered<'_>) {
        if self.allowance > 0 {
            self.allowance -= 1;
            delivered(cx, message, class);
        }
    }

    #[inline]
    pub fn answered(&self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        if self.allowance > 0
            && let ReplyKind::PubAck(ack) = &reply.kind
            && let Some(msg_id) = request.headers().get(header::MSG_ID)
        {
            let thing = Thing::WithId { stream: &ack.stream, sequence: ack.seq, msg_id };
            match ack.duplicate {
                true => claim(cx, thing, RECENT, Proof::UniqueMessage),
                false => offer(cx, thing),
            }
        }
    }
}

#[cold]
fn published(cx: &mut Context, message: &Message<'_>, class: &Published<'_>) {
    cx.ensure_placed();
    let subject = message.head.subject;
    match class {
        Published::Ack => parse(subject).iter().for_each(|(ack, at)| meet(cx, stored(ack, *at))),
        Published::Core | Published::Bucket { .. } => {
            let request = message.head.reply.map(|reply| Thing::Request { subject, reply });
            request.into_iter().chain(content(message)).for_each(|thing| offer(cx, thing));
        }
        _ => {}
    }
}

#[cold]
fn delivered(cx: &mut Context, message: &Message<'_>, class: &Delivered<'_>) {
    cx.ensure_placed();
    match (class, message.head.reply) {
        (Delivered::Consumer { ack_subject }, _) => consumed(cx, ack_subject),
        (Delivered::Core, Some(reply)) => {
            let is_random = str::from_utf8(reply).ok().and_then(before_generated).is_some();
            let proof = if is_random { Proof::UniqueMessage } else { Proof::LikeMessage };
            // Through a service import the body is the same, and the reply subject is not.
            return claim(
                cx,
                Thing::Request { subject: message.head.subject, reply },
                TRANSIT,
                proof,
            );
        }
        (Delivered::Core, None) => {}
        _ => return,
    }
    if let Some(thing) = content(message) {
        claim(cx, thing, TRANSIT, Proof::LikeMessage);
    }
}

fn content<'a>(message: &Message<'a>) -> Option<Thing<'a>> {
    let (subject, size) = (message.head.subject, message.body_size());
    // Of a large body, only so much is sure to be kept on both sides.
    let start = message.body.get(..BODY_PREFIX).unwrap_or(message.body);
    (size >= DISTINCTIVE).then_some(Thing::Content { subject, size, start })
}

fn stored<'a>(ack: &AckSubject<'a>, at: u64) -> Thing<'a> {
    Thing::Stored { stream: ack.route.stream(), sequence: ack.numbers.stream_sequence, at }
}

fn parse(ack_subject: &[u8]) -> Option<(AckSubject<'_>, u64)> {
    let ack = AckSubject::parse(ack_subject)?;
    Some((ack, ack.stored_at(ack_subject)?))
}

fn consumed(cx: &mut Context, ack_subject: &[u8]) {
    let Some((ack @ AckSubject { route, numbers }, stored_at)) = parse(ack_subject) else { return };
    if cx.membership.is_inferred {
        let position = Position { at: cx.now, client: Arc::clone(&cx.client), numbers, stored_at };
        if !cx.account.lock().positions.admit(route, position, &cx.resources.counters) {
            cx.leave_account();
        }
    }
    meet(cx, stored(&ack, stored_at));
    // Workers get different messages, but their deliveries are numbered in one series.
    let delivery = |number| Thing::Delivery { consumer: route.as_bytes(), number };
    let proof = if cx.client.is_identified() { Proof::LikeMessage } else { Proof::UniqueMessage };
    claim(cx, delivery(numbers.consumer_sequence.wrapping_sub(1)), RECENT, proof);
    offer(cx, delivery(numbers.consumer_sequence));
}

/// For a reply of the client's own JetStream, before anything is learned from it.
pub fn described(cx: &mut Context, reply: &ApiReply) {
    let stream_id = |name: &_| StreamId { realm: Realm::OWN, name: Clone::clone(name) };
    if let Some(info) = reply.streams.first()
        && let Some(at) = &info.created
    {
        let known = cx.account.lock().configs.stream(&stream_id(&info.config.name)).cloned();
        compare(cx, known, |known| known.created.as_ref().is_some_and(|it| it != at));
        meet(cx, Thing::Created { stream: &info.config.name, consumer: None, at });
    }
    if let Some(info) = reply.consumers.first()
        && let Some(at) = &info.created
    {
        let id = ConsumerId { stream: stream_id(&info.stream_name), name: info.name.clone() };
        let known = cx.account.lock().configs.consumer(&id).cloned();
        compare(cx, known, |known| known.created.as_ref().is_some_and(|it| it != at));
        meet(cx, Thing::Created { stream: &info.stream_name, consumer: Some(&info.name), at });
    }
}

/// Leaves the account if another login was told of an object that this client is not.
pub fn compare<T>(cx: &mut Context, known: Option<Known<T>>, differs: impl FnOnce(&T) -> bool) {
    if cx.membership.is_inferred
        && let Some(Known { info, source: Source::Reply(other), is_before_restart: false, .. }) =
            known
        && !other.shares_login_with(&cx.client)
        && differs(&info)
    {
        cx.leave_account();
    }
}

fn meet(cx: &mut Context, thing: Thing<'_>) {
    if cx.membership.wants_evidence
        && let Some(other) = cx.accounts.evidence.meet(cx.now, thing, observer(cx))
    {
        cx.join(other, Proof::StoredObject);
    }
}

fn offer(cx: &Context, thing: Thing<'_>) {
    if cx.membership.wants_evidence {
        cx.accounts.evidence.offer(cx.now, thing, observer(cx));
    }
}

fn claim(cx: &mut Context, thing: Thing<'_>, within: Duration, proof: Proof) {
    if cx.membership.wants_evidence
        && let Some(other) = cx.accounts.evidence.claim(cx.now, thing, observer(cx), within)
    {
        cx.join(other, proof);
    }
}

fn observer(cx: &Context) -> Observer {
    Observer { connection: cx.client.connection, account: cx.account.account().id() }
}
