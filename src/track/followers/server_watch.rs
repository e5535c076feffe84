//! Reports what one connection shows of its server's health.

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use super::follower::{Follower, Taken};
use crate::time::Time;
use crate::track::base::ending::Close;
use crate::track::base::ids::StreamId;
use crate::track::base::inbox::{before_generated, fingerprint};
use crate::track::requests::request::{Reply, ReplyKind, Request};
use crate::track::servers::hangup::Dismissed;
use crate::track::servers::link::{PATIENCE, Pulse, Run};
use crate::track::servers::silence::Debt;
use crate::track::servers::symptom::{Success, Target};
use crate::wire::Side;
use crate::wire::class::Delivered;
use crate::wire::jetstream::ack::AckSubject;
use crate::wire::jetstream::reply::PubAck;
use crate::wire::nats::{Head, Message, Op, Status};
use crate::wire::subject::name;

/// Of the requests that are waiting, and of the inboxes that could be a reconnected client's.
const MOST_LOOKED_AT: u8 = 16;
/// No client waits longer for INFO, and a capture need not show that it has left.
const LONGEST_DIAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct ServerWatch {
    /// A fingerprint of the first inbox that it subscribed to, and how many it has.
    inbox: Option<u64>,
    inboxes: u8,
    is_blocked: bool,
}

impl ServerWatch {
    fn leave(&self, cx: &mut Context, is_dismissed: bool) {
        if let Some(pulse) = &cx.server.pulse
            && std::mem::take(&mut cx.server.has_joined)
        {
            // One that is older than the input has been connected for who knows how long.
            let since = if cx.covers(..cx.opened) { cx.opened } else { Time::MIN };
            let (client, inbox) = (Arc::clone(&cx.client), self.inbox);
            let dismissed = Dismissed { client, inbox, connected_for: cx.now - since };
            cx.resources.servers.leave(cx.at(), pulse, is_dismissed.then_some(dismissed));
        }
    }

    /// Tells the server's model what is owed, and says whether to look again.
    fn report_debts(&self, cx: &mut Context, pulse: &Arc<Pulse>) -> bool {
        let heard = pulse.heard().max(cx.server.heard);
        let has_given_up =
            cx.close.is_some() || (cx.server.pulse.is_none() && cx.now - cx.opened > LONGEST_DIAL);
        let is_watching = !self.is_blocked && !has_given_up && cx.covers(heard.max(cx.opened)..);
        let debts = if is_watching { debts(cx, heard) } else { Vec::new() };
        let is_waiting = cx.server.is_owed && cx.now - heard > PATIENCE;
        // After an answer, this makes the model look at the server again.
        if !debts.is_empty() || (cx.server.is_owed && (is_watching || !is_waiting)) {
            cx.resources.servers.owed(cx.at(), pulse, &debts);
        }
        cx.server.is_owed = is_waiting || !debts.is_empty();
        cx.server.is_owed && is_watching
    }
}

#[cold]
fn consumed(cx: &mut Context, ack_subject: &[u8]) -> Option<()> {
    let route = AckSubject::parse(ack_subject)?.route;
    let target = Target::Consumer { stream: name(route.stream()), name: name(route.consumer()) };
    cx.succeeded(Success::Answered(target))
}

#[cold]
fn replied(cx: &mut Context, request: &Request, reply: &Reply<'_>) -> Option<()> {
    let call = request.api.as_deref().filter(|call| call.is_confirmed);
    let success = match (&reply.kind, call) {
        (ReplyKind::PubAck(ack), _) if ack.error.is_none() => Success::Stored(ack.stream.clone()),
        (ReplyKind::Api(None), Some(call)) => Success::Api(Target::of(call)),
        (ReplyKind::Status(status), _) if status.code == Status::NO_RESPONDERS => return None,
        (ReplyKind::Status(_) | ReplyKind::Other, Some(call)) => {
            Success::Answered(Target::of(call))
        }
        (ReplyKind::Other, None) => Success::Answered(Target::Services),
        _ => return None,
    };
    cx.succeeded(success)
}

/// What the client has been waiting for since the server was last heard, on any connection.
fn debts(cx: &mut Context, heard: Time) -> Vec<(Debt, Time)> {
    let link = &cx.server;
    let mut debts = vec![(Debt::Pong, link.pinged), (Debt::PullStatus, link.pull_due)];
    debts.extend(link.pulse.is_none().then_some((Debt::Info, cx.opened)));
    let waiting = cx.requests.waiting().rev().take(MOST_LOOKED_AT.into());
    for request in waiting.filter(|it| it.is_owed_a_reply && !it.is_in_batch() && it.sent > heard) {
        let debt = match &request.api {
            Some(_) => Debt::ApiReply,
            None if cx.account.lock().acks_publishes_to(&request.subject()) => Debt::PublishAck,
            None => Debt::Reply,
        };
        debts.push((debt, request.sent));
    }
    // The server's other connections may have heard from it since, and yet the answer is owed.
    debts.iter_mut().for_each(|(_, since)| *since = (*since).max(heard + Duration::from_nanos(1)));
    debts.retain(|(_, since)| cx.now - *since >= PATIENCE);
    debts
}

