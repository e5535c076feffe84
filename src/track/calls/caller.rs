//! Follows a client's requests to their outcome.

use std::collections::VecDeque;
use std::sync::Arc;

use super::answers::Answers;
use super::{Call, CallEvent, fingerprint, is_inbox};
use crate::catalog;
use crate::track::context::Context;
use crate::track::ending::Close;
use crate::track::follower::{Follower, Silence};
use crate::track::request::{Reply, ReplyKind, Request};
use crate::track::requests::Answered;
use crate::wire::Side;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::fast::FastReply;
use crate::wire::jetstream::header;
use crate::wire::jetstream::reply::PubAck;
use crate::wire::nats::{Head, Message, Op, Status};
use crate::wire::subject::{self, name};

const NO_RESPONDERS: u16 = 503;
const TOO_MANY_REQUESTS: u16 = 429;

/// How a client listens for a reply, which shows whether it is waiting for one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listening {
    /// On an inbox, as a library's `request` does.
    Inbox,
    /// On a lasting subject of its own, to which replies may be optional.
    Standing,
}

#[derive(Default)]
pub struct Caller {
    answers: Answers,
    /// One-reply inboxes that it closed, as an old-style request does when it times out.
    abandoned: VecDeque<u64>,
    has_found_nobody: bool,
}

impl Caller {
    const MOST_ABANDONED: usize = 32;

    fn call(&self, cx: &Context, request: &Request) -> Call {
        let history = self.answers.history(&request.subject);
        Call { client: Arc::clone(&cx.client), request: request.clone(), history }
    }

    fn status(&mut self, cx: &mut Context, request: &Request, status: Status<'_>) {
        if status.code == NO_RESPONDERS {
            self.has_found_nobody = true;
            return cx.raise(CallEvent::NoResponders(self.call(cx, request)));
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
            && entry.explanation.rule.as_deref() == Some("api-error")
        {
            cx.raise(CallEvent::Declined {
                call: self.call(cx, request),
                entry,
                text: text.into(),
            });
        }
    }

    /// `None` when the reply was for someone else, or the time for gathering replies is over.
    fn listening(&self, cx: &Context, request: &Request) -> Option<Listening> {
        if self.abandoned.contains(&fingerprint(&request.reply)) {
            return Some(Listening::Inbox);
        }
        let listening = cx.subscriptions.receiving(&request.reply).map(|(_, subscription)| {
            let filter = subscription.subject.as_bytes();
            // A library's inbox has a random token, whatever its prefix.
            let is_generated = subject::tokens(filter).any(|token| token.len() >= 16);
            match subscription.is_limited || is_inbox(filter) || is_generated {
                true if !request.shares_inbox => Listening::Inbox,
                _ => Listening::Standing,
            }
        });
        listening.min()
    }
}

impl Follower for Caller {
    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        match &reply.kind {
            ReplyKind::PubAck(ack) => self.answers.stored(cx.now, &request.subject, &ack.stream),
            ReplyKind::Status(status) => self.status(cx, request, *status),
            ReplyKind::Other if request.api.is_none() && reply.message.head.total_size > 0 => {
                self.answers.served();
            }
            _ => {}
        }
    }

    fn answered_again(&mut self, cx: &mut Context, first: &Answered, message: &Message<'_>) {
        let request = &first.request;
        if request.shares_inbox || is_batched(request) || message.headers.status().is_some() {
            return;
        }
        let second = message.whole_body().and_then(PubAck::parse);
        let (stream, stored, served) = match (&first.stored_in, second) {
            (Some(stream), None) => (stream.clone(), first.at, cx.now),
            (None, Some(ack)) => (ack.stream, cx.now, first.at),
            _ => return,
        };
        let (call, was_stream_first) = (self.call(cx, request), first.stored_in.is_some());
        cx.raise(CallEvent::Intercepted { call, stream, stored, served, was_stream_first });
    }

    fn unanswered(&mut self, cx: &mut Context, request: &Request, silence: Silence) {
        if silence == Silence::Overdue
            && cx.close.is_none()
            && is_owed_a_reply(request)
            && let Some(listening) = self.listening(cx, request)
        {
            cx.raise(CallEvent::Unanswered(self.call(cx, request), listening));
        }
    }

    fn closed(&mut self, cx: &mut Context, close: Close, _unfinished: Option<Head<'_>>) {
        if self.has_found_nobody && close.by == Side::Server {
            cx.account.directory.dismiss(close.at, cx.client.connection, &cx.shared.counters);
        }
    }

    fn control(&mut self, cx: &mut Context, _from: Side, op: &Op<'_>) {
        if let Op::Unsub { sid, max: None } = op
            && let Some(inbox) = cx.subscriptions.get(sid).filter(|found| found.is_limited)
        {
            self.abandoned.truncate(Self::MOST_ABANDONED - 1);
            self.abandoned.push_front(fingerprint(inbox.subject.as_bytes()));
        }
    }
}

/// A stream answers only some messages of a batch, and some of them twice.
fn is_batched(request: &Request) -> bool {
    request.headers().get(header::BATCH_ID).is_some() || FastReply::parse(&request.reply).is_some()
}

fn is_owed_a_reply(request: &Request) -> bool {
    /// Acks, flow control, and questions to whoever may be there.
    const OPTIONAL: [&[u8]; 5] = [b"$JS.ACK.", b"$JS.FC.", b"$SRV.", b"$SYS.", b"_STAN."];
    // Libraries wait for the answer to a batch's first message before they send the rest.
    let opens_batch = || request.headers().get(header::BATCH_SEQUENCE) == Some(b"1");
    (!is_batched(request) || opens_batch())
        && !OPTIONAL.iter().any(|prefix| request.subject.starts_with(prefix))
        && request.api.as_ref().is_none_or(|call| call.operation != Operation::Pull)
}
