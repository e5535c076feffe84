//! A collector's loop: read, merge, note the position, and only then speak.
//!
//! After a restart it reads the time before its position again, in silence. That tells it of the
//! open connections and of what was under way, and counts nothing twice.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::bus::{Availability, Bus, REQUEST_TIMEOUT, RETRY};
use super::feed::{Feed, Mirror};
use super::merge::Merge;
use super::position::Position;
use super::progress::{Counts, Progress};
use super::reader::Reader;
use super::report::PREAMBLE_INTERVAL;
use super::share::Share;
use crate::analyzer::{Analyzer, Diagnosis, Sink};
use crate::lookup::Target;
use crate::memory::Memory;
use crate::proxy::Throttle;
use crate::report::Reporter;
use crate::time::Time;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const REWIND: Duration = PREAMBLE_INTERVAL.saturating_mul(3);

/// Holds the diagnoses of one turn until the position behind them is saved.
#[derive(Default)]
pub struct Withheld(Mutex<Vec<Diagnosis>>);

impl Sink for Withheld {
    fn diagnosis(&self, diagnosis: Diagnosis) {
        self.0.lock().push(diagnosis);
    }

    fn folds_repeats(&self) -> bool {
        true
    }
}

/// What a collector feeds.
pub struct Wiring {
    /// Its sink must be `withheld`.
    pub analyzer: Analyzer,
    pub withheld: Arc<Withheld>,
    pub reporter: Arc<Reporter>,
    pub mirror: Mirror,
    pub memory: Memory,
    pub progress: Progress,
}

pub struct Collector {
    bus: Bus,
    share: Share,
    merge: Merge,
    feed: Feed,
    voice: Voice,
    availability: Availability,
    /// When the stream was last read to its end.
    caught_up: Option<Instant>,
}

/// What decides whether, and when, a diagnosis is passed on.
struct Voice {
    withheld: Arc<Withheld>,
    reporter: Arc<Reporter>,
    progress: Progress,
    /// Where the collector before this one ended.
    inherited: Option<Position>,
    saved: Option<Position>,
    unsaved: Throttle,
}

impl Collector {
    /// `max_delay` is how long a proxy may be silent before the others go on without it.
    pub async fn open(
        target: Target,
        share: Share,
        max_delay: Duration,
        wiring: Wiring,
    ) -> Result<Self> {
        let Wiring { analyzer, withheld, reporter, mirror, memory, progress } = wiring;
        let unsaved = Throttle::default();
        Ok(Self {
            bus: Bus::open(target).await?,
            share,
            merge: Merge::new(share, max_delay, memory),
            feed: Feed::new(analyzer, mirror),
            voice: Voice { withheld, reporter, progress, inherited: None, saved: None, unsaved },
            availability: Availability::default(),
            caught_up: None,
        })
    }

    /// Collects until `stop`, and then analyses what has arrived and settles the open findings.
    pub async fn run(mut self, stop: &CancellationToken) {
        let Some(mut reader) = stop.run_until_cancelled(self.resume()).await else { return };
        while !stop.is_cancelled() {
            let pause = match self.read(&mut reader).await {
                Ok(true) => Duration::ZERO,
                Ok(false) => POLL_INTERVAL,
                Err(error) => self.failed(&error),
            };
            let horizon = self.merge.horizon();
            self.analyse(horizon).await;
            if !pause.is_zero() {
                stop.run_until_cancelled(sleep(pause)).await;
            }
        }

        let stopped = Instant::now();
        while stopped.elapsed() < REQUEST_TIMEOUT
            && let Ok(Ok(true)) = timeout(REQUEST_TIMEOUT, self.read(&mut reader)).await
        {
            let horizon = self.merge.horizon();
            self.analyse(horizon).await;
        }
        self.analyse(self.merge.last_horizon()).await;
        let (position, is_resuming) = (self.position(true), self.voice.progress.is_resuming());
        self.feed.finish();
        if !is_resuming {
            self.voice.speak(position, Time::MAX, &self.bus, self.share).await;
        }
    }

