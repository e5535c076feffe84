//! NATS Streaming's side of the timing model, and the errors in its replies.
//!
//! It is protobuf on ordinary subjects, most of them inboxes. Where the exchange that names those
//! was not seen, deliveries and acks are recognised by their shape.

mod requests;
mod subscribers;

use self::requests::StanRequests;
use self::subscribers::StanSubscribers;
use super::context::Context;
use super::follower::{Follower, Taken};
use crate::time::Time;
use crate::wire::Side;
use crate::wire::nats::{Head, Message};
use crate::wire::stan::{self, ConnectRequest, MsgProto};

/// Empty until a connection shows a sign of NATS Streaming.
#[derive(Default)]
pub struct Stan(Option<Box<StanSession>>);

#[derive(Default)]
struct StanSession {
    requests: StanRequests,
    subscribers: StanSubscribers,
}

impl Follower for Stan {
    /// Whether a delivery is a copy is written behind its payload.
    fn wants_body(&self, cx: &Context, from: Side, head: &Head<'_>) -> bool {
        let is_known = self.0.as_ref().is_some_and(|it| it.subscribers.has_inbox(head.subject));
        let may_be_unknown = is_lone_inbox(head.subject) && !cx.covers(..);
        from == Side::Server && head.reply.is_none() && (is_known || may_be_unknown)
    }

    #[inline]
    fn published(&mut self, cx: &mut Context, message: &Message<'_>) -> Taken {
        let Head { subject, reply, .. } = message.head;
        if self.0.is_none()
            && (reply.is_none()
                || !(subject.starts_with(stan::PREFIX)
                    || ConnectRequest::is_shape_of(message.body)))
        {
            return Taken::No;
        }
        let StanSession { requests, subscribers } = &mut **self.0.get_or_insert_default();
        match reply {
            Some(inbox) => requests.sent(cx, message, inbox, subscribers),
            None => subscribers.acked(cx, message),
        }
    }

    #[inline]
    fn delivered(&mut self, cx: &mut Context, message: &Message<'_>) -> Taken {
        if let Some(session) = &mut self.0
            && (session.subscribers.delivered(cx, message) == Taken::Yes
                || session.requests.answered(cx, message, &mut session.subscribers) == Taken::Yes)
        {
            return Taken::Yes;
        }
        if message.body.first() == Some(&0x08)
            && message.head.reply.is_none()
            && (is_lone_inbox(message.head.subject) || !cx.covers(..))
            && let Some(channel) = MsgProto::channel_of(message.body)
            && subscribers::is_delivery(cx.now, message)
        {
            self.0.get_or_insert_default().subscribers.infer(cx, message, channel);
        }
        Taken::No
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

/// A subscription's inbox, as against one of a library's shared reply subjects.
fn is_lone_inbox(subject: &[u8]) -> bool {
    subject.strip_prefix(b"_INBOX.").is_some_and(|id| !id.contains(&b'.'))
}
