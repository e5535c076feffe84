//! Notices a client that stops taking bytes.
//!
//! When the server gives up on it, the close waits behind all that the client has yet to read. So a
//! stall still explains a close after the client reads again, as long as the backlog is all it reads.

use std::time::Duration;

use crate::time::Time;

#[derive(Clone, Copy)]
pub struct ReadStall {
    pub began: Time,
    pub length: Duration,
}

#[derive(Default)]
pub struct Reader {
    blocked_since: Option<Time>,
    backlog: Option<Backlog>,
    lag: Option<Lag>,
}

/// Stalls of any length that follow each other closely, as when a client reads steadily but too slowly.
#[derive(Clone, Copy)]
struct Lag {
    began: Time,
    blocked: Duration,
    until: Time,
}

impl Lag {
    /// A client that takes all there is for this long has caught up.
    const LONGEST_BREAK: Duration = Duration::from_millis(100);

    fn extended(earlier: Option<Self>, since: Time, until: Time) -> Self {
        match earlier.filter(|lag| since - lag.until <= Self::LONGEST_BREAK) {
            Some(lag) => Self { blocked: lag.blocked + (until - since), until, ..lag },
            None => Self { began: since, blocked: until - since, until },
        }
    }
}

struct Backlog {
    stall: ReadStall,
    last_moved: Time,
    bytes: usize,
}

impl Backlog {
    /// More than the socket buffers on the way can hold.
    const MOST_BYTES: usize = 32 << 20;
    /// A backlog is there to be read, so a pause in it means that it is over.
    const LONGEST_PAUSE: Duration = Duration::from_millis(500);

    fn goes_on_at(&self, now: Time) -> bool {
        now - self.last_moved <= Self::LONGEST_PAUSE && self.bytes <= Self::MOST_BYTES
    }
}

impl Reader {
    pub fn blocked_since(&self) -> Option<Time> {
        self.blocked_since
    }

    pub fn block(&mut self, now: Time) {
        self.took(now, 0);
        self.blocked_since.get_or_insert(now);
    }

    pub fn unblock(&mut self, now: Time, shortest: Duration) {
        if let Some(stall) = self.current(now, shortest) {
            self.backlog = Some(Backlog { stall, last_moved: now, bytes: 0 });
        } else if let Some(backlog) = &mut self.backlog {
            backlog.last_moved = now;
        }
        if let Some(since) = self.blocked_since.take() {
            self.lag = Some(Lag::extended(self.lag, since, now));
        }
    }

    #[inline]
    pub fn took(&mut self, now: Time, bytes: usize) {
        match &mut self.backlog {
            None => {}
            Some(backlog) if self.blocked_since.is_some() || backlog.goes_on_at(now) => {
                backlog.last_moved = now;
                backlog.bytes = backlog.bytes.saturating_add(bytes);
            }
            Some(_) => self.backlog = None,
        }
    }

    /// The stall that it is in.
    pub fn current(&self, now: Time, shortest: Duration) -> Option<ReadStall> {
        let began = self.blocked_since?;
        Some(ReadStall { began, length: now - began }).filter(|stall| stall.length >= shortest)
    }

    /// For how long, up to now, it has kept the sender waiting most of the time.
    pub fn lagging(&self, now: Time, shortest: Duration) -> Option<ReadStall> {
        let lag = Lag::extended(self.lag, self.blocked_since.unwrap_or(now), now);
        (lag.blocked >= shortest && lag.blocked * 2 >= now - lag.began)
            .then_some(ReadStall { began: lag.began, length: lag.blocked })
    }

    /// The stall that it is in, or is still catching up on.
    pub fn recent(&self, now: Time, shortest: Duration) -> Option<ReadStall> {
        let is_behind =
            |backlog: &&Backlog| self.blocked_since.is_some() || backlog.goes_on_at(now);
        self.current(now, shortest).or(self.backlog.as_ref().filter(is_behind).map(|it| it.stall))
    }
}
