//! Follows a client's requests to their outcome.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use super::follower::{Follower, Silence};
use super::in_flight;
use crate::catalog::{self, StatusKind};
use crate::time::Time;
use crate::track::base::coverage::Direction;
use crate::track::base::ending::Close;
use crate::track::base::ids::Realm;
use crate::track::base::inbox::{before_generated, fingerprint, is_inbox, may_be_inbox};
use crate::track::base::subscriptions::Subscription;
use crate::track::requests::event::{FailedRequest, Listening, RequestEvent};
use crate::track::requests::open::Answered;
use crate::track::requests::request::{Reply, ReplyKind, Request, is_blank};
use crate::track::requests::responders::Responders;
use crate::track::requests::retry::{self, SHORTEST_WAIT};
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::header;
use crate::wire::nats::{Head, Message, Op, Status};
use crate::wire::subject::{self, Name, name};
use crate::wire::{Side, class};

const TOO_MANY_REQUESTS: u16 = 429;
/// Where no reply can come, any wait at all has timed out.
const ANY_WAIT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Caller {
    answers: Responders,
    /// One-reply inboxes that it closed, as an old-style request does when it times out.
    abandoned: VecDeque<(u64, Time)>,
    /// The inbox of all its requests, if it closed that while some were open, as a drain does.
    drained: Option<Box<(Name, Time)>>,
    /// How many requests it was found to have left open.
    left_open: u8,
    has_found_nobody: bool,
    /// When a blank reply last came ahead of a real one.
    preempted: Option<Time>,
}

impl Caller {
    const MOST_ABANDONED: usize = 32;
    /// A client may leave with thousands open, and they all tell the same story.
    const MOST_LEFT_OPEN: u8 = 16;

    fn call(&self, cx: &Context, request: &Request) -> FailedRequest {
        let history = self.answers.history(&request.subject);
        FailedRequest { client: Arc::clone(&cx.client), request: request.clone(), history }
    }

    fn status(&mut self, cx: &mut Context, request: &Request, status: Status<'_>) {
        if status.code == Status::NO_RESPONDERS {
            self.has_found_nobody = true;
            return cx.raise(RequestEvent::NoResponders(self.call(cx, request)));
        }
        // Any service can send a status line, and only JetStream's are in the catalogue.
        let is_jetstream = match &request.api {
            Some(call) => call.is_confirmed && call.operation != Operation::Pull,
            None => {
                status.code == TOO_MANY_REQUESTS
                    && self.answers.history(&request.subject).only_streams_answer
            }
        };
        let text = name(status.text);
        if is_jetstream
            && let Some(entry) = catalog::status(status.code, &text)
            && entry.kind == StatusKind::ApiError
        {
            cx.raise(RequestEvent::Declined {
                call: self.call(cx, request),
                entry,
                text: text.into(),
            });
        }
    }

    #[cold]
    fn answered_slowly(&self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        let stored_in = match &reply.kind {
            ReplyKind::PubAck(ack) if ack.error.is_none() => Some(ack.stream.clone()),
            ReplyKind::Other if request.api.is_none() => None,
            _ => return,
        };
        if is_owed_a_reply(request)
            && let Some((again, repeat)) = retry::find(request, &cx.requests)
            && takes_one_reply(cx, request)
        {
            cx.raise(RequestEvent::AskedAgain {
                call: self.call(cx, request),
                again,
                repeat,
                stored_in,
            });
        }
    }

    /// Some services send a blank receipt before each answer, so one a second is looked into.
    fn preempted(&mut self, cx: &mut Context, first: &Answered) {
        let is_due = self.preempted.is_none_or(|at| cx.now - at >= Duration::from_secs(1));
        if first.request.api.is_some() || (is_due && takes_one_reply(cx, &first.request)) {
            self.preempted = Some(cx.now);
            cx.raise(RequestEvent::Preempted {
                call: self.call(cx, &first.request),
                first: first.at,
            });
        }
    }

    /// `None` when the reply was for someone else, or the time for gathering replies is over.
    fn listening(
        &mut self,
        cx: &mut Context,
        request: &Request,
        silence: Silence,
    ) -> Option<Listening> {
        let inbox = fingerprint(&request.reply);
        let abandoned =
            self.abandoned.iter().find(|(known, at)| *known == inbox && *at >= request.sent);
        let abandoned = abandoned.map(|(_, at)| *at);
        if silence == Silence::Overdue && abandoned.is_some() {
            return abandoned.map(Listening::Until);
        }
        if let Some(left) = abandoned.or_else(|| self.left(cx, request)) {
            if self.left_open == Self::MOST_LEFT_OPEN
                || !self.has_timed_out(cx, request, left - request.sent)
            {
                return None;
            }
            self.left_open += 1;
            return Some(Listening::Until(left));
        }
        if silence == Silence::Ended || cx.close.is_some() {
            return None;
        }
        let listening =
            cx.subscriptions.receiving(&request.reply).map(
                |(_, subscription)| match is_for_replies(subscription) && !request.shares_inbox {
                    true => Listening::Inbox,
                    false => Listening::Standing,
                },
            );
        listening.min().or(is_in_unseen_inbox(cx, request).then_some(Listening::Inbox))
    }

    fn has_timed_out(&self, cx: &mut Context, request: &Request, waited: Duration) -> bool {
        let mut is_hopeless = || {
            let realm = Realm::OWN;
            let stream = cx.account.lock().configs.stream_taking(&realm, &request.subject);
            stream.is_some_and(|it| it.info.config.no_ack && it.seen < request.sent)
                && !self.answers.history(&request.subject).was_served
        };
        waited >= SHORTEST_WAIT || (waited >= ANY_WAIT && is_hopeless())
    }

