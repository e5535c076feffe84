//! Records a live run, on a thread of its own so that no disk can hold traffic up.

use std::io;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::event::Event;
use super::flight::{FlightOptions, FlightRecorder, Schedule};
use super::note::Note;
use super::queue::{Batch, Item};
use super::scrub::{Privacy, Scrubber};
use super::write::{CaptureFile, CaptureOptions, CreateError};
use crate::analyzer::{Diagnosis, Input, Record, Severity, Step};
use crate::time::Time;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A batch this heavy does not wait for the next poll.
const WAKE_WEIGHT: usize = 1 << 20;
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// How long an exit waits for a stuck disk.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Create(#[from] CreateError),
    #[error("cannot start capturing: {0}")]
    System(#[from] io::Error),
}

/// Nothing but [`Recorder::finish`] ever waits for the disk.
#[derive(Clone)]
pub struct Recorder {
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    now: Box<dyn Fn() -> Time + Send + Sync>,
}

struct State {
    batch: Batch,
    /// Present with a flight recorder.
    schedule: Option<Schedule>,
    phase: Phase,
    dropped_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Ending(Time),
    Ended,
}

impl Recorder {
    /// `now` must be the clock that stamps the records.
    pub fn start(
        capture: Option<CaptureOptions>,
        flight: Option<FlightOptions>,
        privacy: Privacy,
        now: impl Fn() -> Time + Send + Sync + 'static,
    ) -> Result<Self, StartError> {
        let schedule = flight.as_ref().map(|flight| Schedule::new(flight.directory.clone()));
        let flight = flight.map(FlightRecorder::new).transpose()?;
        let sinks = Sinks { capture: capture.map(CaptureFile::create).transpose()?, flight };
        let writer = Writer { scrubber: Scrubber::new(privacy)?, sinks, dropped: 0, warned: None };
        let state = Mutex::new(State {
            batch: Batch::default(),
            schedule,
            phase: Phase::Running,
            dropped_bytes: 0,
        });
        let shared = Arc::new(Shared { state, changed: Condvar::new(), now: Box::new(now) });
        let own = Arc::clone(&shared);
        thread::Builder::new().name("capture".into()).spawn(move || writer.run(&own))?;
        Ok(Self { shared })
    }

    /// Call it before the analyzer sees the same record, so that a diagnosis follows its packets.
    pub fn record(&self, record: Record<'_>) {
        let mut state = self.shared.state.lock();
        state.batch.record(record);
        if state.batch.weight() >= WAKE_WEIGHT {
            self.shared.changed.notify_all();
        }
    }

    /// Notes the diagnosis in the files, and names in it the one that the flight recorder will write.
    pub fn diagnosed(&self, diagnosis: &mut Diagnosis) {
        let (note, now) = (Note::of(diagnosis), (self.shared.now)());
        let mut state = self.shared.state.lock();
        let is_incident =
            diagnosis.finding.severity >= Severity::Warning && !state.batch.overflowed;
        let schedule = state.schedule.as_mut().filter(|_| is_incident);
        let file = schedule.map(|schedule| schedule.assign(now, note.client, diagnosis.rule));
        diagnosis.recording = file.as_ref().map(|file| file.display().to_string());
        state.batch.push(Item::Note(Box::new((note, file))));
    }

    /// Has the flight recorder write its whole ring. False if there is none.
    pub fn dump(&self) -> bool {
        let mut state = self.shared.state.lock();
        let file =
            state.schedule.as_mut().map(|schedule| schedule.name((self.shared.now)(), "dump"));
        file.map(|file| state.batch.push(Item::Dump(file.into()))).is_some()
    }

    /// About how much traffic has been lost so far, to a full queue or a failing disk.
    pub fn dropped_bytes(&self) -> u64 {
        self.shared.state.lock().dropped_bytes
    }

    /// Completes the files.
    pub fn finish(&self) {
        let mut state = self.shared.state.lock();
        if state.phase == Phase::Running {
            state.phase = Phase::Ending((self.shared.now)());
        }
        self.shared.changed.notify_all();
        if self
            .shared
            .changed
            .wait_while_for(&mut state, |state| state.phase != Phase::Ended, PATIENCE)
            .timed_out()
        {
            tracing::warn!("the disk is not taking the rest of the capture, which ends early");
        }
    }
}

struct Writer {
    scrubber: Scrubber,
    sinks: Sinks,
    /// Bytes of traffic that found the queue full.
    dropped: u64,
    warned: Option<Instant>,
}

