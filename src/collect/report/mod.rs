//! A proxy's half: `--report-to`.
//!
//! Forwarding only leaves copies in a bounded buffer. One thread masks and compresses them, and
//! another publishes, so that neither hashing nor the bus can hold traffic up.

mod backlog;
mod blocks;
mod encoder;
mod publisher;

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, mem, thread};

use indicatif::HumanBytes;
use parking_lot::{Condvar, Mutex};
use tokio::runtime;

use self::backlog::Backlog;
pub(super) use self::encoder::{Encoder, PREAMBLE_INTERVAL};
use self::publisher::Publisher;
use super::key::Key;
use crate::analyzer::Record;
use crate::capture::RecordBuffer;
use crate::lookup::Target;
use crate::memory::{Memory, limits};
use crate::proxy::{Clock, Throttle};

const ROUND: Duration = Duration::from_millis(100);
/// A buffer this heavy does not wait for the next round, nor for the key.
const WAKE_WEIGHT: usize = 1 << 20;
/// How long an exit waits for the bus.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

/// Nothing but [`Reporting::finish`] ever waits for the bus.
#[derive(Clone)]
pub struct Reporting(Arc<Shared>);

struct Shared {
    queue: Mutex<Queue>,
    filled: Condvar,
    backlog: Arc<Backlog>,
    clock: Clock,
    /// Disconnects when the publisher has ended.
    published: Mutex<mpsc::Receiver<()>>,
}

struct Queue {
    buffer: RecordBuffer,
    is_ending: bool,
}

impl Reporting {
    /// Without a `key`, the proxies agree on one through the bus. `clock` stamps the records.
    pub fn start(
        target: Target,
        instance: String,
        key: Option<Key>,
        memory: &Memory,
        clock: Clock,
    ) -> io::Result<Self> {
        let backlog = Arc::new(Backlog::new(memory));
        let publisher = Publisher::new(instance, key, Arc::clone(&backlog), clock)?;
        let encoder = Encoder::new(clock.now(), &publisher.key, memory)?;
        let agreed = publisher.agreed_key();

        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (running, published) = mpsc::channel();
        thread::Builder::new().name("report-publish".into()).spawn(move || {
            runtime.block_on(publisher.run(target));
            drop(running);
        })?;

        let [buffer, spare] =
            [(); 2].map(|()| RecordBuffer::new(memory.lease(&limits::CAPTURE_QUEUE)));
        let shared = Arc::new(Shared {
            queue: Mutex::new(Queue { buffer, is_ending: false }),
            filled: Condvar::new(),
            backlog,
            clock,
            published: Mutex::new(published),
        });
        let own = Arc::clone(&shared);
        thread::Builder::new()
            .name("report-encode".into())
            .spawn(move || own.encode(encoder, spare, || agreed.borrow().clone()))?;
        Ok(Self(shared))
    }

    pub fn record(&self, record: Record<'_>) {
        let mut queue = self.0.queue.lock();
        queue.buffer.record(record);
        if queue.buffer.weight() >= WAKE_WEIGHT {
            self.0.filled.notify_one();
        }
    }

    /// About how much traffic has been dropped so far, and will never reach a collector.
    pub fn dropped_bytes(&self) -> u64 {
        self.0.backlog.dropped_bytes()
    }

    /// Publishes what is left, and says what was lost.
    pub fn finish(&self) {
        self.0.queue.lock().is_ending = true;
        self.0.filled.notify_one();
        // Either way, what has not been published by now is counted below.
        let _ = self.0.published.lock().recv_timeout(EXIT_TIMEOUT);
        let queued = self.0.queue.lock().buffer.bytes.len() as u64;
        if let lost @ 1.. = self.dropped_bytes() + self.0.backlog.waiting_bytes() + queued {
            tracing::warn!("report: about {} of traffic was not reported", HumanBytes(lost));
        }
    }
}

impl Shared {
    fn encode(
        &self,
        mut encoder: Encoder,
        mut buffer: RecordBuffer,
        key: impl Fn() -> Option<Key>,
    ) {
        let (warnings, mut dropped) = (Throttle::default(), 0);
        loop {
            let mut queue = self.queue.lock();
            if queue.buffer.weight() < WAKE_WEIGHT {
                self.filled.wait_for(&mut queue, ROUND);
            }
            // What is hashed before the key is agreed on would match no other proxy's.
            let key = key();
            if key.is_none() && queue.buffer.weight() < WAKE_WEIGHT {
                continue;
            }
            mem::swap(&mut queue.buffer, &mut buffer);
            let (now, is_last) = (self.clock.now(), queue.is_ending && key.is_some());
            drop(queue);

            if self.backlog.take_interruption() {
                encoder.repeat_preambles_soon();
            }
            let lost =
                encoder.round(&buffer, key.as_ref(), now, is_last, |it| self.backlog.add(it));
            self.backlog.count_dropped(lost);
            buffer.clear();
            if mem::replace(&mut dropped, self.backlog.dropped_bytes()) < dropped {
                warnings.warn(format_args!(
                    "report: dropped about {} so far, which the collector sees as gaps; traffic is unaffected",
                    HumanBytes(dropped)
                ));
            }
            if is_last {
                return;
            }
        }
    }
}
