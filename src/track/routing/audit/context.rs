//! What the checks of one audit share: the time, what they found, and when to look again.

use std::time::Duration;

use crate::time::{Time, earliest};
use crate::track::requests::retry::SHORTEST_WAIT;
use crate::track::routing::cursor::{Audited, Cursor};
use crate::track::routing::event::{ConsumerFinding, Found, Waiting};
use crate::track::writes::history::StoredMessage;
use crate::wire::subject::Name;

/// How long an application is given to finish setting itself up.
pub const SETTING_UP: Duration = Duration::from_secs(2);
/// How long messages may wait for a reader before that is worth a notice.
pub const IDLE: Duration = Duration::from_secs(10);

pub struct Audit {
    pub now: Time,
    /// There will be no other, so it cannot wait.
    pub is_last: bool,
    pub found: Vec<Found>,
    pub next: Option<Time>,
}

impl Audit {
    pub fn new(now: Time, is_last: bool) -> Self {
        Self { now, is_last, found: Vec::new(), next: None }
    }

    pub fn report(&mut self, cursor: &Cursor, finding: ConsumerFinding) {
        self.found.push(Found::Consumer(Box::new(cursor.clone()), finding));
    }

    /// If not, the stream is audited again then.
    pub fn has_come(&mut self, due: Time) -> bool {
        if due > self.now {
            self.next = earliest([self.next, Some(due)]);
        }
        due <= self.now
    }

    /// Whether a state of affairs has lasted so long, or nearly as long as it could be watched.
    pub fn has_lasted(&mut self, since: Time, patience: Duration) -> bool {
        self.has_come(since + if self.is_last { SHORTEST_WAIT } else { patience })
    }

    /// Checks a consumer that has ended as it was at that time, and for the last time.
    pub fn as_of(&mut self, ended: Option<Time>, check: impl FnOnce(&mut Self)) {
        let Some(ended) = ended else { return check(self) };
        let mut last = Self::new(ended, true);
        check(&mut last);
        self.found.append(&mut last.found);
    }
}

/// What is looked into only once for a stream or a consumer.
#[derive(Clone, Copy)]
pub enum Topic {
    Everything,
    Description,
    DisjointFilter,
    FruitlessFilter,
    WidenedFilter,
    ReplacedFilter,
    LossBeforeCreation,
    LossWhileIdle,
    Dropped,
    UnprovenDrop,
    Repetition,
    Idleness,
    Start,
    Growth,
    Monopoly,
}

impl Topic {
    pub fn is_open(self, audited: &Audited) -> bool {
        audited.topics.get() & 1 << self as u16 == 0
    }

    /// Returns whether it was still open.
    pub fn settle(self, audited: &Audited) -> bool {
        let was_open = self.is_open(audited);
        audited.topics.update(|topics| topics | 1 << self as u16);
        was_open
    }
}

/// `None` if there are none.
pub fn tally<'a>(mut writes: impl Iterator<Item = (&'a StoredMessage, Name)>) -> Option<Waiting> {
    let (first, subject) = writes.next()?;
    let example = Some((first.sequence, subject, first.acked));
    Some(Waiting { count: 1 + writes.count() as u64, example })
}
