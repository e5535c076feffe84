//! Tells the [`Book`] of the messages that pass a connection, when some are being followed.

mod awaiting;
mod mqtt;
mod nats;
mod stan;

use std::sync::Arc;

use parking_lot::Mutex;

use self::mqtt::MqttMessages;
use self::nats::NatsMessages;
use self::stan::StanMessages;
use super::context::Context;
use super::follower::{Follower, Silence, Taken};
use crate::track::base::coverage::Direction;
use crate::track::requests::request::{Reply, Request};
use crate::track::stories::book::Book;
use crate::wire::Side;
use crate::wire::class::{Delivered, Published};
use crate::wire::mqtt::Packet;
use crate::wire::nats::{Head, Message, Op};

/// Empty unless messages are followed, so that otherwise it costs a message one comparison.
#[derive(Default)]
pub struct Narrator(Option<Box<Narration>>);

struct Narration {
    book: Arc<Mutex<Book>>,
    reads_bodies: bool,
    nats: NatsMessages,
    mqtt: MqttMessages,
    stan: StanMessages,
}

impl Narrator {
    pub fn new(book: Arc<Mutex<Book>>) -> Self {
        let reads_bodies = {
            let following = &book.lock().following;
            following.keeps_payloads || following.selector.reads_bodies()
        };
        let (nats, mqtt, stan) = Default::default();
        Self(Some(Box::new(Narration { book, reads_bodies, nats, mqtt, stan })))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn wants_body(&self, head: &Head<'_>) -> bool {
        // A NATS Streaming publish can be parsed only as a whole.
        self.0
            .as_ref()
            .is_some_and(|it| it.reads_bodies || (it.stan.is_in_use && head.reply.is_some()))
    }
}

impl Narration {
    #[cold]
    fn published(&mut self, cx: &mut Context, message: &Message<'_>, class: &Published<'_>) {
        cx.ensure_placed();
        let book = &mut self.book.lock();
        match *class {
            Published::Stan(sent) => self.stan.sent(book, cx, sent, message).unwrap_or_default(),
            _ => self.nats.published(book, cx, message, class),
        }
    }

    #[cold]
    fn delivered(&mut self, cx: &mut Context, message: &Message<'_>, class: &Delivered<'_>) {
        cx.ensure_placed();
        let book = &mut self.book.lock();
        match *class {
            Delivered::Stan(received) => {
                self.stan.received(book, cx, received, message).unwrap_or_default()
            }
            _ => self.nats.delivered(book, cx, message, class),
        }
    }
}

impl Follower for Narrator {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Published<'_>,
    ) -> Taken {
        if let Some(narration) = &mut self.0 {
            narration.published(cx, message, class);
        }
        Taken::No
    }

    #[inline(always)]
    fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Delivered<'_>,
    ) -> Taken {
        if let Some(narration) = &mut self.0 {
            narration.delivered(cx, message, class);
        }
        Taken::No
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        if let Some(narration) = &mut self.0 {
            narration.nats.answered(&mut narration.book.lock(), cx, request, reply.message);
        }
    }

    fn unanswered(&mut self, _: &mut Context, request: &Request, _: Silence) {
        if let Some(narration) = &self.0 {
            narration.nats.unanswered(&mut narration.book.lock(), request);
        }
    }

    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {
        if let (Some(narration), Side::Server, Op::Err(text)) = (&mut self.0, from, op) {
            narration.nats.read_err(&mut narration.book.lock(), cx, text);
        }
    }

    fn mqtt(&mut self, cx: &mut Context, from: Side, packet: &Packet<'_>) {
        if let Some(narration) = &mut self.0 {
            narration.mqtt.advance(&mut narration.book.lock(), cx, from, packet);
        }
    }

    fn gap(&mut self, cx: &mut Context) {
        if let Some(narration) = &self.0
            && !cx.client.coverage.covers(Direction::FromServer, cx.now..)
        {
            narration.book.lock().last_gap = Some(cx.now);
        }
    }
}
