//! One consumer's place in its stream, from its creation or reset to its end.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::configs::{Known, Source};
use crate::wire::jetstream::ack::Numbers;
use crate::wire::jetstream::info::{AckPolicy, ConsumerInfo, ConsumerSettings, DeliverPolicy};
use crate::wire::subject::{Name, matches};

const MOST_READERS: usize = 16;
const MOST_FILTER_CHANGES: usize = 4;
/// The subscribers of a deliver subject are seen to get one delivery within this of each other.
const FAN_OUT: Duration = Duration::from_secs(1);

/// A connection that pulls from a consumer, or is sent its messages.
#[derive(Clone)]
pub struct Reader {
    pub client: Arc<Client>,
    pub since: Time,
    pub deliveries: u64,
    pub last_pull: Option<Time>,
}

impl Reader {
    pub fn left(&self) -> Option<Time> {
        self.client.coverage.close().map(|close| close.at)
    }
}

/// A configuration whose filters an update has replaced.
#[derive(Clone)]
pub struct FormerFilters {
    pub info: Arc<ConsumerInfo>,
    pub set: Option<Change>,
    /// The consumer had passed this sequence by then, and never goes back to it.
    pub through: u64,
    pub until: Time,
}

/// A create or an update.
#[derive(Clone)]
pub struct Change {
    pub at: Time,
    pub by: Arc<Client>,
}

#[derive(Clone)]
pub struct FirstDelivery {
    pub at: Time,
    pub sequence: u64,
    pub subject: Name,
    /// The stream's timestamp, which tells the message from one that a namesake stream had there.
    pub stored: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Deleted,
    /// The server no longer had it, or it had been left for longer than `inactive_threshold`.
    Vanished,
    Reset,
}

/// What the audit has done with a consumer, so that it does nothing twice.
#[derive(Clone, Default)]
pub struct Audited {
    /// A bit for each topic that is settled.
    pub topics: Cell<u16>,
    /// Losses were looked for up to this sequence.
    pub losses_through: Cell<u64>,
    /// Its deliveries and acks when it was last compared with the other consumers.
    pub compared_at: Cell<u64>,
    /// Its filters take all that the stream can hold.
    pub is_unfiltered: Cell<bool>,
}

#[derive(Clone, Default)]
pub struct Cursor {
    pub name: Name,
    pub info: Option<Known<ConsumerInfo>>,
    /// The server's time of its creation, once a reply has described this very consumer.
    pub stamp: Option<Name>,
    pub first_seen: Time,
    /// When a create was answered before it had delivered anything.
    pub created: Option<Time>,
    /// Who set the filters that it has now.
    pub set: Option<Change>,
    pub former_filters: Vec<FormerFilters>,
    pub ended: Option<Time>,
    pub end: Option<End>,
    pub paused_until: Option<Time>,
    /// The first sequence that its deliver policy allows.
    pub start: Option<u64>,
    /// The stream sequence up to which it has delivered or passed over everything.
    pub position: u64,
    /// Its latest consumer sequence, once one is known.
    number: Option<u64>,
    /// How many consumer sequences were not seen since it came into view.
    pub unseen: u64,
    /// It may have delivered any message up to this one out of sight.
    pub unseen_through: u64,
    /// That, as it was before the deliveries that are now missing.
    unseen_before: u64,
    /// The latest time at which it was known to have come no further than `position`.
    pub confirmed: Time,
    /// How many messages waited at that time.
    pub pending: u64,
    /// Messages that were seen being delivered for the first time.
    pub delivered: u64,
    /// Deliveries that were seen before, as each subscriber of a deliver subject gets them all.
    pub echoes: u64,
    pub first_delivery: Option<FirstDelivery>,
    pub last_delivery: Option<Time>,
    pub acked: u64,
    pub highest_acked: u64,
    pub last_ack: Option<Time>,
    /// Delivered and not acked. Kept only for an interest stream, whose messages wait for these.
    pub unsettled: BTreeSet<u64>,
    pub readers: Vec<Reader>,
    pub audited: Audited,
}

impl Cursor {
    pub fn new(now: Time, name: Name, info: Option<Known<ConsumerInfo>>) -> Self {
        Self { name, info, first_seen: now, ..Self::default() }
    }

    pub fn config(&self) -> Option<&ConsumerSettings> {
        Some(&self.info.as_ref()?.info.config)
    }

