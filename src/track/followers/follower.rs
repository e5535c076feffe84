//! The hooks by which a tracker follows one connection.

use super::context::Context;
use crate::time::Time;
use crate::track::base::ending::Close;
use crate::track::requests::open::Answered;
use crate::track::requests::request::{Reply, Request};
use crate::wire::Side;
use crate::wire::class::{Delivered, Published};
use crate::wire::mqtt::Packet;
use crate::wire::nats::{Head, Message, Op};

/// Whether a follower has dealt with a message, so that it is not also paired as a request or a reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taken {
    Yes,
    No,
}

/// Why a request is given up on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Silence {
    /// It has waited out the request timeout.
    Overdue,
    /// The connection or the input ended first.
    Ended,
}

/// Every hook runs on the forwarding task. `published` and `delivered` run for
/// each message, so they must dismiss core messages in a few instructions.
#[allow(unused_variables)]
pub trait Follower {
    /// The client published.
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Published<'_>,
    ) -> Taken {
        Taken::No
    }

    /// The server delivered.
    fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Delivered<'_>,
    ) -> Taken {
        Taken::No
    }

    /// A publish that nobody took has a reply subject, and is about to be kept as a request.
    fn requested(&mut self, cx: &mut Context, request: &Request, message: &Message<'_>) {}

    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {}

    /// A second reply came for a request that was answered moments ago.
    fn answered_again(&mut self, cx: &mut Context, first: &Answered, message: &Message<'_>) {}

    /// Not called if the reply could have been lost in a gap.
    fn unanswered(&mut self, cx: &mut Context, request: &Request, silence: Silence) {}

    /// Any NATS operation but a message. An UNSUB is seen while its subscription is
    /// still in the context; INFO, CONNECT and SUB have already taken effect.
    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {}

    fn mqtt(&mut self, cx: &mut Context, from: Side, packet: &Packet<'_>) {}

    /// A side stopped, or went back to, taking bytes.
    fn blocked(&mut self, cx: &mut Context, reader: Side, is_blocked: bool) {}

    /// Bytes were missed. The coverage already says so.
    fn gap(&mut self, cx: &mut Context) {}

    /// The first close. After a FIN the other side may still send. `unfinished`
    /// is a message that the client was in the middle of sending.
    fn closed(&mut self, cx: &mut Context, close: Close, unfinished: Option<Head<'_>>) {}

    /// Nothing more will be seen. Unless `cx.close` is set, the connection lives on unseen.
    fn finished(&mut self, cx: &mut Context) {}

    /// When it next wants a tick. Asked after every read.
    fn deadline(&self) -> Option<Time> {
        None
    }

    /// May also come before its deadline.
    fn tick(&mut self, cx: &mut Context) {}
}

/// A pair follows as its first and then its second, so that a list of followers is dispatched statically.
impl<A: Follower, B: Follower> Follower for (A, B) {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Published<'_>,
    ) -> Taken {
        match self.0.published(cx, message, class) {
            Taken::Yes => Taken::Yes,
            Taken::No => self.1.published(cx, message, class),
        }
    }

    #[inline(always)]
    fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Delivered<'_>,
    ) -> Taken {
        match self.0.delivered(cx, message, class) {
            Taken::Yes => Taken::Yes,
            Taken::No => self.1.delivered(cx, message, class),
        }
    }

    #[inline]
    fn requested(&mut self, cx: &mut Context, request: &Request, message: &Message<'_>) {
        self.0.requested(cx, request, message);
        self.1.requested(cx, request, message);
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        self.0.answered(cx, request, reply);
        self.1.answered(cx, request, reply);
    }

    fn answered_again(&mut self, cx: &mut Context, first: &Answered, message: &Message<'_>) {
        self.0.answered_again(cx, first, message);
        self.1.answered_again(cx, first, message);
    }

    fn unanswered(&mut self, cx: &mut Context, request: &Request, silence: Silence) {
        self.0.unanswered(cx, request, silence);
        self.1.unanswered(cx, request, silence);
    }

    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {
        self.0.control(cx, from, op);
        self.1.control(cx, from, op);
    }

    fn mqtt(&mut self, cx: &mut Context, from: Side, packet: &Packet<'_>) {
        self.0.mqtt(cx, from, packet);
        self.1.mqtt(cx, from, packet);
    }

    fn blocked(&mut self, cx: &mut Context, reader: Side, is_blocked: bool) {
        self.0.blocked(cx, reader, is_blocked);
        self.1.blocked(cx, reader, is_blocked);
    }

    fn gap(&mut self, cx: &mut Context) {
        self.0.gap(cx);
        self.1.gap(cx);
    }

    fn closed(&mut self, cx: &mut Context, close: Close, unfinished: Option<Head<'_>>) {
        self.0.closed(cx, close, unfinished);
        self.1.closed(cx, close, unfinished);
    }

    fn finished(&mut self, cx: &mut Context) {
        self.0.finished(cx);
        self.1.finished(cx);
    }

    fn deadline(&self) -> Option<Time> {
        crate::time::earliest([self.0.deadline(), self.1.deadline()])
    }

    fn tick(&mut self, cx: &mut Context) {
        self.0.tick(cx);
        self.1.tick(cx);
    }
}

/// The end of a list of followers.
impl Follower for () {}
