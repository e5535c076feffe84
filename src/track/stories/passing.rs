//! Ties deliveries to subscriptions, and replies, to the publishes that they come from.

use std::sync::Arc;
use std::time::Duration;

use super::book::Book;
use super::record::{Receipt, Record, Reply, StoryId};
use super::sighting::{Protocol, Sighting, Vantage};
use super::twins::{Reader, Twins};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::coverage::Direction;
use crate::track::base::inbox::{has_nuid, is_inbox, stable_hash};
use crate::track::base::subscriptions::Subscription;
use crate::wire::subject::{name, number};

/// From a publish to its delivery, unless the reader is slow.
pub const TRANSIT: Duration = Duration::from_secs(1);
/// Captures of two connections can have a delivery this much ahead of its publish.
const DISORDER: Duration = Duration::from_millis(250);
const GROUP_LAG: Duration = Duration::from_secs(5);
const MOST_REPLIES: usize = 64;

/// The subscription that a delivery is for.
#[derive(Clone, Copy, Default)]
pub struct Addressee<'a> {
    pub sid: &'a [u8],
    pub subscription: Option<&'a Subscription>,
    /// It was made no earlier than this.
    pub since: Time,
}

impl Book {
    /// Returns the message's story, if it has one. `may_be_stored` is whether it could come to be
    /// in the stream that the selector names.
    pub fn published(
        &mut self,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        may_be_stored: bool,
    ) -> Option<StoryId> {
        let is_wanted = !self.responded(seen, message) && self.fits(message) && may_be_stored;
        if !is_wanted {
            self.pass_over(seen.now, message);
            return None;
        }
        let id = self.delivered_early(seen, message).unwrap_or_else(|| {
            self.begin(seen, message, self.following.selector.stored_as.is_none())
        });
        self.update(id, |record| {
            record.publisher = Some(Arc::clone(seen.client));
            (record.at, record.account) = (seen.now, seen.account.clone());
            // The publish has the topic, which a delivery to a NATS client lacks.
            record.content.protocol = message.protocol;
            record.content.topic = message.topic.map(name);
            0
        });
        Some(id)
    }

    fn delivered_early(&self, seen: Vantage<'_>, message: &Sighting<'_>) -> Option<StoryId> {
        let id = self.twins.get(&message.likeness().whole)?.latest()?;
        let record = self.get(id)?;
        let is_it = record.publisher.is_none() && seen.now - record.at <= DISORDER;
        (is_it && self.is_in(id, seen.account)).then_some(id)
    }

    /// A subscription got a message. One whose publish was not seen may begin a story.
    pub fn received(
        &mut self,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        to: Addressee<'_>,
        may_begin: bool,
    ) -> Option<StoryId> {
        let reader = reader(seen, message, to);
        let (id, is_inferred) = match self.source_of(seen, message, to.sid, reader) {
            Some(found) => found,
            None if may_begin
                && self.fits(message)
                && self.following.selector.stored_as.is_none() =>
            {
                let id = self.begin(seen, message, true);
                self.twins.get_mut(&message.likeness().whole)?.take(reader, |it| it == id);
                (id, false)
            }
            None => return None,
        };
        self.add_receipt(id, seen, message, to, is_inferred);
        Some(id)
    }

    /// Also returns whether it is a matter of inference.
    fn source_of(
        &mut self,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        sid: &[u8],
        reader: Reader,
    ) -> Option<(StoryId, bool)> {
        if self.is_empty() {
            return None;
        }
        let likeness = message.likeness();
        let is_recent = |record: &Record| seen.now - record.at <= TRANSIT;
        let could_get = |record: &Record| {
            let is_own =
                record.publisher.as_ref().map(|it| it.connection) == Some(seen.client.connection);
            record.denied.is_none() && (seen.client.echo || !is_own)
        };

        if let Some(slot) = self.twins.get_mut(&likeness.whole) {
            let mut twins = std::mem::take(slot);
            let fits = |id| self.get(id).filter(|record| could_get(record));
            let found = twins
                .take(reader, |id| fits(id).is_some() && self.is_in(id, seen.account))
                .or_else(|| {
                    // An export brought it, or the two accounts are not yet known to be one.
                    let reader =
                        Reader::new(reader.id, reader.since.max(seen.now - TRANSIT), TRANSIT);
                    twins.take(reader, |id| fits(id).is_some_and(is_recent))
                })
                // MQTT sends a copy for each filter that matches, and again if it has no ack.
                .or_else(|| Some((twins.latest().filter(|_| message.topic.is_some())?, true)));
            self.twins.insert(likeness.whole, twins);
            return found;
        }

        // A mapping, an import or a change of protocol may leave nothing but the body as it was.
        let id = self.by_body.get(&likeness.body).filter(|latest| !latest.is_shared)?.id;
        let record = self.get(id).filter(|it| could_get(it))?;
        let is_same_subject = record.content.subject.as_bytes() == message.subject;
        let is_mqtt = message.topic.is_some() || record.content.protocol == Protocol::Mqtt;
        match is_same_subject && is_mqtt {
            true => Some((id, false)),
            false => {
                let is_known =
                    record.publisher.is_some() || (is_same_subject && !record.readings.is_empty());
                let has_had_it = record.receipts.iter().any(|it| {
                    it.client.connection == seen.client.connection && it.sid.as_bytes() == sid
                });
                (is_recent(record) && is_known && !has_had_it).then_some((id, true))
            }
        }
    }

