//! Works out what a permissions violation has cost the client.

use std::time::Duration;

use smallvec::SmallVec;

use super::context::Context;
use super::follower::{Follower, Taken};
use super::health::raise;
use crate::catalog::{ErrKind, PermissionError};
use crate::time::Time;
use crate::track::base::inbox::{is_inbox, may_be_inbox};
use crate::track::health::event::{ConnectionFault, Denial, ErrReply};
use crate::wire::Side;
use crate::wire::class::Published;
use crate::wire::nats::{Message, Op};
use crate::wire::subject::{self, Name};

/// Libraries subscribe to their inbox just before the first request, and the `-ERR` may come between the two.
const REQUEST_TIME: Duration = Duration::from_millis(500);

struct Undecided {
    at: Time,
    subject: Name,
    queue: Option<Name>,
    err: ErrReply,
}

#[derive(Default)]
pub struct Denials {
    last_reply: SmallVec<[u8; 64]>,
    last_request: Option<Time>,
    /// The latest denied subscription, until it is known whether it is an inbox.
    undecided: Option<Box<Undecided>>,
}

impl Denials {
    fn denied(&mut self, cx: &mut Context, err: ErrReply, kind: PermissionError) {
        let mut quoted = err.text.split('"').skip(1).step_by(2).map(Name::from);
        let (subject, second) = (quoted.next().unwrap_or_default(), quoted.next());
        let denial = match kind {
            PermissionError::ReplySubject => Denial::ReplySubject(subject),
            PermissionError::Publish => {
                cx.account.lock().interest.deny_publish(&cx.client, &subject);
                let request = cx.requests.withdraw(subject.as_bytes());
                if may_be_inbox(&subject) {
                    cx.account.lock().activity.note_denied_reply(
                        cx.now,
                        subject.as_bytes(),
                        &cx.resources.counters,
                    );
                }
                let trace_id = request.as_ref().and_then(|request| request.trace_id);
                Denial::Publish { subject, was_request: request.is_some(), trace_id }
            }
            _ => {
                let queue = second.filter(|_| kind == PermissionError::QueueSubscription);
                forget_subscription(cx, &subject, queue.as_ref());
                self.decide(cx);
                self.undecided = Some(Box::new(Undecided { at: cx.now, subject, queue, err }));
                return self.decide_if_used(cx);
            }
        };
        raise(cx, ConnectionFault::Denied(denial), Some(err));
    }

    fn is_used(&self, cx: &Context, filter: &Name) -> bool {
        self.last_request.is_some()
            && subject::matches(filter.as_bytes(), &self.last_reply)
            && !cx.subscriptions.receives(&self.last_reply)
    }

    #[cold]
    fn decide_if_used(&mut self, cx: &mut Context) {
        if self.undecided.as_ref().is_some_and(|denied| self.is_used(cx, &denied.subject)) {
            self.decide(cx);
        }
    }

    fn decide(&mut self, cx: &mut Context) {
        let Some(undecided) = self.undecided.take() else { return };
        let Undecided { subject, queue, err, .. } = *undecided;
        // `_INBOX.>` is everybody's replies, and not the client's own.
        let is_own_inbox = is_inbox(subject.as_bytes())
            && subject.split('.').nth(1).is_some_and(|token| !matches!(token, "*" | ">"));
        let used = self.last_request.filter(|_| self.is_used(cx, &subject));
        let denial = if used.is_some() || is_own_inbox {
            Denial::Inbox { subject, used }
        } else {
            Denial::Subscription { subject, queue }
        };
        raise(cx, ConnectionFault::Denied(denial), Some(err));
    }
}

fn forget_subscription(cx: &mut Context, subject: &Name, queue: Option<&Name>) {
    let denied = (cx.subscriptions.to(subject))
        .find_map(|(sid, it)| (it.queue.as_ref() == queue).then(|| sid.clone()));
    if let Some(sid) = denied {
        cx.deny_subscription(&sid);
    }
}

impl Follower for Denials {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        _class: &Published<'_>,
    ) -> Taken {
        if let Some(reply) = message.head.reply {
            self.last_reply.clear();
            self.last_reply.extend_from_slice(reply);
            self.last_request = Some(cx.now);
            if self.undecided.is_some() {
                self.decide_if_used(cx);
            }
        }
        Taken::No
    }

    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {
        if let (Side::Server, Op::Err(text)) = (from, op) {
            let err = ErrReply::new(text);
            if let ErrKind::Permission(kind) = err.kind() {
                self.denied(cx, err, kind);
            }
        }
    }

    fn finished(&mut self, cx: &mut Context) {
        self.decide(cx);
    }

    fn deadline(&self) -> Option<Time> {
        self.undecided.as_ref().map(|denied| denied.at + REQUEST_TIME)
    }

    fn tick(&mut self, cx: &mut Context) {
        if self.deadline().is_some_and(|due| due <= cx.now) {
            self.decide(cx);
        }
    }
}
