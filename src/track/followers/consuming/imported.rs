//! Pulls through a service import, which lets only the first reply through unless it is a stream.

use std::time::Duration;

use super::known::raise;
use crate::time::Time;
use crate::track::base::ids::ConsumerId;
use crate::track::deliveries::fault::ConsumerFault;
use crate::track::followers::context::Context;
use crate::wire::jetstream::ack::{AckSubject, Numbers};
use crate::wire::jetstream::api::{ApiSubject, DEFAULT_PREFIX};
use crate::wire::jetstream::pull::PullRequest;
use crate::wire::subject::{Name, name};

/// How late the status that ends a pull may be.
const GRACE: Duration = Duration::from_millis(400);

/// Follows one pull at a time.
#[derive(Default)]
pub struct ImportedPulls {
    open: Option<Pull>,
    /// The consumer and delivery number of the pull before, if that was cut short.
    cut_short: Option<(ConsumerId, u64)>,
    /// The import has passed several replies, or has been reported.
    is_settled: bool,
}

struct Pull {
    id: ConsumerId,
    inbox: Name,
    sent: Time,
    expires: Time,
    batch: u64,
    got: Option<Numbers>,
}

impl ImportedPulls {
    pub fn sent(&mut self, cx: &mut Context, api: &ApiSubject<'_>, inbox: &[u8], body: &[u8]) {
        if self.is_settled || api.prefix == DEFAULT_PREFIX.as_bytes() {
            return;
        }
        if self.open.as_ref().is_some_and(|pull| pull.expires <= cx.now) {
            self.judge(cx);
        }
        let request = PullRequest::parse(body);
        if self.open.is_none()
            && let Some(id) = ConsumerId::of_api(&cx.client, api)
            && id.stream.realm.is_imported()
            && let (Some(batch @ 2..), Some(expires)) = (request.batch.get(), request.expires.get())
        {
            self.open = Some(Pull {
                id,
                inbox: name(inbox),
                sent: cx.now,
                expires: cx.now + expires,
                batch,
                got: None,
            });
        }
    }

    #[inline]
    pub fn delivered(&mut self, ack_subject: &[u8]) {
        if let Some(pull) = &mut self.open
            && let Some(ack) = AckSubject::parse(ack_subject)
            && ack.route.consumer() == pull.id.name.as_bytes()
            && pull.got.replace(ack.numbers).is_some()
        {
            (self.open, self.cut_short) = (None, None);
        }
    }

    pub fn status(&mut self, inbox: &[u8]) {
        if let Some(pull) = self.open.take_if(|pull| pull.inbox.as_bytes() == inbox) {
            self.is_settled |= pull.got.is_some();
        }
    }

    #[inline]
    pub fn deadline(&self) -> Option<Time> {
        self.open.as_ref().map(|pull| pull.expires + GRACE)
    }

    pub fn tick(&mut self, cx: &mut Context) {
        if self.deadline().is_some_and(|due| due <= cx.now) {
            self.judge(cx);
        }
    }

    /// It takes two pulls in a row, since a restart can lose the end of one.
    fn judge(&mut self, cx: &mut Context) {
        let Some(Pull { id, inbox, sent, expires, batch, got: Some(got) }) = self.open.take()
        else {
            return;
        };
        let before = self.cut_short.take().filter(|(earlier, _)| *earlier == id);
        if cx.close.is_some() || !cx.covers(sent..) {
            return;
        }
        let missed_its_end =
            cx.now >= expires + GRACE && cx.subscriptions.receives(inbox.as_bytes());
        match before {
            // The numbers skip the deliveries that the import dropped.
            Some((_, number))
                if missed_its_end
                    || (got.pending > 0
                        && got.consumer_sequence.checked_sub(number) == Some(batch)) =>
            {
                self.is_settled = true;
                raise(
                    cx,
                    &id,
                    ConsumerFault::OneReplyImported { sent, batch, waiting: got.pending },
                );
            }
            _ => self.cut_short = Some((id, got.consumer_sequence)),
        }
    }
}
