//! The atomic batches that are under way in one account.
//!
//! A batch belongs to a stream and an id, not to a connection. A frame does not name
//! its stream, so batches that share an id are told apart by what else is known.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use super::batch::{Batch, Conflict, FirstUses};
use super::write::Write;
use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::base::client::ConnectionId;
use crate::track::base::counters::Counters;
use crate::track::base::ids::Realm;
use crate::track::base::table::Table;
use crate::track::configs::Configs;
use crate::track::resources::Resources;
use crate::wire::subject::Name;

/// As many as the server lets one stream have open.
const MOST_SHARING_AN_ID: usize = 50;

/// One count for all accounts, since two may prove to be one.
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

/// Tells batches apart when ids are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BatchSerial(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Open,
    /// Its connection has begun another with the same id.
    Superseded,
    /// The commit has been sent.
    Committing,
    /// The server has refused it, and will refuse each later frame too.
    Failed,
}

pub struct OpenBatch {
    pub batch: Batch,
    pub stage: Stage,
    pub last_writer: ConnectionId,
    /// A stream has answered a frame with "staged".
    pub is_staged: bool,
    pub asked_for_reply: bool,
    first_uses: FirstUses,
    lease: Lease,
}

impl OpenBatch {
    /// Returns the batch's first clash, if this frame brings it.
    pub fn add(&mut self, write: Write, resources: &Resources) -> Option<Conflict> {
        // The subject and the id are held again as keys.
        if !self.lease.take(2 * write.weight()) {
            if std::mem::replace(&mut self.batch.is_whole, false) {
                resources.counters.evicted(&limits::BATCH_FRAMES);
            }
            return None;
        }
        let is_first = self.batch.conflicts.is_empty();
        self.first_uses.stage(&mut self.batch, write).filter(|_| is_first)
    }
}

/// A frame that is looking for its batch.
pub struct IncomingFrame<'a> {
    pub now: Time,

    pub id: &'a Name,
    pub write: &'a Write,
    pub connection: ConnectionId,
}

pub struct OpenBatches {
    batches: Table<BatchSerial, OpenBatch>,
    /// Those that can still take frames.
    by_id: Table<Name, SmallVec<[BatchSerial; 2]>>,
}

impl Default for OpenBatches {
    fn default() -> Self {
        Self { batches: Table::new(&limits::BATCHES), by_id: Table::new(&limits::BATCH_IDS) }
    }
}

impl OpenBatches {
    pub fn get(&self, serial: BatchSerial) -> Option<&OpenBatch> {
        self.batches.get(&serial)
    }

    pub fn get_mut(&mut self, now: Time, serial: BatchSerial) -> Option<&mut OpenBatch> {
        self.batches.touch(now, &serial)
    }

    pub fn remove(&mut self, serial: BatchSerial) -> Option<OpenBatch> {
        self.batches.remove(&serial)
    }

    pub fn transfer_all(&mut self, to: &mut Self, counters: &Counters) {
        self.batches.transfer_all(&mut to.batches, counters);
        self.by_id.transfer(&mut to.by_id, counters, |_| true, |own, other| own.extend(other));
    }

    pub fn last_written_by(
        &self,
        connection: ConnectionId,
    ) -> impl Iterator<Item = (BatchSerial, &OpenBatch)> {
        self.batches
            .iter()
            .filter(move |(_, open)| open.last_writer == connection)
            .map(|(serial, open)| (*serial, open))
    }

    /// The batch that a frame belongs to, which is begun if there is none.
    pub fn admit(
        &mut self,
        frame: &IncomingFrame<'_>,
        configs: &Configs,
        resources: &Resources,
    ) -> BatchSerial {
        let key = frame.id.clone();
        let mut sharing = self.by_id.remove(&key).unwrap_or_default();
        sharing.retain(|serial| self.batches.get(serial).is_some());
        let continued = if frame.write.batch_sequence == Some(1) {
            None
        } else {
            self.continued(&sharing, frame, configs)
        };
        let serial = continued.unwrap_or_else(|| self.begin(&mut sharing, frame, resources));
        if frame.write.commit.is_some() {
            sharing.retain(|other| *other != serial);
        }
        if !sharing.is_empty() {
            self.by_id.insert(frame.now, key, sharing, &resources.counters);
        }
        serial
    }

    fn begin(
        &mut self,
        sharing: &mut SmallVec<[BatchSerial; 2]>,
        frame: &IncomingFrame<'_>,
        resources: &Resources,
    ) -> BatchSerial {
        let mut reuses_id = false;
        sharing.retain(|serial| match self.batches.touch(frame.now, serial) {
            Some(other) if other.stage != Stage::Failed => {
                reuses_id = true;
                if other.last_writer == frame.connection {
                    other.stage = Stage::Superseded;
                }
                true
            }
            other => other.is_some_and(|failed| failed.last_writer != frame.connection),
        });
        if sharing.len() >= MOST_SHARING_AN_ID {
            sharing.remove(0);
        }
        let serial = BatchSerial(NEXT_SERIAL.fetch_add(1, Relaxed));
        sharing.push(serial);
        let open = OpenBatch {
            batch: Batch {
                id: frame.id.clone(),
                frames: Vec::new(),
                conflicts: Vec::new(),
                is_whole: true,
                reuses_id,
            },
            stage: Stage::Open,
            last_writer: frame.connection,
            is_staged: false,
            asked_for_reply: false,
            first_uses: FirstUses::default(),
            lease: resources.counters.lease(&limits::BATCH_FRAMES),
        };
        self.batches.insert(frame.now, serial, open, &resources.counters);
        serial
    }

    /// Narrows the batches that share the frame's id down to one. If several fit, none is trusted any more.
    fn continued(
        &mut self,
        sharing: &[BatchSerial],
        frame: &IncomingFrame<'_>,
        configs: &Configs,
    ) -> Option<BatchSerial> {
        let stream_of = |write: &Write| {
            configs
                .stream_taking(&Realm::OWN, write.subject.as_bytes())
                .map(|known| &known.info.config.name)
        };
        let preferences: [&dyn Fn(&OpenBatch) -> bool; 3] = [
            &|open| open.last_writer == frame.connection,
            &|open| open.batch.frames.first().and_then(stream_of) == stream_of(frame.write),
            &|open| frame.write.batch_sequence == open.batch.messages().checked_add(1),
        ];
        let mut fitting = SmallVec::<[BatchSerial; 2]>::from_slice(sharing);
        for prefers in preferences {
            let is_preferred = |serial: &BatchSerial| self.batches.get(serial).is_some_and(prefers);
            if fitting.len() > 1 && fitting.iter().any(is_preferred) {
                fitting.retain(|serial| is_preferred(serial));
            }
        }
        if fitting.len() > 1 {
            for serial in &fitting {
                if let Some(open) = self.batches.touch(frame.now, serial) {
                    open.batch.is_whole = false;
                }
            }
        }
        fitting.last().copied()
    }
}
