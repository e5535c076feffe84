//! Traces a live run on a thread of its own. Forwarding only leaves it copies, while there is room.

use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, thread};

use indicatif::HumanBytes;
use parking_lot::{Condvar, Mutex};

use super::{Options, Tracer};
use crate::analyzer::Record;
use crate::capture::RecordBuffer;
use crate::memory::limits;
use crate::report::Outlet;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long an exit waits for the rest of the trace.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct LiveTracer(Arc<Handoff>);

/// Where forwarding leaves records for the tracing thread.
struct Handoff {
    state: Mutex<State>,
    ended: Condvar,
}

struct State {
    batch: RecordBuffer,
    dropped_bytes: u64,
    loss: Option<String>,
    is_ending: bool,
    has_ended: bool,
}

impl LiveTracer {
    pub fn start(options: Options, outlet: Outlet) -> io::Result<Self> {
        let [batch, spare] =
            [(); 2].map(|()| RecordBuffer::new(options.memory.lease(&limits::TRACE_QUEUE)));
        let tracer = Tracer::new(options, move |line| outlet.send_when_idle(line))?;
        let handoff = Arc::new(Handoff {
            state: Mutex::new(State {
                batch,
                dropped_bytes: 0,
                loss: None,
                is_ending: false,
                has_ended: false,
            }),
            ended: Condvar::new(),
        });
        let own = Arc::clone(&handoff);
        thread::Builder::new().name("trace".into()).spawn(move || own.run(tracer, spare))?;
        Ok(Self(handoff))
    }

    pub fn record(&self, record: Record<'_>) {
        self.0.state.lock().batch.record(record);
    }

    /// Prints what is left, and says what was never traced.
    pub fn finish(&self) {
        let mut state = self.0.state.lock();
        state.is_ending = true;
        if self.0.ended.wait_while_for(&mut state, |state| !state.has_ended, PATIENCE).timed_out() {
            tracing::warn!("the trace was behind, and ends early");
        }
        state.loss.iter().for_each(|loss| tracing::warn!("{loss}"));
        if let dropped @ 1.. = state.dropped_bytes + state.batch.dropped_bytes {
            tracing::warn!("the trace could not keep up, and lacks {}", HumanBytes(dropped));
        }
    }
}

impl Handoff {
    fn run(&self, mut tracer: Tracer, mut batch: RecordBuffer) {
        while self.exchange(&mut batch) {
            batch.records().for_each(|record| tracer.feed(record));
            match batch.records().next_back() {
                Some(last) if batch.overflowed => tracer.lose_track(last.time),
                _ => thread::sleep(POLL_INTERVAL),
            }
            batch.clear();
            self.state.lock().loss = tracer.loss();
        }
    }

    /// Swaps the empty `batch` for the filled one. False when there will be no more.
    fn exchange(&self, batch: &mut RecordBuffer) -> bool {
        let mut state = self.state.lock();
        mem::swap(&mut state.batch, batch);
        state.dropped_bytes += batch.dropped_bytes;
        state.has_ended = state.is_ending && batch.weight() == 0;
        self.ended.notify_all();
        !state.has_ended
    }
}