    async fn resume(&mut self) -> Reader {
        let inherited = loop {
            let loaded = async {
                self.bus.prepare().await?;
                Position::load(&self.bus, self.share).await
            };
            match loaded.await {
                Ok(position) => break position,
                Err(error) => sleep(self.failed(&error)).await,
            }
        };
        let Some(time) = inherited.map(Position::time) else {
            return Reader::starting_at(Time::MIN);
        };
        info!("collect: resuming at {time}");
        self.feed.analyzer.measure_from(time);
        (self.voice.inherited, self.voice.saved) = (inherited, inherited);
        self.voice.progress.update(|it| it.is_resuming = true);
        Reader::starting_at(time - REWIND)
    }

    /// Whether the stream has more.
    async fn read(&mut self, reader: &mut Reader) -> Result<bool> {
        let (asked, caught_up) = (Instant::now(), self.caught_up.take());
        let fetched = reader.fetch(&self.bus).await?;
        if self.availability.works() {
            info!("collect: reading from {}", self.bus.label);
            self.voice.progress.update(|it| it.outage = None);
        }
        if let Some(since) = caught_up.filter(|_| fetched.messages.is_empty()) {
            self.merge.wait(asked - since);
        }
        self.caught_up = (!fetched.has_more).then(Instant::now);
        for (stored, message) in fetched.messages {
            self.merge.add(stored, &message, &mut self.feed);
        }
        Ok(fetched.has_more)
    }

    /// Returns how long to pause.
    fn failed(&mut self, error: &anyhow::Error) -> Duration {
        let reason = self.bus.explain(error);
        if self.availability.fails(&reason) {
            let outage = format!("cannot read from {} ({reason})", self.bus.label);
            warn!("collect: {outage}; it will keep trying");
            self.voice.progress.update(|it| it.outage = Some(outage));
        }
        RETRY
    }

    async fn analyse(&mut self, horizon: Time) {
        if let Some(inherited) = self.voice.inherited.filter(|_| self.voice.progress.is_resuming())
        {
            let end = inherited.time() + self.merge.lead();
            while self.merge.release(horizon.min(end), &mut self.feed) {
                self.voice.withheld.0.lock().clear();
                yield_now().await;
            }
            self.voice.withheld.0.lock().clear();
            if horizon < end {
                return;
            }
            self.feed.analyzer.counters().start_afresh();
            let Counts { proxies, has_several_keys, .. } = self.feed.counts;
            self.feed.counts = Counts { proxies, has_several_keys, ..Counts::default() };
        }
        loop {
            let has_more = self.merge.release(horizon, &mut self.feed);
            let [reporting, silent] = self.merge.headcount();
            self.voice.progress.update(|it| {
                (it.time, it.counts, it.is_resuming) = (self.feed.now(), self.feed.counts, false);
                (it.reporting, it.silent) = (reporting, silent);
            });
            let latest_input = self.feed.latest_input - self.merge.lead();
            self.voice.speak(self.position(false), latest_input, &self.bus, self.share).await;
            self.voice.reporter.tick(self.feed.now());
            if !has_more {
                return;
            }
        }
    }

    fn position(&self, is_settled: bool) -> Position {
        Position::new(self.feed.now() - self.merge.lead(), is_settled)
    }
}

impl Voice {
    /// `latest_input` spares an idle collector from saving its position at every turn.
    async fn speak(&mut self, position: Position, latest_input: Time, bus: &Bus, share: Share) {
        let is_due = self.saved.is_none_or(|it| it.time() < latest_input);
        let mut diagnoses = mem::take(&mut *self.withheld.0.lock());
        if let Some(settled) = self.inherited.filter(|it| it.is_settled) {
            diagnoses.retain(|diagnosis| diagnosis.time > settled.time());
        }
        // If it cannot be saved, a repeat after a restart is better than silence now.
        if (is_due || !diagnoses.is_empty())
            && let Err(error) = self.saved.insert(position).save(bus, share).await
            && bus.check_connection().is_ok()
        {
            let reason = bus.explain(&error);
            self.unsaved.warn(format_args!(
                "collect: cannot save its position ({reason}), so a restart would repeat diagnoses"
            ));
        }
        diagnoses.into_iter().for_each(|diagnosis| self.reporter.diagnosis(diagnosis));
    }
}
