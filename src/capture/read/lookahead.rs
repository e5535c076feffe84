//! Tells a packet that was captured late from one that was not captured, and finds a packet's copies.
//!
//! An acknowledgement of bytes that have not been seen means one or the other.
//! Reading ahead settles it at once, so no connection falls behind the rest.

use std::collections::VecDeque;
use std::time::Duration;

use super::endpoint::{Endpoint, Route, reversed};
use super::merge::{Merge, Next};
use super::nat::Nat;
use super::segment::{Segment, distance};
use crate::analyzer::Side;
use crate::memory::{Lease, Memory, limits};
use crate::time::Time;

/// How far to read ahead, in time and in segments.
type Reach = (Duration, usize);

const FOR_MISSING: Reach = (Duration::from_secs(1), 2048);
/// A host forwards a packet within microseconds.
const FOR_COPIES: Reach = (Duration::from_millis(5), 32);

/// What must be looked for before a segment is taken.
pub enum Search {
    /// It would open a connection, which may have other addresses beyond a NAT.
    Copies {
        sender: Side,
    },
    Missing(Missing),
}

/// The last that a segment has had. They come in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Searched {
    Nothing,
    /// With its sender, whom the real addresses may no longer give away.
    Copies {
        sender: Side,
    },
    Missing,
}

/// What should have come before a segment: all that `from` sent to `to` below `before`.
#[derive(Clone, Copy)]
pub struct Missing {
    pub from: Endpoint,
    pub to: Endpoint,
    pub before: u32,
}

impl Missing {
    fn is_in(&self, segment: &Segment<'_>, route: Route) -> bool {
        let occupies = segment.syn || segment.fin || segment.length() > 0;
        let first = segment.start.wrapping_sub(segment.syn.into());
        route == (self.from, self.to) && occupies && distance(self.before, first) < 0
    }
}

pub struct Lookahead {
    /// Segments, under the addresses that they were captured with.
    queue: VecDeque<(Segment<'static>, Searched)>,
    bytes: usize,
    lease: Lease,
}

impl Lookahead {
    pub fn new(memory: &Memory) -> Self {
        Self { queue: VecDeque::new(), bytes: 0, lease: memory.lease(&limits::TCP_REORDERING) }
    }

    pub fn pop(&mut self) -> Option<(Segment<'static>, Searched)> {
        self.queue.pop_front().inspect(|(segment, _)| {
            self.bytes -= segment.payload.len();
            self.lease.give_back(segment.payload.len());
        })
    }

    /// Queues `segment` again, behind whatever can be found of what is `missing`.
    pub fn find_missing(
        &mut self,
        segment: Segment<'static>,
        missing: Missing,
        files: &mut Merge<'_>,
        nat: &mut Nat,
    ) {
        let now = segment.time;
        self.fill(now, FOR_MISSING, files);
        let mut found = Vec::new();
        while let Some(at) =
            self.queue.iter().position(|(later, _)| missing.is_in(later, nat.real(later.route())))
        {
            found.extend(self.queue.remove(at));
        }
        found.sort_by_key(|(late, _)| (distance(missing.before, late.start), !late.syn));
        self.put_back(segment, Searched::Missing);
        for (late, searched) in found.into_iter().rev() {
            self.queue.push_front((Segment { time: now, ..late }, searched));
        }
    }

    /// The later segments among which `segment` would have its copies.
    pub fn nearby(
        &mut self,
        segment: &Segment<'_>,
        files: &mut Merge<'_>,
    ) -> Vec<&Segment<'static>> {
        self.fill(segment.time, (FOR_COPIES.0, 1), files);
        // Whatever forwards a SYN has done so by the time that the answer is back.
        let is_answered = self.queue.front().is_some_and(|(next, _)| {
            next.syn && next.ack == Some(segment.start) && next.route() == reversed(segment.route())
        });
        if !is_answered {
            self.fill(segment.time, FOR_COPIES, files);
        }
        self.queue.iter().map(|(segment, _)| segment).take(FOR_COPIES.1).collect()
    }

    pub fn put_back(&mut self, segment: Segment<'static>, searched: Searched) {
        self.bytes += segment.payload.len();
        self.queue.push_front((segment, searched));
    }

    fn fill(&mut self, now: Time, (time, segments): Reach, files: &mut Merge<'_>) {
        while self.queue.len() < segments
            && self.lease.resize(self.bytes)
            && self.queue.back().is_none_or(|(last, _)| last.time - now < time)
            && !files.pauses()
        {
            match files.next_packet() {
                Next::Segment(next) => {
                    self.bytes += next.payload.len();
                    self.queue.push_back((next.into_owned(), Searched::Nothing));
                }
                Next::Other => {}
                Next::End => break,
            }
        }
    }
}
