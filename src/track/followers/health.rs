//! Keeps what is needed to explain the end of a connection.

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use super::follower::{Follower, Taken};
use crate::catalog::ErrKind;
use crate::time::Time;
use crate::track::base::ending::Close;
use crate::track::base::inbox::{fingerprint, is_inbox};
use crate::track::health::churn::ShortConnections;
use crate::track::health::event::{
    ConnectionFault, Credentials, ErrReply, HealthEvent, Login, Oversized, Pings, WRITE_DEADLINE,
};
use crate::track::health::keepalive::Keepalive;
use crate::track::health::reader::Reader;
use crate::wire::Side;
use crate::wire::class::{Delivered, Published};
use crate::wire::handshake::Connect;
use crate::wire::nats::{Head, Message, Op};
use crate::wire::subject::{Name, name};

/// The server refuses a message as soon as it reads the control line, so a later close has another cause.
const REFUSAL_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Health {
    login: Login,
    pings: Option<Pings>,
    reader: Reader,
    /// When the stall in progress is worth a warning, unless it has had one.
    warn_at: Option<Time>,
    oversized: Option<Box<Oversized>>,
    /// The server has refused a message that is still on its way, and is known only at the close.
    refused_size: Option<Box<ErrReply>>,
    /// A fingerprint of the first subject, other than an inbox, that it subscribed to.
    interest: Option<u64>,
    keepalive: Keepalive,
}

impl Health {
    #[inline]
    fn measure(&mut self, cx: &Context, head: &Head<'_>) {
        if let Some(max_payload) = cx.client.server.max_payload
            && head.total_size > max_payload
        {
            self.keep_oversized(cx.now, head, max_payload);
        }
    }

    /// Of several in a row, the server sees only the first.
    #[cold]
    fn keep_oversized(&mut self, at: Time, head: &Head<'_>, max_payload: usize) {
        if self.oversized.as_ref().is_none_or(|earlier| at - earlier.at > REFUSAL_TIME) {
            let Head { header_size, total_size, .. } = *head;
            let subject = name(head.subject);
            self.oversized =
                Some(Box::new(Oversized { at, subject, header_size, total_size, max_payload }));
        }
    }

    fn read_err(&mut self, cx: &mut Context, err: ErrReply) {
        cx.is_close_explained |= err.entry.is_some_and(|entry| entry.closes);
        let stall = self.reader.recent(cx.now, cx.resources.thresholds.load().slow_reader);
        let fault = match err.kind() {
            ErrKind::Permission(_) => return,
            ErrKind::MaxPayload if self.oversized.is_none() && cx.close.is_none() => {
                return self.refused_size = Some(Box::new(err));
            }
            ErrKind::MaxPayload => ConnectionFault::TooLarge(self.oversized.take().map(|it| *it)),
            ErrKind::Auth(_) => {
                let opened = cx.covers(..).then_some(cx.opened);
                ConnectionFault::LoginRefused(Login { opened, ..self.login })
            }
            ErrKind::StaleConnection => {
                let pings = self.pings.filter(|pings| cx.covers(pings.first..));
                ConnectionFault::Stale { pings, stall }
            }
            ErrKind::SlowConsumer => ConnectionFault::CutOff(stall),
            ErrKind::InvalidSubject => {
                ConnectionFault::Other { subject: take_invalid_subscription(cx) }
            }
            _ => ConnectionFault::Other { subject: None },
        };
        raise(cx, fault, Some(err));
    }

    /// A reset can overtake the `-ERR`, and a slow consumer is never sent one.
    fn closed_without_a_word(&mut self, cx: &mut Context) {
        if let Some(oversized) = self.oversized.take().filter(|it| cx.now - it.at <= REFUSAL_TIME) {
            raise(cx, ConnectionFault::TooLarge(Some(*oversized)), None);
        } else if let Some(stall) =
            self.reader.recent(cx.now, cx.resources.thresholds.load().slow_reader)
            && !cx.client.server.ldm
        {
            raise(cx, ConnectionFault::CutOff(Some(stall)), None);
        } else if let Some(lag) =
            self.reader.lagging(cx.now, cx.resources.thresholds.load().slow_reader)
            && !cx.client.server.ldm
        {
            raise(cx, ConnectionFault::Outrun(lag), None);
        } else {
            return;
        }
        cx.is_close_explained = true;
    }