struct Sinks {
    capture: Option<CaptureFile>,
    flight: Option<FlightRecorder>,
}

impl Writer {
    fn run(mut self, shared: &Shared) {
        let mut batch = Batch::default();
        loop {
            let (now, due, ending) = shared.exchange(&mut batch);
            self.write(&mut batch, now);
            let unwritten = self.sinks.capture.as_ref().map_or(0, CaptureFile::dropped);
            shared.state.lock().dropped_bytes = self.dropped + unwritten;
            if let Some(flight) = &mut self.sinks.flight {
                due.iter().for_each(|file| flight.close(file, now));
            }
            if ending {
                self.finish(now);
                break;
            }
        }
        shared.state.lock().phase = Phase::Ended;
        shared.changed.notify_all();
    }

    fn write(&mut self, batch: &mut Batch, now: Time) {
        for item in batch.items.drain(..) {
            match item {
                Item::Bytes { time, connection, from, range } => {
                    let step = Step::Input(Input::Bytes { from, bytes: &batch.bytes[range] });
                    self.scrubber.feed(Record { time, connection, step }, &mut |event| {
                        self.sinks.add(event)
                    });
                }
                Item::Other(record) => {
                    self.scrubber.feed(record, &mut |event| self.sinks.add(event))
                }
                Item::Note(note) => self.sinks.note(note.0, note.1),
                Item::Dump(file) => {
                    self.sinks.flight.iter_mut().for_each(|flight| flight.dump(&file, now))
                }
            }
        }
        if batch.overflowed {
            self.scrubber.lose_track(now, &mut |event| self.sinks.add(event));
        }
        self.sinks.capture.iter_mut().for_each(|capture| capture.flush(now));
        self.dropped += batch.dropped_bytes;
        self.warn(batch.dropped_bytes > 0);
        batch.clear();
    }

    fn warn(&mut self, fell_behind: bool) {
        if self.warned.is_some_and(|last| last.elapsed() < WARNING_INTERVAL) {
            return;
        }
        match self.sinks.capture.as_ref().and_then(CaptureFile::failure) {
            Some(failure) => tracing::warn!(
                "{failure}; capture data is dropped until that ends; traffic is unaffected"
            ),
            None if fell_behind => {
                tracing::warn!(
                    "the capture cannot keep up: it drops data and marks the gaps; traffic is unaffected"
                );
            }
            None => return,
        }
        self.warned = Some(Instant::now());
    }

    fn finish(mut self, now: Time) {
        let lost =
            self.dropped + self.sinks.capture.as_mut().map_or(0, |capture| capture.finish(now));
        if lost > 0 {
            let cause = self.sinks.capture.as_ref().and_then(CaptureFile::failure);
            let cause = cause.map(|failure| format!(": {failure}")).unwrap_or_default();
            tracing::warn!(
                "the capture is incomplete, by about {}{cause}",
                indicatif::HumanBytes(lost)
            );
        }
        if self.scrubber.evicted > 0 {
            tracing::warn!("the capture had no room for {} connections", self.scrubber.evicted);
        }
    }
}

impl Shared {
    /// Swaps the empty `batch` for the filled one. Returns the time, the
    /// incidents that are due with it, and whether it is the last.
    fn exchange(&self, batch: &mut Batch) -> (Time, Vec<PathBuf>, bool) {
        let mut state = self.state.lock();
        if state.phase == Phase::Running && state.batch.weight() < WAKE_WEIGHT {
            self.changed.wait_for(&mut state, POLL_INTERVAL);
        }
        mem::swap(&mut state.batch, batch);
        let (now, ending) = match state.phase {
            Phase::Ending(time) => (time, true),
            _ => ((self.now)(), false),
        };
        let until = if ending { Time::MAX } else { now };
        (
            now,
            state.schedule.as_mut().map(|schedule| schedule.take_due(until)).unwrap_or_default(),
            ending,
        )
    }
}

impl Sinks {
    fn add(&mut self, event: Event) {
        if let Some(flight) = &mut self.flight {
            flight.add(event.clone());
        }
        if let Some(capture) = &mut self.capture {
            capture.add(event);
        }
    }

    fn note(&mut self, note: Note, file: Option<PathBuf>) {
        if let Some(capture) = &mut self.capture {
            capture.comment(note.time, note.client, note.text.clone());
        }
        if let (Some(flight), Some(file)) = (&mut self.flight, file) {
            flight.note(file, note);
        }
    }
}