/// A stream never gives out a sequence twice, unless it has lost what it held.
#[cold]
fn compare_sequence(cx: &mut Context, ack: &PubAck) -> Option<()> {
    let id = StreamId::of_ack(&cx.client, ack);
    let before =
        cx.account.lock().streams.before_restart.forget(&id).filter(|last| *last >= ack.seq)?;
    let pulse = cx.server.pulse.as_ref()?;
    cx.resources.servers.sequence_fell(cx.at(), pulse, id.name, (before, ack.seq));
    Some(())
}

impl Follower for ServerWatch {
    #[inline(always)]
    fn delivered(&mut self, cx: &mut Context, _: &Message<'_>, class: &Delivered<'_>) -> Taken {
        match class {
            Delivered::Consumer { ack_subject } if cx.resources.servers.is_troubled() => {
                consumed(cx, ack_subject);
            }
            Delivered::Status(status) if status.text == b"Server Shutdown" => {
                cx.server.pulse.iter().for_each(|it| cx.resources.servers.farewell(cx.at(), it));
            }
            _ => {}
        }
        Taken::No
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        if let ReplyKind::PubAck(ack) = &reply.kind
            && cx.server.pulse.as_ref().is_some_and(|pulse| pulse.run != Run::First)
            && ack.error.is_none()
            && !ack.duplicate
        {
            compare_sequence(cx, ack);
        }
        if cx.resources.servers.is_troubled() {
            replied(cx, request, reply);
        }
    }

    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {
        let inbox = match (from, op) {
            (Side::Client, Op::Ping) => return cx.server.pinged = cx.server.pinged.min(cx.now),
            // A pull whose inbox has gone is owed nothing.
            (Side::Client, Op::Unsub { max: None | Some(0), .. }) => {
                return cx.server.pull_due = Time::MAX;
            }
            (Side::Client, Op::Connect(_)) => None,
            (Side::Client, Op::Sub { subject, .. })
                if self.inboxes < MOST_LOOKED_AT
                    && subject.ends_with(b".*")
                    && before_generated(&name(subject)).is_some() =>
            {
                self.inboxes += 1;
                Some(fingerprint(subject))
            }
            _ => return,
        };
        self.inbox = self.inbox.or(inbox);
        if let Some(pulse) = &cx.server.pulse {
            cx.resources.servers.recognise(cx.at(), pulse, &cx.client, inbox);
        }
    }

    fn blocked(&mut self, cx: &mut Context, reader: Side, is_blocked: bool) {
        // A server cannot answer a client that does not read.
        if reader == Side::Client {
            self.is_blocked = is_blocked;
            cx.server.server_sent(cx.now);
        }
    }

    fn closed(&mut self, cx: &mut Context, close: Close, _unfinished: Option<Head<'_>>) {
        // An `-ERR` may be in what was not read.
        let is_unexplained = !cx.is_close_explained && cx.covers(cx.now..);
        if let Some(pulse) =
            cx.server.pulse.as_ref().filter(|_| cx.server.is_owed && is_unexplained)
        {
            cx.resources.servers.owed(cx.at(), pulse, &[]);
        }
        self.leave(cx, close.by == Side::Server && is_unexplained);
    }

    fn finished(&mut self, cx: &mut Context) {
        self.leave(cx, false);
    }

    fn tick(&mut self, cx: &mut Context) {
        if cx.server.check > cx.now {
            return;
        }
        let is_ungreeted = cx.server.heard == Time::MIN && cx.covers(..) && !cx.client.speaks_mqtt;
        let greeter = || cx.resources.servers.greeter_at(cx.client.server_address);
        let pulse = cx
            .server
            .pulse
            .clone()
            .or_else(|| (is_ungreeted || cx.server.is_owed).then(greeter)?);
        let is_owed = pulse.is_some_and(|pulse| self.report_debts(cx, &pulse));
        let link = &mut cx.server;
        let pending = [link.pinged, link.pull_due].into_iter().map(|since| since + PATIENCE);
        let next = pending.filter(|due| *due > cx.now).min().unwrap_or(Time::MAX);
        link.check = if is_owed { cx.now + PATIENCE } else { next };
    }
}