    pub(super) fn add_receipt(
        &mut self,
        id: StoryId,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        to: Addressee<'_>,
        is_inferred: bool,
    ) {
        self.update(id, |record| {
            let is_same = |it: &&mut Receipt| {
                it.client.connection == seen.client.connection && it.sid.as_bytes() == to.sid
            };
            // A second copy follows the first closely, and a fan-out may be very wide.
            if let Some(earlier) = record.receipts.iter_mut().rev().take(16).find(is_same) {
                earlier.deliveries += 1;
                return 0;
            }
            let is_renamed = record.content.subject.as_bytes() != message.subject;
            record.receipts.push(Receipt {
                at: seen.now,
                client: Arc::clone(seen.client),
                sid: name(to.sid),
                filter: to.subscription.map(|it| it.subject.clone()),
                queue: to.subscription.and_then(|it| it.queue.clone()),
                renamed: is_renamed.then(|| name(message.subject)),
                deliveries: 1,
                acked: None,
                is_inferred,
            });
            let filter = to.subscription.map_or(0, |it| it.subject.len());
            2 * size_of::<Receipt>() + Twins::WEIGHT + filter + message.subject.len()
        });
    }

    /// Notes a reply to a request that is followed. Returns whether that is all there is to tell.
    fn responded(&mut self, seen: Vantage<'_>, message: &Sighting<'_>) -> bool {
        let Some(id) = self.request_answered_on(message.subject) else { return false };
        let is_private = is_reply_subject(message.subject);
        // On a lasting subject, what follows the first reply may be anything.
        if !is_private
            && self.get(id).is_some_and(|it| it.replies.iter().any(|it| it.sent.is_some()))
        {
            return false;
        }
        let sent = Some((seen.now, Arc::clone(seen.client)));
        self.update(id, |record| {
            let is_it = |it: &&mut Reply| it.sent.is_none() && it.size == message.size;
            match record.replies.iter_mut().find(is_it) {
                Some(arrived) => arrived.sent = sent,
                None => return add_reply(record, message, sent, None),
            }
            0
        });
        is_private
    }

    pub fn request_answered_on(&self, inbox: &[u8]) -> Option<StoryId> {
        (!self.by_reply.is_empty()).then(|| self.by_reply.get(&stable_hash(inbox)).copied())?
    }

    /// The caller got a reply that is not a stream's.
    pub fn replied(&mut self, id: StoryId, now: Time, message: &Sighting<'_>) {
        self.update(id, |record| {
            let is_it = |it: &&mut Reply| it.received.is_none() && it.size == message.size;
            match record.replies.iter_mut().find(is_it) {
                Some(sent) => sent.received = Some(now),
                None => return add_reply(record, message, None, Some(now)),
            }
            0
        });
    }
}

/// Whether a library made it for the replies to one client.
pub fn is_reply_subject(subject: &[u8]) -> bool {
    is_inbox(subject) || has_nuid(&name(subject))
}

fn add_reply(
    record: &mut Record,
    message: &Sighting<'_>,
    sent: Option<(Time, Arc<Client>)>,
    received: Option<Time>,
) -> usize {
    if record.replies.len() == MOST_REPLIES {
        return 0;
    }
    let service_error = || number(message.headers.get("Nats-Service-Error-Code")?)?.try_into().ok();
    let status = message.headers.status().map(|status| status.code).or_else(service_error);
    record.replies.push(Reply { sent, received, size: message.size, status });
    4 * size_of::<Reply>()
}

fn reader(seen: Vantage<'_>, message: &Sighting<'_>, to: Addressee<'_>) -> Reader {
    let in_view = seen.client.coverage.unbroken_since(Direction::FromServer);
    let since = to.since.max(in_view);
    let own = stable_hash((seen.client.connection, to.sid));
    match to.subscription.and_then(|it| Some((&it.subject, it.queue.as_ref()?))) {
        // Members out of view may have taken some, so the group must not fall behind for ever.
        Some(group) => {
            let later_since = in_view.max(seen.now - GROUP_LAG);
            Reader {
                id: stable_hash((seen.account.id(), group)),
                since: since.max(later_since),
                later_since,
                leeway: Duration::MAX,
            }
        }
        // A retained message, or one that a session kept, can be of any age.
        None if message.topic.is_some() => Reader::new(own, since, Duration::MAX),
        None => Reader::new(own, since, TRANSIT),
    }
}
