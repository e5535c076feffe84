//! Follows a NATS Streaming client: its requests, and its deliveries and acks.

mod requests;
mod subscribers;

use self::requests::StanRequests;
use self::subscribers::StanSubscribers;
use super::context::Context;
use super::follower::{Follower, Taken};
use crate::time::Time;
use crate::wire::class::{Delivered, Published};
use crate::wire::nats::Message;
use crate::wire::stan::{Received, Sent};

/// Empty until a connection shows a sign of NATS Streaming.
#[derive(Default)]
pub struct Stan(Option<Box<StanSession>>);

#[derive(Default)]
struct StanSession {
    requests: StanRequests,
    subscribers: StanSubscribers,
}

impl Follower for Stan {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Published<'_>,
    ) -> Taken {
        let Published::Stan(sent) = *class else { return Taken::No };
        let StanSession { requests, subscribers } = &mut **self.0.get_or_insert_default();
        match sent {
            Sent::Request(operation) => requests.sent(cx, operation, message, subscribers),
            Sent::Ack => subscribers.acked(cx, message),
        }
        Taken::Yes
    }

    #[inline(always)]
    fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Delivered<'_>,
    ) -> Taken {
        let Delivered::Stan(received) = *class else { return Taken::No };
        let StanSession { requests, subscribers } = &mut **self.0.get_or_insert_default();
        match received {
            Received::Response(_) => requests.answered(cx, message, subscribers),
            Received::Delivery => subscribers.delivered(cx, message),
            Received::Heartbeat => {}
        }
        Taken::Yes
    }

    fn finished(&mut self, cx: &mut Context) {
        if let Some(mut session) = self.0.take() {
            session.requests.finished(cx);
            session.subscribers.finished(cx);
        }
    }

    #[inline]
    fn deadline(&self) -> Option<Time> {
        self.0.as_ref()?.requests.deadline()
    }

    fn tick(&mut self, cx: &mut Context) {
        if let Some(session) = &mut self.0 {
            session.requests.tick(cx);
        }
    }
}
