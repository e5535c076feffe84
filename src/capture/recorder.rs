//! Records a live run, on a thread of its own so that no disk can hold traffic up.

use std::io;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::annotation::Annotation;
use super::event::Event;
use super::flight::{FlightOptions, FlightRecorder, Schedule};
use super::queue::{Item, RecordBuffer};
use super::scrub::{Privacy, Scrubber};
use super::write::{CaptureFile, CaptureOptions, CreateError};
use crate::analyzer::{Diagnosis, Record, Severity};
use crate::memory::{Memory, limits};
use crate::time::Time;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A buffer this heavy does not wait for the next poll.
const WAKE_WEIGHT: usize = 1 << 20;
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// How long an exit waits for a stuck disk.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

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
    queue: Arc<Queue>,
}

struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    now: Box<dyn Fn() -> Time + Send + Sync>,
}

struct State {
    buffer: RecordBuffer,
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
        memory: &Memory,
        now: impl Fn() -> Time + Send + Sync + 'static,
    ) -> Result<Self, StartError> {
        let schedule = flight.as_ref().map(|flight| Schedule::new(flight.directory.clone()));
        let flight = flight.map(FlightRecorder::new).transpose()?;
        let sinks = Sinks {
            capture: capture.map(|options| CaptureFile::create(options, memory)).transpose()?,
            flight,
        };
        let writer =
            Writer { scrubber: Scrubber::new(privacy, memory)?, sinks, dropped: 0, warned: None };
        let [buffer, spare] =
            [(); 2].map(|()| RecordBuffer::new(memory.lease(&limits::CAPTURE_QUEUE)));
        let state = Mutex::new(State { buffer, schedule, phase: Phase::Running, dropped_bytes: 0 });
        let queue = Arc::new(Queue { state, changed: Condvar::new(), now: Box::new(now) });
        let for_writer = Arc::clone(&queue);
        thread::Builder::new()
            .name("capture".into())
            .spawn(move || writer.run(&for_writer, spare))?;
        Ok(Self { queue })
    }

    /// Call it before the analyzer sees the same record, so that a diagnosis follows its packets.
    pub fn record(&self, record: Record<'_>) {
        let mut state = self.queue.state.lock();
        state.buffer.record(record);
        if state.buffer.weight() >= WAKE_WEIGHT {
            self.queue.changed.notify_all();
        }
    }

    /// Notes the diagnosis in the files, and names in it the one that the flight recorder will write.
    pub fn diagnosed(&self, diagnosis: &mut Diagnosis) {
        let (annotation, now) = (Annotation::of(diagnosis), (self.queue.now)());
        let mut state = self.queue.state.lock();
        let is_incident =
            diagnosis.finding.severity >= Severity::Warning && !state.buffer.overflowed;
        let schedule = state.schedule.as_mut().filter(|_| is_incident);
        let file = schedule.map(|schedule| schedule.assign(now, annotation.client, diagnosis.rule));
        diagnosis.recording = file.as_ref().map(|file| file.display().to_string());
        state.buffer.push(Item::Annotation(Box::new((annotation, file))));
    }

    /// Has the flight recorder write its whole ring. False if there is none.
    pub fn dump(&self) -> bool {
        self.queue.state.lock().schedule.as_mut().map(Schedule::request_dump).is_some()
    }

    /// About how much traffic has been lost so far, to a full queue or a failing disk.
    pub fn dropped_bytes(&self) -> u64 {
        self.queue.state.lock().dropped_bytes
    }

    /// Completes the files.
    pub fn finish(&self) {
        let mut state = self.queue.state.lock();
        if state.phase == Phase::Running {
            state.phase = Phase::Ending((self.queue.now)());
        }
        self.queue.changed.notify_all();
        if self
            .queue
            .changed
            .wait_while_for(&mut state, |state| state.phase != Phase::Ended, EXIT_TIMEOUT)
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
    fn run(mut self, queue: &Queue, mut buffer: RecordBuffer) {
        loop {
            let Round { now, incidents, dump, is_last } = queue.exchange(&mut buffer);
            self.write(&mut buffer, now);
            let unwritten = self.sinks.capture.as_ref().map_or(0, CaptureFile::dropped);
            queue.state.lock().dropped_bytes = self.dropped + unwritten;
            if let Some(flight) = &mut self.sinks.flight {
                incidents.iter().for_each(|file| flight.close(file, now));
                if let Some(file) = dump {
                    flight.dump(&file, now);
                    queue.dump_written();
                }
            }
            if is_last {
                self.finish(now);
                break;
            }
        }
        queue.state.lock().phase = Phase::Ended;
        queue.changed.notify_all();
    }

    fn write(&mut self, buffer: &mut RecordBuffer, now: Time) {
        for item in &buffer.items {
            match (item, buffer.record_of(item)) {
                (Item::Annotation(it), _) => self.annotate(it.0.clone(), it.1.clone()),
                (_, Some(record)) => self.scrubber.feed(record, &mut |event| self.sinks.add(event)),
                (_, None) => {}
            }
        }
        if buffer.overflowed {
            self.scrubber.lose_track(now, &mut |event| self.sinks.add(event));
        }
        self.sinks.capture.iter_mut().for_each(|capture| capture.flush(now));
        self.dropped += buffer.dropped_bytes;
        self.warn(buffer.dropped_bytes > 0);
        buffer.clear();
    }

    fn annotate(&mut self, mut annotation: Annotation, file: Option<PathBuf>) {
        if let Some(capture) = &mut self.sinks.capture {
            capture.comment(annotation.time, annotation.client, annotation.text.clone());
        }
        if let (Some(flight), Some(file)) = (&mut self.sinks.flight, file) {
            let mut grounds = Vec::new();
            for (time, aside) in mem::take(&mut annotation.grounds) {
                self.scrubber.feed(Record::aside(time, &aside), &mut |event| grounds.push(event));
            }
            flight.annotate(file, annotation, grounds);
        }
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
        self.scrubber.losses().for_each(|loss| tracing::warn!("{loss}"));
    }
}

/// What the writer is to do once it has written a buffer.
struct Round {
    now: Time,
    /// The flight recorder's files that are due.
    incidents: Vec<PathBuf>,
    dump: Option<PathBuf>,
    is_last: bool,
}

impl Queue {
    /// Swaps the empty `buffer` for the filled one.
    fn exchange(&self, buffer: &mut RecordBuffer) -> Round {
        let mut state = self.state.lock();
        if state.phase == Phase::Running && state.buffer.weight() < WAKE_WEIGHT {
            self.changed.wait_for(&mut state, POLL_INTERVAL);
        }
        mem::swap(&mut state.buffer, buffer);
        let (now, is_last) = match state.phase {
            Phase::Ending(time) => (time, true),
            _ => ((self.now)(), false),
        };
        let until = if is_last { Time::MAX } else { now };
        let due = state.schedule.as_mut().map(|it| (it.take_due(until), it.take_dump(now, until)));
        let (incidents, dump) = due.unwrap_or_default();
        Round { now, incidents, dump, is_last }
    }

    fn dump_written(&self) {
        if let Some(schedule) = &mut self.state.lock().schedule {
            schedule.dump_written((self.now)());
        }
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
}
