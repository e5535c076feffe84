//! Chooses the messages to follow from one connection to another, at a flat cost.
//!
//! Each message draws a lot from its own bytes, so the publisher's connection and the
//! subscriber's choose alike without a word between them, and messages that cannot be
//! told apart are all chosen or all passed over.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use crate::memory::limits;
use crate::time::Time;
use crate::wire::nats::BODY_PREFIX;

/// How long a chosen message is remembered, and how often the bar starts again from the top.
pub const MEMORY: Duration = limits::TIMED_MESSAGES.lifetime;

#[derive(Clone, Copy)]
pub struct SampleKey(u64);

impl SampleKey {
    /// From the start, the middle and the end, which is where counters and ids tend to be.
    #[inline]
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let word = |chunk: Option<&[u8; 8]>| chunk.map_or(0, |chunk| u64::from_le_bytes(*chunk));
        let from = |start| word(bytes.get(start..).and_then(<[u8]>::first_chunk));
        Self::of_number(if bytes.len() < 8 {
            bytes.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
        } else {
            from(0)
                ^ from(8).rotate_left(13)
                ^ from(bytes.len() / 2).rotate_left(29)
                ^ word(bytes.last_chunk()).rotate_left(43)
        })
    }

    /// Of a large body, only the start is sure to be kept on both sides.
    #[inline]
    pub fn of_body(body: &[u8]) -> Self {
        Self::of_bytes(body.get(..BODY_PREFIX).unwrap_or(body))
    }

    pub fn get(self) -> u64 {
        self.0
    }

    #[inline]
    pub fn of_number(number: u64) -> Self {
        // 2^64 over the golden ratio spreads consecutive numbers evenly.
        Self((!number).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

pub struct Sampler {
    /// Lots below it are chosen.
    bar: AtomicU64,
    restart_at: AtomicU64,
    pace: Mutex<Pace>,
    /// Sightings in one second before the bar begins to fall. Each eighth more halves it.
    allowance: u32,
}

struct Pace {
    second_ends: Time,
    sightings: u32,
    /// The lowest that the bar came before it last started again.
    previous_bar: u64,
}

/// How much is known of messages with a chosen lot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sampled {
    /// All of them have been chosen for as long as anything is remembered.
    Throughout,
    /// An identical message may have passed unnoticed a moment ago.
    Lately,
}

impl Sampler {
    pub fn new(allowance: u32) -> Self {
        let pace = Pace { second_ends: Time::default(), sightings: 0, previous_bar: u64::MAX };
        Self { bar: u64::MAX.into(), restart_at: 0.into(), pace: pace.into(), allowance }
    }

    #[inline]
    pub fn choose(&self, now: Time, sample_key: SampleKey) -> Option<Sampled> {
        let is_due = now.unix_nanos() >= self.restart_at.load(Relaxed);
        if sample_key.0 < self.bar.load(Relaxed) || is_due {
            self.count(now, sample_key)
        } else {
            None
        }
    }

    #[cold]
    fn count(&self, now: Time, sample_key: SampleKey) -> Option<Sampled> {
        let mut pace = self.pace.lock();
        if now.unix_nanos() >= self.restart_at.load(Relaxed) {
            self.restart_at.store((now + MEMORY).unix_nanos(), Relaxed);
            pace.previous_bar = self.bar.swap(u64::MAX, Relaxed);
        }
        let bar = Some(self.bar.load(Relaxed)).filter(|bar| sample_key.0 < *bar)?;
        if now >= pace.second_ends {
            (pace.second_ends, pace.sightings) = (now + Duration::from_secs(1), 0);
        }
        pace.sightings += 1;
        if pace.sightings == self.allowance + self.allowance.div_ceil(8) {
            pace.sightings = self.allowance;
            self.bar.store(bar / 2, Relaxed);
        }
        Some(if sample_key.0 < pace.previous_bar { Sampled::Throughout } else { Sampled::Lately })
    }
}
