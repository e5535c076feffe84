//! Follows the keys that a client writes, watches and gets, for what their expiry does unseen.

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use super::follower::{Follower, Taken};
use crate::catalog::code::NO_MESSAGE_FOUND;
use crate::memory::limits;
use crate::time::{Time, earliest};
use crate::track::base::ids::{Realm, StreamId};
use crate::track::base::table::Table;
use crate::track::buckets::{BucketEvent, Expiring, ExpiryFault};
use crate::track::requests::request::{ApiCall, Reply, ReplyKind, Request};
use crate::wire::class::Delivered;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::info::as_duration;
use crate::wire::jetstream::{header, kv};
use crate::wire::nats::Message;
use crate::wire::subject::{Name, name};

const KEYS: &[u8] = b"$KV.";
/// The server removes old messages on a timer, a little after they are due.
const SWEEP: Duration = Duration::from_millis(500);

/// Empty until a key is delivered.
#[derive(Default)]
pub struct Expiry(Option<Box<Watches>>);

struct Watches {
    /// By subject: the sid that each value came on, when, and the bucket's `max_age`.
    values: Table<Name, (Name, Time, Duration)>,
    /// By bucket: its silent `max_age`, and when the configuration that says so was seen.
    buckets: Table<Name, (Option<Time>, Option<Duration>)>,
    due: Option<Time>,
}

impl Watches {
    fn new() -> Box<Self> {
        let limit = &limits::WATCHED_KEYS;
        Box::new(Self { values: Table::new(limit), buckets: Table::new(limit), due: None })
    }

    fn delivered(&mut self, cx: &mut Context, message: &Message<'_>) {
        let subject = name(message.head.subject);
        cx.account.lock().buckets.outlived.remove(&subject);
        self.values.remove(&subject);
        // A marker is no value, a listing has no bodies, and a TTL overrides the bucket's.
        let headers = message.headers.get_each([
            header::KV_OPERATION,
            header::MARKER_REASON,
            header::MSG_SIZE,
            header::TTL,
        ]);
        if headers.iter().all(Option::is_none)
            && let Some(max_age) = self.silent_max_age(cx, &subject)
        {
            self.due = earliest([self.due, Some(cx.now + max_age + SWEEP)]);
            self.values.insert(
                cx.now,
                subject,
                (name(message.head.sid), cx.now, max_age),
                &cx.resources.counters,
            );
        }
    }

    /// The bucket's `max_age`, if keys that reach it leave no marker.
    fn silent_max_age(&mut self, cx: &mut Context, subject: &Name) -> Option<Duration> {
        let id = StreamId { realm: Realm::OWN, name: kv::stream_of(kv::bucket_of(subject)?) };
        let known = cx.account.lock().configs.stream(&id);
        let seen = known.map(|known| known.seen);
        if let Some((_, max_age)) = self.buckets.get(&id.name).filter(|(at, _)| *at == seen) {
            return *max_age;
        }
        let fields = known.map(|known| known.info.config.fields()).unwrap_or_default();
        let setting = |key| as_duration(key, fields.get(key)?).filter(|it| !it.is_zero());
        let max_age = setting("max_age").filter(|_| setting("subject_delete_marker_ttl").is_none());
        self.buckets.insert(cx.now, id.name, (seen, max_age), &cx.resources.counters);
        if seen.is_none() {
            raise(cx, subject.clone(), ExpiryFault::Unconfigured);
        }
        max_age
    }

    fn tick(&mut self, cx: &mut Context) {
        let due = |(_, at, max_age): &(Name, Time, Duration)| *at + *max_age + SWEEP;
        let over = self.values.iter().filter(|(_, value)| due(value) <= cx.now);
        for subject in Vec::from_iter(over.map(|(subject, _)| subject.clone())) {
            let Some((sid, at, lifetime)) = self.values.remove(&subject) else { continue };
            // The inbox of all requests stays open after a read is over.
            let watch = cx
                .subscriptions
                .get(sid.as_bytes())
                .filter(|it| !it.is_limited && !it.subject.ends_with('*'));
            if watch.is_some()
                && cx.close.is_none()
                && cx.covers(at..)
                && self.silent_max_age(cx, &subject) == Some(lifetime)
            {
                let value = Expiring { client: Arc::clone(&cx.client), at, lifetime };
                cx.account.lock().buckets.outlived.insert(
                    cx.now,
                    subject.clone(),
                    value.clone(),
                    &cx.resources.counters,
                );
                raise(cx, subject, ExpiryFault::Outlived(value));
            }
        }
        self.due = self.values.iter().map(|(_, value)| due(value).max(cx.now + SWEEP)).min();
    }
}

impl Follower for Expiry {
    #[inline(always)]
    fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Delivered<'_>,
    ) -> Taken {
        if matches!(class, Delivered::Consumer { .. }) && message.head.subject.starts_with(KEYS) {
            self.0.get_or_insert_with(Watches::new).delivered(cx, message);
        }
        Taken::No
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        match (&reply.kind, request.api.as_deref()) {
            (ReplyKind::PubAck(ack), None)
                if ack.error.is_none() && request.subject.starts_with(KEYS) =>
            {
                written(cx, request)
            }
            (ReplyKind::Api(Some(error)), Some(call)) if error.err_code == NO_MESSAGE_FOUND => {
                missed(cx, request, call)
            }
            (ReplyKind::Status(status), Some(call))
                if status.code == 404 && call.operation == Operation::DirectGet =>
            {
                missed(cx, request, call)
            }
            _ => {}
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.0.as_ref()?.due
    }

    fn tick(&mut self, cx: &mut Context) {
        if let Some(watches) = self.0.as_mut().filter(|it| it.due.is_some_and(|due| due <= cx.now))
        {
            watches.tick(cx);
        }
    }
}

fn written(cx: &mut Context, request: &Request) {
    let (subject, at) = (request.subject(), request.sent);
    let [ttl, operation] = request.headers().get_each([header::TTL, header::KV_OPERATION]);
    let keys = &mut cx.account.lock().buckets.with_ttl;
    let before = keys.remove(&subject);
    if operation.is_some() {
        return;
    }
    if let Some(lifetime) = ttl.and_then(kv::ttl) {
        let value = Expiring { client: Arc::clone(&cx.client), at, lifetime };
        keys.insert(cx.now, subject, value, &cx.resources.counters);
    } else if let Some(before) =
        before.filter(|it| ttl.is_none() && it.at <= at && at - it.at < it.lifetime)
    {
        raise(cx, subject, ExpiryFault::TtlDropped(before));
    }
}

fn missed(cx: &mut Context, request: &Request, call: &ApiCall) {
    let in_subject =
        || request.subject().find("$KV.").map(|start| name(&request.subject().as_bytes()[start..]));
    let in_body = || call.json()?["last_by_subj"].as_str().map(Name::from);
    if call.realm == Realm::OWN
        && let Some(subject) = in_subject().or_else(in_body)
        && let Some(value) = cx.account.lock().buckets.outlived.remove(&subject)
    {
        raise(cx, subject, ExpiryFault::Missed(value));
    }
}

fn raise(cx: &mut Context, subject: Name, fault: ExpiryFault) {
    cx.raise(BucketEvent { client: Arc::clone(&cx.client), subject, fault });
}
