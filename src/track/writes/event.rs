//! What can go wrong with a publish to a stream.

use std::sync::Arc;
use std::time::Duration;

use super::batch::{Batch, Conflict};
use super::features::Feature;
use super::open_batches::BatchSerial;
use super::write::Write;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ending::Close;
use crate::track::base::ids::StreamId;
use crate::wire::subject::Name;

/// How long a KV library gets to read the key that blocked its create.
pub const KV_READ_PATIENCE: Duration = Duration::from_secs(1);

pub enum WriteEvent {
    /// A frame dooms its batch.
    Conflict {
        client: Arc<Client>,
        batch: Batch,
        conflict: Conflict,
    },
    /// A connection closed with a batch open. Another may yet finish it.
    LeftOpen {
        client: Arc<Client>,
        serial: BatchSerial,
        close: Close,
    },
    /// The server found a gap before this frame, and ended the batch.
    FastGap {
        client: Arc<Client>,
        place: FastPosition,
    },
    Unsupported {
        client: Arc<Client>,
        feature: Feature,
        subject: Name,
    },
    RollupDropped {
        client: Arc<Client>,
        write: Write,
    },
    /// A publish was dropped as a duplicate of `sequence`, and is not known to be the same message.
    Duplicate {
        client: Arc<Client>,
        stream: StreamId,
        sequence: u64,
        write: Write,
    },
}

/// What is known of a publish that JetStream refused.
#[derive(Debug)]
pub struct RefusedPublish {
    /// The one that the error answers. In a batch, that need not be the one at fault.
    pub write: Write,
    /// Its atomic batch, which ends with it.
    pub batch: Option<Batch>,
    pub fast: Option<FastPosition>,
    /// The connection's earlier requests that the error overtook, and that a check may have met:
    /// their subjects, and when they were sent.
    pub unacknowledged: Vec<(Name, Time)>,
}

impl RefusedPublish {
    pub fn weight(&self) -> usize {
        let frames = self.batch.iter().flat_map(|batch| &batch.frames).map(Write::weight);
        let others = self.unacknowledged.iter().map(|open| size_of_val(open) + open.0.len());
        self.write.weight() + frames.chain(others).sum::<usize>()
    }
}

#[derive(Clone, Debug)]
pub struct FastPosition {
    pub id: Name,
    pub sequence: u64,
}