    fn left(&self, cx: &mut Context) {
        // A PONG can also be stuck behind what the client has yet to read.
        let is_reading = self.reader.recent(cx.now, Duration::ZERO).is_none();
        if let Some(pings) =
            self.keepalive.given_up(cx.now).filter(|it| is_reading && cx.covers(it.first..))
        {
            raise(cx, ConnectionFault::ServerSilent(pings), None);
        } else if self.login.credentials.is_some() {
            count_if_short(cx, self.interest);
        }
    }

    fn settle_size(&mut self, cx: &mut Context) {
        if let Some(err) = self.refused_size.take() {
            raise(cx, ConnectionFault::TooLarge(self.oversized.take().map(|it| *it)), Some(*err));
        }
    }

    fn settle_stall(&mut self, cx: &mut Context) {
        if self.warn_at.take().is_some()
            && !cx.is_close_explained
            && let Some(stall) =
                self.reader.current(cx.now, cx.resources.thresholds.load().slow_reader)
        {
            raise(cx, ConnectionFault::NotReading(stall), None);
        }
    }
}

/// The server does not say which subject it means, and has not subscribed to it.
fn take_invalid_subscription(cx: &mut Context) -> Option<Name> {
    let (sid, subscription) = cx.subscriptions.first_invalid()?;
    let (sid, subject) = (sid.clone(), subscription.subject.clone());
    cx.deny_subscription(&sid);
    Some(subject)
}

impl Follower for Health {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        _class: &Published<'_>,
    ) -> Taken {
        self.measure(cx, &message.head);
        Taken::No
    }

    #[inline(always)]
    fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        _class: &Delivered<'_>,
    ) -> Taken {
        self.reader.took(cx.now, message.head.total_size);
        Taken::No
    }

    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {
        match (from, op) {
            (Side::Client, Op::Connect(json)) => {
                self.login.credentials = Connect::parse(json).as_ref().map(Credentials::of);
            }
            (Side::Client, Op::Pong) => self.pings = None,
            (Side::Server, Op::Ping) => {
                self.pings.get_or_insert(Pings { count: 0, first: cx.now }).count += 1;
            }
            (Side::Client, Op::Ping) => self.keepalive.pinged(cx.now),
            (Side::Server, Op::Pong) => {
                (self.login.was_accepted, self.keepalive) = (true, Keepalive::default())
            }
            (Side::Client, Op::Sub { subject, .. })
                if !is_inbox(subject) && !subject.ends_with(b".*") =>
            {
                self.interest.get_or_insert_with(|| fingerprint(subject));
            }
            (Side::Server, Op::Err(text)) => self.read_err(cx, ErrReply::new(text)),
            _ => {}
        }
    }

    fn blocked(&mut self, cx: &mut Context, reader: Side, is_blocked: bool) {
        let shortest = cx.resources.thresholds.load().slow_reader;
        match (reader, is_blocked) {
            (Side::Client, true) if self.reader.blocked_since().is_none() => {
                self.reader.block(cx.now);
                self.warn_at = Some(cx.now + WRITE_DEADLINE.max(shortest));
            }
            (Side::Client, false) => {
                self.reader.unblock(cx.now, shortest);
                self.warn_at = None;
            }
            _ => {}
        }
    }

    fn closed(&mut self, cx: &mut Context, close: Close, unfinished: Option<Head<'_>>) {
        if let Some(head) = unfinished {
            self.measure(cx, &head);
        }
        self.settle_size(cx);
        match close.by {
            _ if cx.is_close_explained => {}
            Side::Server => self.closed_without_a_word(cx),
            Side::Client => self.left(cx),
        }
        self.settle_stall(cx);
    }

    fn finished(&mut self, cx: &mut Context) {
        self.settle_size(cx);
        self.settle_stall(cx);
    }

    fn deadline(&self) -> Option<Time> {
        self.warn_at
    }

    fn tick(&mut self, cx: &mut Context) {
        if self.warn_at.is_some_and(|due| due <= cx.now) {
            self.settle_stall(cx);
        }
    }
}

pub(super) fn raise(cx: &mut Context, fault: ConnectionFault, err: Option<ErrReply>) {
    cx.raise(HealthEvent { client: Arc::clone(&cx.client), fault, err });
}

/// The client has closed a connection on which it had logged in.
fn count_if_short(cx: &mut Context, interest: Option<u64>) {
    cx.ensure_placed();
    let lifetime = cx.opened..cx.now;
    if ShortConnections::is_short(&lifetime)
        && let Some(churn) =
            cx.account.lock().short_connections.add(&cx.client, lifetime, interest, &cx.resources)
    {
        raise(cx, churn, None);
    }
}