    /// The filters in force when it passed a sequence. Empty takes all, and `None` is unknown.
    pub fn filters_at(&self, sequence: u64) -> Option<&[Name]> {
        match self.former_filters.iter().find(|former| sequence <= former.through) {
            Some(former) => Some(former.info.config.filters()),
            None => Some(self.config()?.filters()),
        }
    }

    pub fn takes(&self, sequence: u64, subject: &str) -> Option<bool> {
        Some(any_takes(self.filters_at(sequence)?, subject))
    }

    pub fn is_durable(&self) -> bool {
        self.config().is_some_and(|config| config.durable_name.is_some())
    }

    /// By its configuration, else by what its clients do.
    pub fn needs_acks(&self) -> bool {
        self.config().map_or(self.acked > 0, |config| {
            matches!(config.ack_policy, AckPolicy::Explicit | AckPolicy::All)
        })
    }

    /// Whether the server counts any delivery, seen or not.
    pub fn has_delivered(&self) -> bool {
        self.number.is_some_and(|number| number > 0)
    }

    /// Whether its position is known, and no other client is known to read it.
    pub fn is_wholly_seen(&self) -> bool {
        self.number.is_some() && self.unseen == 0
    }

    pub fn is_paused(&self, now: Time) -> bool {
        self.paused_until.is_some_and(|until| now < until)
    }

    pub fn busiest_reader(&self) -> Option<&Reader> {
        self.readers.iter().max_by_key(|reader| reader.deliveries)
    }

    /// The client to name in a finding: its latest reader, else whoever made or asked about it.
    pub fn client(&self) -> Option<&Arc<Client>> {
        let asker = self.info.as_ref().and_then(Known::asker);
        let reader = self.readers.last().map(|reader| &reader.client);
        reader.or(self.set.as_ref().map(|set| &set.by)).or(asker)
    }

    /// Whether a delivery must be from a new consumer of its name, or follow a reset.
    #[inline]
    pub fn is_restarted_by(&self, now: Time, client: &Client, numbers: &Numbers) -> bool {
        let is_for_another_subscriber = || {
            let has_had_it =
                |it: &Reader| it.client.connection == client.connection && it.deliveries > 0;
            self.first_delivery.as_ref().is_some_and(|first| now - first.at < FAN_OUT)
                && (self.number == Some(1) || !self.readers.iter().any(has_had_it))
        };
        // Deliveries to several clients can be seen out of order, and the first one last.
        numbers.consumer_sequence == 1
            && self.has_delivered()
            && self.unseen == 0
            && (self.start.is_some() || self.acked > 0)
            && !is_for_another_subscriber()
    }

    /// Whether a description, which was asked for at that time, is of another consumer.
    pub fn is_replaced_by(&self, info: &ConsumerInfo, asked: Time) -> bool {
        let has_gone_back =
            Some(info.delivered.consumer_seq) < self.number && self.confirmed < asked;
        match (&self.stamp, &info.created) {
            (Some(own), Some(other)) => own != other && (has_gone_back || !self.has_delivered()),
            _ => has_gone_back && info.delivered.consumer_seq == 0,
        }
    }

    pub fn describe(&mut self, known: &Known<ConsumerInfo>, is_change: bool) {
        let (info, at) = (&known.info, known.seen);
        let change = match &known.source {
            Source::Reply(client) if is_change => Some(Change { at, by: Arc::clone(client) }),
            _ => None,
        };
        let former = self.info.replace(known.clone()).filter(|_| self.number.is_some());
        match former.filter(|former| former.info.config.filters() != info.config.filters()) {
            Some(former) => {
                if self.former_filters.len() == MOST_FILTER_CHANGES {
                    self.unseen_through =
                        self.unseen_through.max(self.former_filters.remove(0).through);
                }
                let through = info.delivered.stream_seq;
                let set = std::mem::replace(&mut self.set, change);
                self.former_filters.push(FormerFilters {
                    info: former.info,
                    set,
                    through,
                    until: at,
                });
                self.audited.topics.take();
            }
            None => self.set = change.or(self.set.take()),
        }
        let is_unread = info.delivered.consumer_seq == 0;
        if self.start.is_none() {
            self.start = match info.config.deliver_policy {
                DeliverPolicy::All => Some(1),
                DeliverPolicy::ByStartSequence => Some(info.config.opt_start_seq),
                _ => is_unread.then_some(info.delivered.stream_seq + 1),
            };
        }
        if is_change && is_unread && self.former_filters.is_empty() {
            self.created.get_or_insert(at);
            // Its first deliveries can overtake the reply.
            if self.number == Some(self.delivered) {
                self.unseen_through = 0;
            }
        }
        self.stamp.clone_from(&info.created);
        self.paused_until = info.pause_remaining.get().map(|remaining| at + remaining);
        if Some(info.delivered.consumer_seq) >= self.number {
            let missed = info.delivered.consumer_seq - self.number.unwrap_or(0);
            self.miss(missed, info.delivered.stream_seq);
            self.number = Some(info.delivered.consumer_seq);
            self.position = self.position.max(info.delivered.stream_seq);
            (self.confirmed, self.pending) = (at, info.num_pending);
        }
    }

