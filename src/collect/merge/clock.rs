//! Puts every proxy's times on one clock: that of the bus, which stamps each batch as it stores it.

use std::time::Duration;

use crate::collect::format::Batch;
use crate::time::Time;

/// How far inside its bounds a corrected offset is put, at most. In nanoseconds.
const INSET: i64 = 1_000_000;
/// A longer pause between batches is the bus's own, since even idle proxies send more often.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// What must be added to one proxy's times.
///
/// A batch is stored after it was sent and before it is acknowledged, which bounds the offset on
/// both sides. It changes only when those bounds prove it wrong, so clocks that agree stay exact.
#[derive(Default)]
pub struct Offset {
    nanos: Option<i64>,
    /// When the latest batch was sent and when it was stored, each by its own clock.
    latest: Option<(u64, Time)>,
}

impl Offset {
    /// `None` until a whole round trip has been seen.
    pub fn measure(&mut self, batch: &Batch, stored: Time) -> Option<i64> {
        if let Some((sent, stored)) = self.latest.replace((batch.sent, stored))
            && let Some(trip) = batch.previous.filter(|trip| trip.sent == sent)
        {
            let offset_at = |time| stored.unix_nanos().wrapping_sub(time).cast_signed();
            let (least, most) = (offset_at(trip.acknowledged), offset_at(trip.sent));
            let inset = (most.saturating_sub(least) / 2).min(INSET);
            self.nanos = Some(match self.nanos.unwrap_or(0) {
                nanos if nanos < least => least.saturating_add(inset),
                nanos if nanos > most => most.saturating_sub(inset),
                nanos => nanos,
            });
        }
        self.nanos
    }
}

/// The time on the bus, as far as the stream has been read. It never runs backwards.
#[derive(Default)]
pub struct BusClock {
    latest_stamp: Time,
    /// How long the stream has had nothing newer.
    idle: Duration,
    /// Makes up for the backward steps of the bus's own clock.
    pub lead: Duration,
    /// How long proxies could have been heard: outages of the bus are left out.
    pub listened: Duration,
}

impl BusClock {
    pub fn now(&self) -> Time {
        self.latest_stamp + self.idle
    }

    /// Takes the next message's stamp, and returns it on this clock.
    pub fn stamp(&mut self, stored: Time) -> Time {
        self.lead += self.latest_stamp - (stored + self.lead);
        let stored = stored + self.lead;
        self.listened += (stored - self.now()).min(LONGEST_PAUSE);
        (self.latest_stamp, self.idle) = (stored, Duration::ZERO);
        stored
    }

    /// The bus answers, and has had nothing new for this much longer.
    pub fn wait(&mut self, time: Duration) {
        let time = time.min(LONGEST_PAUSE);
        self.idle += time;
        self.listened += time;
    }
}
