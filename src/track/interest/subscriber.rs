//! One subscription from its SUB to its end, and what it was and was not sent.

use std::sync::Arc;
use std::time::Duration;

use super::unheard::Publishes;
use super::waiting::Waiting;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::coverage::Direction;
use crate::track::base::inbox::is_plumbing;
use crate::track::base::listed::ListedSubscription;
use crate::wire::subject::{Name, matches};

/// From a publish to its delivery, on a server and a network that are well.
const TRANSIT: Duration = Duration::from_millis(250);

pub struct Subscriber {
    pub client: Arc<Client>,
    /// In MQTT, the topic filter.
    pub sid: Name,
    pub subject: Name,
    pub queue: Option<Name>,
    /// [`Time::MIN`] if its SUB was not seen.
    pub since: Time,
    pub end: Option<End>,
    /// It ends by itself with this many messages.
    pub max: Option<u64>,
    /// Its SUB was not seen. The subject is the narrowest that fits what it received.
    pub is_inferred: bool,
    /// Its SUB was not seen, but the server lists it.
    pub listing: Option<Listing>,
    /// It is where a consumer or a NATS Streaming server sends its messages.
    pub is_deliver_subject: bool,
    pub received: u64,
    pub receipts: Option<Receipts>,
    /// Publishes that it, or its queue group, should have been sent.
    pub due: Option<Publishes>,
    /// Publishes so close to its SUB that the server may have read them first.
    pub raced: Option<Publishes>,
    /// Publishes after its end, while nothing had taken its place.
    pub missed: Option<Publishes>,
    /// Shows it to the other accounts, for as long as it has received nothing.
    pub(super) waiting: Option<Arc<Waiting>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    Detailed,
    /// Its queue group is unknown, and so is its sid until it receives something.
    SubjectOnly,
}

/// How the stand-in for an unknown sid starts. No real one has a space.
const UNKNOWN_SID: &str = " ";

#[derive(Clone, Copy, Debug)]
pub struct End {
    pub at: Time,
    pub why: Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    Unsubscribed,
    AutoUnsubscribed,
    Disconnected,
    /// The server refused to make it.
    Denied,
}

pub struct Receipts {
    pub first: Time,
    pub last: Time,
    /// Of a recent one.
    pub subject: Name,
}

impl Subscriber {
    pub fn new(
        since: Time,
        client: &Arc<Client>,
        sid: Name,
        subject: Name,
        queue: Option<Name>,
    ) -> Self {
        Self {
            client: Arc::clone(client),
            sid,
            subject,
            queue,
            since,
            end: None,
            max: None,
            is_inferred: false,
            listing: None,
            is_deliver_subject: false,
            received: 0,
            receipts: None,
            due: None,
            raced: None,
            missed: None,
            waiting: None,
        }
    }

    /// `index` is its place in its connection's list.
    pub fn listed(client: &Arc<Client>, index: usize, listed: &ListedSubscription) -> Self {
        let (sid, listing) = match &listed.sid {
            Some(sid) => (sid.clone(), Listing::Detailed),
            None => (format!("{UNKNOWN_SID}{index}").into(), Listing::SubjectOnly),
        };
        let (subject, queue) = (listed.subject.clone(), listed.queue.clone());
        Self { listing: Some(listing), ..Self::new(Time::MIN, client, sid, subject, queue) }
    }

    pub(super) fn lacks_sid(&self) -> bool {
        self.sid.starts_with(UNKNOWN_SID)
    }

    pub fn takes(&self, subject: &str) -> bool {
        matches(self.subject.as_bytes(), subject.as_bytes()) || self.parent() == Some(subject)
    }

    /// MQTT's `a/#` takes `a` too.
    pub(super) fn parent(&self) -> Option<&str> {
        self.subject.strip_suffix(".>").filter(|_| self.client.speaks_mqtt)
    }

    /// What the client subscribed to, as it wrote it.
    pub fn filter(&self) -> &str {
        if self.client.speaks_mqtt { &self.sid } else { &self.subject }
    }

    /// Whether an application made it for messages that it expects, and not a library for itself.
    pub fn is_applications(&self) -> bool {
        !(is_plumbing(&self.subject)
            || self.is_deliver_subject
            || self.is_inferred
            || self.is(Ended::Denied))
    }

    pub fn is(&self, ended: Ended) -> bool {
        self.end.is_some_and(|end| end.why == ended)
    }

    /// The last moment at which a publish could reach it. Messages under way outlast an UNSUB.
    pub fn until(&self) -> Time {
        let last = self.receipts.as_ref().map_or(Time::MIN, |receipts| receipts.last);
        match self.end {
            None => Time::MAX,
            Some(End { at, why: Ended::Disconnected }) => at,
            Some(End { at, .. }) => at.max(last),
        }
    }

    /// Whether it was in force at some time in the period.
    pub fn was_open(&self, from: Time, to: Time) -> bool {
        !self.is(Ended::Denied) && self.since <= to && from <= self.until()
    }

    /// Whether the server keeps this client's messages from it, as its CONNECT asked.
    pub fn is_deaf_to(&self, publisher: &Client) -> bool {
        !self.client.echo && self.client.connection == publisher.connection
    }

    /// Whether a message that was published to it at that time would have been seen to arrive.
    pub fn would_show(&self, published: Time) -> bool {
        self.client.coverage.covers(Direction::Both, self.since..=published + TRANSIT)
    }

    /// Whether the two are the same subscription of one application, on whichever connections.
    pub fn is_like(&self, other: &Self) -> bool {
        self.subject == other.subject
            && self.queue == other.queue
            && self.client.is_like(&other.client)
    }

    pub(super) fn weight(&self) -> usize {
        let names = self.sid.len() + 6 * self.subject.len();
        2 * size_of::<Self>() + names + self.queue.as_ref().map_or(0, Name::len)
    }
}