    /// Whether no delivery lies between the latest that is known and the one with this number.
    #[inline]
    pub fn is_next(&self, consumer_sequence: u64) -> bool {
        self.number.is_some_and(|number| number + 1 == consumer_sequence)
    }

    #[inline]
    pub fn deliver(&mut self, now: Time, client: &Arc<Client>, numbers: &Numbers) {
        let Numbers { count, stream_sequence, consumer_sequence, pending } = *numbers;
        let is_echo = Some(consumer_sequence) <= self.number && self.unseen == 0;
        if Some(consumer_sequence) > self.number {
            let missed = consumer_sequence.saturating_sub(self.number.unwrap_or(0) + 1);
            // A copy does not show how far the missed deliveries went.
            self.miss(missed, if count == 1 { stream_sequence } else { u64::MAX });
            self.number = Some(consumer_sequence);
            (self.confirmed, self.pending) = (now, pending);
        } else if self.unseen > 0 {
            self.unseen -= 1;
            if self.unseen == 0 {
                self.unseen_through = self.unseen_before;
            }
        }
        if count == 1 && stream_sequence > self.position {
            self.unseen_through = self.unseen_through.min(stream_sequence - 1);
        }
        self.position = self.position.max(stream_sequence);
        self.delivered += u64::from(count == 1 && !is_echo);
        self.echoes += u64::from(is_echo);
        self.last_delivery = Some(now);
        if let Some(reader) = self.reader(now, client) {
            reader.deliveries += 1;
        }
    }

    #[inline]
    fn miss(&mut self, deliveries: u64, through: u64) {
        if deliveries > 0 {
            if self.unseen == 0 {
                self.unseen_before = self.unseen_through;
            }
            self.unseen_through = self.unseen_through.max(through);
            // What it did before it came into view says nothing of other readers now.
            self.unseen += if self.number.is_some() { deliveries } else { 0 };
        }
    }

    /// `None` if there is no room for another.
    #[inline]
    pub fn reader(&mut self, now: Time, client: &Arc<Client>) -> Option<&mut Reader> {
        let is_it = |reader: &Reader| reader.client.connection == client.connection;
        if let Some(index) = self.readers.iter().rposition(is_it) {
            return self.readers.get_mut(index);
        }
        if self.readers.len() == MOST_READERS {
            // Looking at them all would cost every delivery to each further client.
            let index = self.delivered as usize % MOST_READERS;
            self.readers.get(index)?.left()?;
            self.readers.remove(index);
        }
        let client = Arc::clone(client);
        self.readers.push(Reader { client, since: now, deliveries: 0, last_pull: None });
        self.readers.last_mut()
    }

    /// Takes in another view of the same consumer, and goes on from the one that is further.
    pub fn absorb(&mut self, mut other: Self) {
        if other.number > self.number {
            std::mem::swap(self, &mut other);
        }
        self.info = self.info.take().or(other.info);
        self.unseen_through = self.position;
    }

    /// Roughly what it keeps alive.
    pub fn weight(&self) -> usize {
        let infos = self.info.iter().map(|known| &known.info);
        let infos = infos.chain(self.former_filters.iter().map(|former| &former.info));
        let readers = self.readers.iter().map(|reader| reader.client.weight());
        infos.map(|info| size_of::<ConsumerInfo>() + info.config.json_size()).sum::<usize>()
            + readers.sum::<usize>()
            + self.first_delivery.as_ref().map_or(0, |first| first.subject.len())
            + 2 * size_of::<u64>() * self.unsettled.len()
    }
}

/// No filter at all takes everything.
pub fn any_takes(filters: &[Name], subject: &str) -> bool {
    filters.is_empty() || filters.iter().any(|it| matches(it.as_bytes(), subject.as_bytes()))
}
