//! Tells that an event is one of a storm of the same, before any rule has looked at it.

use std::hash::{BuildHasher, Hash, Hasher};
use std::time::Duration;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use crate::time::Time;
use crate::track::deliveries::event::AckFinding;
use crate::track::deliveries::settings::ConsumerOrigin;
use crate::track::event::{Event, Refusal};
use crate::track::health::event::{ConnectionFault, Denial};
use crate::track::requests::event::RequestEvent;
use crate::track::requests::request::Request;
use crate::wire::jetstream::header;

/// So many of the same are judged one by one, which is more than are ever printed in full.
const BURST: u32 = 16;
/// One more is earned in this time, and the others of that time share a verdict.
pub const WINDOW: Duration = Duration::from_millis(20);
const MOST_SIGNATURES: usize = 1024;

/// A keyed hash of all in an event that decides its cause, its object and whether it is ignored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signature(u64);

#[derive(Default)]
pub struct Repeats {
    /// When each allowance will be whole again. The latest used is last.
    refilled: LinkedHashMap<Signature, Time, RandomState>,
}

impl Repeats {
    /// The event's signature, if too many with it have come of late.
    pub fn in_storm(&mut self, now: Time, event: &Event) -> Option<Signature> {
        let mut hasher = self.refilled.hasher().build_hasher();
        sign(event, &mut hasher)?;
        let signature = Signature(hasher.finish());
        if self.refilled.len() > MOST_SIGNATURES {
            self.refilled.pop_front();
        }
        let refilled = self.refilled.entry(signature).or_insert(now);
        if *refilled - now > WINDOW * (BURST - 1) {
            return Some(signature);
        }
        *refilled = now.max(*refilled) + WINDOW;
        None
    }
}

/// `None` for an event whose verdict may differ from its twin's, such as a request that nobody
/// answered: each was given to a responder of its own.
fn sign(event: &Event, hasher: &mut impl Hasher) -> Option<()> {
    std::mem::discriminant(event).hash(hasher);
    match event {
        Event::Refused(Refusal { client, request, error, stream, publish, .. }) => {
            if publish.as_ref().is_some_and(|it| it.batch.is_some() || it.fast.is_some()) {
                return None;
            }
            let overtook = publish.as_ref().map(|it| it.unacknowledged.is_empty());
            (client.connection, error.err_code, &error.description, stream, overtook).hash(hasher);
            sign_request(request, hasher);
        }
        Event::Request(event) => {
            let RequestEvent::NoResponders(call) = &**event else { return None };
            call.client.connection.hash(hasher);
            sign_request(&call.request, hasher);
        }
        Event::Consumer(event) => {
            let AckFinding::Exhausted(found) = &event.what else { return None };
            let ConsumerOrigin::JetStream(id) = &event.about.origin else { return None };
            (event.about.client.connection, id, found.refused.is_some()).hash(hasher);
        }
        Event::Health(event) => {
            let ConnectionFault::Denied(Denial::Publish { subject, was_request, .. }) =
                &event.fault
            else {
                return None;
            };
            (event.client.connection, subject, was_request).hash(hasher);
        }
        _ => return None,
    }
    Some(())
}

/// A request's headers do not include its `traceparent`, which differs on each.
fn sign_request(request: &Request, hasher: &mut impl Hasher) {
    (&request.subject, request.api.as_ref().map(|_| request.body)).hash(hasher);
    for (key, value) in request.headers().iter() {
        (key, (key != header::MSG_ID.as_bytes()).then_some(value)).hash(hasher);
    }
}
