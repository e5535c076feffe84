//! What was seen of a connection: the periods in which each direction was read.
//!
//! A finding that rests on something not having happened asks [`Coverage::covers`] first.

use std::ops::{Bound, RangeBounds, RangeInclusive};

use parking_lot::Mutex;

use super::ending::Close;
use crate::time::Time;
use crate::wire::Side;

#[derive(Clone, Copy)]
pub enum Direction {
    FromClient,
    FromServer,
    Both,
}

/// The connection's own task writes it. Others ask, since they may hold what it was sent.
#[derive(Debug)]
pub struct Coverage(Mutex<Directions>);

#[derive(Debug)]
struct Directions {
    /// By the side that sends.
    read: [Periods; 2],
    close: Option<Close>,
}

impl Coverage {
    /// Of a connection that was seen from its start, before which nothing was sent.
    pub fn whole() -> Self {
        Self::since(Time::MIN)
    }

    /// Of a connection that came into view midway.
    pub fn since(start: Time) -> Self {
        let periods = || Periods { start, ..Periods::default() };
        Self(Mutex::new(Directions { read: [periods(), periods()], close: None }))
    }

    /// Whether all that was sent in the period was read. An open end means "up to this moment".
    pub fn covers(&self, direction: Direction, period: impl RangeBounds<Time>) -> bool {
        let period = (period.start_bound(), period.end_bound());
        self.0.lock().of(direction).iter().all(|periods| periods.covers(period))
    }

    /// When the latest period without a gap began.
    pub fn unbroken_since(&self, direction: Direction) -> Time {
        let directions = self.0.lock();
        directions.of(direction).iter().map(Periods::unbroken_since).max().unwrap_or(Time::MIN)
    }

    /// Some of what a side sent in this period was not read.
    pub fn lose(&self, from: Side, period: RangeInclusive<Time>) {
        self.0.lock().read[from as usize].lose(period);
    }

    /// Nothing is known of either direction from this time on, until it is resumed.
    pub fn suspend(&self, since: Time) {
        self.0.lock().read.iter_mut().for_each(|periods| periods.lose(since..=Time::MAX));
    }

    pub fn resume(&self, now: Time) {
        for gap in self.0.lock().read.iter_mut().filter_map(|periods| periods.gaps.last_mut()) {
            *gap = *gap.start()..=now.min(*gap.end());
        }
    }

    /// Nothing more will be read, although the connection may go on.
    pub fn end(&self, at: Time) {
        self.0.lock().read.iter_mut().for_each(|periods| periods.end = periods.end.min(at));
    }

    pub fn closed(&self, close: Close) {
        self.0.lock().close.get_or_insert(close);
    }

    pub fn close(&self) -> Option<Close> {
        self.0.lock().close
    }
}

impl Directions {
    fn of(&self, direction: Direction) -> &[Periods] {
        match direction {
            Direction::FromClient => std::slice::from_ref(&self.read[Side::Client as usize]),
            Direction::FromServer => std::slice::from_ref(&self.read[Side::Server as usize]),
            Direction::Both => &self.read,
        }
    }
}

/// The time from a start to an end, less some gaps. By default it is all time.
#[derive(Debug)]
pub struct Periods {
    start: Time,
    /// Oldest first.
    gaps: Vec<RangeInclusive<Time>>,
    end: Time,
}

impl Default for Periods {
    fn default() -> Self {
        Self { start: Time::MIN, gaps: Vec::new(), end: Time::MAX }
    }
}

impl Periods {
    /// Beyond these, the oldest two become one, which can only withhold a finding.
    const MOST_GAPS: usize = 8;

    pub fn covers(&self, period: impl RangeBounds<Time>) -> bool {
        let time = |bound: Bound<&Time>, open| match bound {
            Bound::Included(time) | Bound::Excluded(time) => *time,
            Bound::Unbounded => open,
        };
        let (from, to) =
            (time(period.start_bound(), Time::MIN), time(period.end_bound(), Time::MAX));
        let is_outside = |gap: &RangeInclusive<Time>| *gap.end() < from || to < *gap.start();
        self.start <= from && to <= self.end && self.gaps.iter().all(is_outside)
    }

    fn unbroken_since(&self) -> Time {
        match self.end {
            Time::MAX => self.gaps.last().map_or(self.start, |gap| *gap.end()),
            _ => Time::MAX,
        }
    }

    pub fn lose(&mut self, mut gap: RangeInclusive<Time>) {
        if let Some(last) = self.gaps.pop_if(|last| last.end() >= gap.start()) {
            gap = *last.start().min(gap.start())..=*last.end().max(gap.end());
        }
        if let [oldest, next, ..] = &self.gaps[..]
            && self.gaps.len() == Self::MOST_GAPS
        {
            let both = *oldest.start()..=*next.end();
            self.gaps.splice(..2, [both]);
        }
        self.gaps.push(gap);
    }

    /// What seemed lost since that time has turned up.
    pub fn regain(&mut self, since: Time) {
        self.gaps.retain(|gap| *gap.start() < since);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(nanos: u64) -> Time {
        Time::from_unix_nanos(nanos)
    }

    #[test]
    fn a_gap_concerns_its_own_direction_and_period() {
        let coverage = Coverage::whole();
        coverage.lose(Side::Server, at(10)..=at(20));
        assert!(coverage.covers(Direction::FromClient, ..));
        assert!(!coverage.covers(Direction::Both, at(15)..));
        assert!(coverage.covers(Direction::Both, ..at(9)));
        assert!(coverage.covers(Direction::Both, at(21)..));
    }

    #[test]
    fn nothing_is_covered_before_a_late_start_or_after_the_end() {
        let coverage = Coverage::since(at(10));
        assert!(coverage.covers(Direction::Both, at(10)..));
        assert!(!coverage.covers(Direction::Both, at(9)..));
        coverage.end(at(20));
        assert!(coverage.covers(Direction::FromClient, at(10)..at(20)));
        assert!(!coverage.covers(Direction::FromClient, at(10)..));
    }

    #[test]
    fn no_number_of_gaps_makes_one_covered() {
        let mut periods = Periods::default();
        let gaps = || (1..100).map(|n| at(10 * n)..=at(10 * n + 1));
        gaps().for_each(|gap| periods.lose(gap));
        assert!(gaps().all(|gap| !periods.covers(gap)));
        assert!(periods.covers(at(982)..at(989)));
        assert_eq!(periods.gaps.len(), Periods::MOST_GAPS);
    }
}
