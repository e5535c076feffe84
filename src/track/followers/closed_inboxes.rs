//! Notices a pull whose messages would go to an inbox that the client has unsubscribed from.

use std::collections::VecDeque;
use std::sync::Arc;

use super::context::Context;
use super::follower::{Follower, Taken};
use crate::time::Time;
use crate::track::requests::event::{DeafPull, RequestEvent};
use crate::track::requests::request::Request;
use crate::wire::Side;
use crate::wire::class::Published;
use crate::wire::jetstream::pull::PullRequest;
use crate::wire::nats::{Message, Op};
use crate::wire::subject::{Name, matches};

const MOST_CLOSED: usize = 8;
const LONGEST_INBOX: usize = 256;

#[derive(Default)]
pub struct ClosedInboxes {
    /// Latest first.
    closed: VecDeque<(Name, Time)>,
}

impl ClosedInboxes {
    fn pulled(&self, cx: &mut Context, pull: &Message<'_>, class: &Published<'_>) -> Option<()> {
        let inbox = pull.head.reply?;
        let &(_, unsubscribed) =
            self.closed.iter().find(|(it, _)| matches(it.as_bytes(), inbox))?;
        if cx.subscriptions.receives(inbox) || !cx.covers(unsubscribed..) {
            return None;
        }
        cx.raise(RequestEvent::PulledDeaf(DeafPull {
            client: Arc::clone(&cx.client),
            id: Request::new(cx.now, &cx.client, pull, class).api?.consumer_id()?,
            request: PullRequest::parse(pull.body),
            unsubscribed,
        }));
        Some(())
    }
}

impl Follower for ClosedInboxes {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Published<'_>,
    ) -> Taken {
        if matches!(class, Published::Pull(_)) {
            self.pulled(cx, message, class);
        }
        Taken::No
    }

    fn control(&mut self, cx: &mut Context, _from: Side, op: &Op<'_>) {
        if let Op::Unsub { sid, max: None | Some(0) } = op
            && let Some(subscription) = cx.subscriptions.get(sid)
            && subscription.subject.len() <= LONGEST_INBOX
        {
            self.closed.truncate(MOST_CLOSED - 1);
            self.closed.push_front((subscription.subject.clone(), cx.now));
        }
    }
}