    /// When it drained or closed its connection, if it was waiting for this one reply until then.
    fn left(&self, cx: &Context, request: &Request) -> Option<Time> {
        if request.shares_inbox {
            return None;
        }
        if let Some((inbox, at)) = self.drained.as_deref()
            && subject::matches(inbox.as_bytes(), &request.reply)
        {
            return Some(*at);
        }
        let close = cx.close.filter(|close| close.by == Side::Client)?;
        let mut receiving = cx.subscriptions.receiving(&request.reply);
        let was_waiting = receiving.any(|(_, it)| it.is_limited || is_shared_inbox(it));
        (was_waiting || is_in_unseen_inbox(cx, request)).then_some(close.at)
    }
}

impl Follower for Caller {
    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        if cx.now - request.sent >= SHORTEST_WAIT {
            self.answered_slowly(cx, request, reply);
        }
        match &reply.kind {
            ReplyKind::PubAck(ack) => self.answers.stored(cx.now, &request.subject, &ack.stream),
            ReplyKind::Status(status) => self.status(cx, request, *status),
            ReplyKind::Other if request.api.is_none() && reply.message.head.total_size > 0 => {
                self.answers.served(&request.subject);
            }
            _ => {}
        }
    }

    fn answered_again(&mut self, cx: &mut Context, first: &Answered, message: &Message<'_>) {
        let request = &first.request;
        if request.shares_inbox || request.is_in_batch() || message.headers.status().is_some() {
            return;
        }
        let second = match class::Reply::of(message, None) {
            class::Reply::PubAck(ack) => Some(ack),
            class::Reply::Api(_) if request.api.is_some() => return self.preempted(cx, first),
            _ if request.api.is_none() && first.was_blank && !is_blank(message) => {
                return self.preempted(cx, first);
            }
            _ => None,
        };
        let (stream, stored, served) = match (&first.stored_in, second) {
            (Some(stream), None) => (stream.clone(), first.at, cx.now),
            (None, Some(ack)) => (ack.stream, cx.now, first.at),
            _ => return,
        };
        let (call, was_stream_first) = (self.call(cx, request), first.stored_in.is_some());
        cx.raise(RequestEvent::Intercepted { call, stream, stored, served, was_stream_first });
    }

    fn unanswered(&mut self, cx: &mut Context, request: &Request, silence: Silence) {
        if is_owed_a_reply(request)
            && let Some(listening) = self.listening(cx, request, silence)
        {
            cx.raise(RequestEvent::Unanswered(self.call(cx, request), listening));
        }
    }

    fn closed(&mut self, cx: &mut Context, close: Close, _unfinished: Option<Head<'_>>) {
        if close.by == Side::Server && !cx.is_close_explained {
            in_flight::cut_off(cx, &self.answers);
        }
        if self.has_found_nobody && close.by == Side::Server {
            cx.account.lock().activity.note_close_after_503(
                close.at,
                cx.client.connection,
                &cx.resources.counters,
            );
        }
    }

    fn control(&mut self, cx: &mut Context, _from: Side, op: &Op<'_>) {
        let Op::Unsub { sid, max: None | Some(0) } = op else { return };
        let Some(inbox) = cx.subscriptions.get(sid) else { return };
        if inbox.is_limited {
            self.abandoned.truncate(Self::MOST_ABANDONED - 1);
            self.abandoned.push_front((fingerprint(inbox.subject.as_bytes()), cx.now));
        } else if is_shared_inbox(inbox) {
            let is_in_it =
                |request: &Request| subject::matches(inbox.subject.as_bytes(), &request.reply);
            if cx.requests.waiting().rev().take(Self::MOST_LEFT_OPEN.into()).any(is_in_it) {
                self.drained = Some(Box::new((inbox.subject.clone(), cx.now)));
            }
        }
    }
}

/// Whether it is a library's ordinary request, whose caller gets the first reply and no other.
fn takes_one_reply(cx: &Context, request: &Request) -> bool {
    let mut receiving = cx.subscriptions.receiving(&request.reply);
    !request.shares_inbox
        && (receiving.any(|(_, it)| is_shared_inbox(it)) || is_in_unseen_inbox(cx, request))
}

/// A library subscribes to the inbox of all its requests once, which a late start misses.
fn is_in_unseen_inbox(cx: &Context, request: &Request) -> bool {
    let reply = name(&request.reply);
    let inbox = reply.rsplit_once('.').map_or("", |(inbox, _)| inbox);
    let is_of_a_library =
        before_generated(inbox).is_some() || (is_inbox(inbox.as_bytes()) && inbox.contains('.'));
    is_of_a_library
        && !request.shares_inbox
        && !cx.client.coverage.covers(Direction::FromClient, ..request.sent)
}

/// A library's inbox has a random token, whatever its prefix.
fn is_for_replies(subscription: &Subscription) -> bool {
    subscription.is_limited || may_be_inbox(&subscription.subject)
}

/// The inbox in which a library gives each request a token. One without a wildcard gathers replies.
fn is_shared_inbox(subscription: &Subscription) -> bool {
    subscription.subject.ends_with(".*") && is_for_replies(subscription)
}

fn is_owed_a_reply(request: &Request) -> bool {
    // Libraries wait for the answer to a batch's first message before they send the rest.
    let opens_batch = || request.headers().get(header::BATCH_SEQUENCE) == Some(b"1");
    request.is_owed_a_reply && (!request.is_in_batch() || opens_batch())
}
