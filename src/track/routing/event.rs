//! What an audit of a stream can find.

use std::sync::Arc;

use super::cursor::{Cursor, FormerFilters};
use super::fate::Loss;
use super::stream::Dropped;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ids::StreamId;
use crate::track::configs::Known;
use crate::track::writes::history::StoredMessage;
use crate::wire::jetstream::info::StreamInfo;
use crate::wire::subject::Name;

/// It carries copies, since its stream or consumer may be gone by the time that it is judged.
pub struct RoutingEvent {
    pub stream: StreamId,
    pub info: Option<Known<StreamInfo>>,
    pub what: Found,
}

pub enum Found {
    /// A description of the stream, or of this consumer of it, would tell more.
    Undescribed {
        client: Arc<Client>,
        consumer: Option<Name>,
    },
    /// The stream dropped messages that no known consumer takes.
    Dropped {
        dropped: Dropped,
        proof: Option<NoConsumer>,
    },
    /// A work queue holds messages that no known consumer takes.
    Unclaimed {
        writer: Arc<Client>,
        subject: Name,
        count: u64,
        since: Time,
    },
    /// It stored one message, with one `Nats-Msg-Id`, twice.
    StoredTwice([StoredMessage; 2]),
    Consumer(Box<Cursor>, ConsumerFinding),
}

/// What shows that there was no consumer out of sight either.
pub enum NoConsumer {
    /// The stream's `consumer_count` at that time.
    Counted(Time, u64),
    /// A consumer that should have got them was created then, and found none.
    FoundNothing(Time, Name),
}

pub enum ConsumerFinding {
    Lost(Loss, Witness),
    Filter(FilterFault),
    /// It delivered `sequence`, which an earlier consumer had delivered.
    Repeated {
        earlier: Box<Cursor>,
        sequence: u64,
        how: Repetition,
    },
    /// Several subscribers each get and ack its deliveries.
    FannedOut,
    Idle(Idleness, Waiting),
    /// Its deliver policy passes over these messages.
    StartedAfter(Waiting),
    /// It starts at a sequence that the stream, which is at `last`, has yet to reach.
    StartsBeyond {
        last: u64,
    },
    /// It has acked all that it got, and the stream, which has no limit, was then said to hold these.
    AckedAndKept {
        messages: u64,
    },
    /// Of the clients that pull from it, one got everything.
    Monopolised {
        by: Arc<Client>,
    },
}

/// How a consumer is known to have missed what left the stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Witness {
    /// Its position moved past them with no delivery.
    Jump,
    /// Its reader was there throughout, and had got all its deliveries until then.
    Reader,
    /// No client was seen reading it at the time.
    Nobody,
    /// They had gone before it was created.
    Creation,
}

pub enum FilterFault {
    /// It overlaps none of the subjects that the stream can store.
    Disjoint { filter: Name, stored: Vec<Name>, is_before_transform: bool },
    /// A `*` or `>` is part of a token, and so an ordinary character.
    WildcardInToken { filter: Name },
    /// The stream holds messages, some on these subjects, and the consumer takes none.
    MatchesNothing { subjects: Vec<Name>, messages: u64 },
    /// An update added a filter whose messages it had already passed.
    Widened { former: FormerFilters, filter: Name, skipped: Waiting },
    /// An update dropped a filter that another client set, and that client still reads.
    Replaced { former: FormerFilters, filter: Name, by_same_client: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repetition {
    /// The two have one name.
    Recreated,
    /// It is one consumer, which went back.
    Rewound,
    SharedDeliverSubject,
    /// The earlier one's client left, and one like it made this one.
    Restarted,
    /// Two clients that are alike read at once.
    Replicas,
    /// One connection reads both.
    OneClient,
}

#[derive(Clone, Copy)]
pub enum Idleness {
    Paused {
        until: Time,
    },
    /// No client was seen reading it.
    Unread,
    /// Its clients are still connected, and last pulled then.
    StoppedPulling {
        since: Time,
    },
}

/// Messages that a stream holds.
#[derive(Clone)]
pub struct Waiting {
    /// At least so many.
    pub count: u64,
    /// The first that was seen being published: its sequence and subject, and when.
    pub example: Option<(u64, Name, Time)>,
}

impl RoutingEvent {
    /// Whether traffic of a connection that was placed in another account could undo it.
    pub fn rests_on_absence(&self) -> bool {
        match &self.what {
            Found::Undescribed { .. } | Found::StoredTwice(_) => false,
            Found::Dropped { proof, .. } => proof.is_none(),
            Found::Unclaimed { .. } => true,
            Found::Consumer(_, finding) => matches!(
                finding,
                ConsumerFinding::Lost(_, Witness::Reader | Witness::Nobody)
                    | ConsumerFinding::Idle(Idleness::Unread | Idleness::StoppedPulling { .. }, _)
            ),
        }
    }
}
