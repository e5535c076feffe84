//! Tells a packet that was captured late from one that was not captured.
//!
//! An acknowledgement of bytes that have not been seen means one or the other.
//! Reading ahead settles it at once, so no connection falls behind the rest.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use super::merge::Merge;
use super::segment::{Segment, distance};
use crate::memory::{Lease, Memory, limits};

const MAX_TIME: Duration = Duration::from_secs(1);
const MAX_SEGMENTS: usize = 2048;

/// What should have come before a segment: all that `from` sent to `to` below `before`.
#[derive(Clone, Copy)]
pub struct Missing {
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub before: u32,
}

impl Missing {
    fn is_in(&self, segment: &Segment<'_>) -> bool {
        let occupies = segment.syn || segment.fin || segment.length() > 0;
        let first = segment.start.wrapping_sub(segment.syn.into());
        (segment.from, segment.to) == (self.from, self.to)
            && occupies
            && distance(self.before, first) < 0
    }
}

pub struct Lookahead {
    /// Segments, each with whether it has had its search.
    queue: VecDeque<(Segment<'static>, bool)>,
    bytes: usize,
    lease: Lease,
}

impl Lookahead {
    pub fn new(memory: &Memory) -> Self {
        Self { queue: VecDeque::new(), bytes: 0, lease: memory.lease(&limits::TCP_REORDERING) }
    }

    pub fn pop(&mut self) -> Option<(Segment<'static>, bool)> {
        self.queue.pop_front().inspect(|(segment, _)| {
            self.bytes -= segment.payload.len();
            self.lease.give_back(segment.payload.len());
        })
    }

    /// Queues `segment` again, behind whatever can be found of what is `missing`.
    pub fn search(&mut self, segment: Segment<'static>, missing: Missing, files: &mut Merge<'_>) {
        let now = segment.time;
        while self.queue.len() < MAX_SEGMENTS
            && self.lease.resize(self.bytes)
            && self.queue.back().is_none_or(|(last, _)| last.time - now < MAX_TIME)
            && !files.pauses()
            && let Some(next) = files.next_segment()
        {
            self.bytes += next.payload.len();
            self.queue.push_back((next.into_owned(), false));
        }
        let mut found = Vec::new();
        while let Some(at) = self.queue.iter().position(|(later, _)| missing.is_in(later)) {
            found.extend(self.queue.remove(at));
        }
        found.sort_by_key(|(late, _)| (distance(missing.before, late.start), !late.syn));
        self.bytes += segment.payload.len();
        self.queue.push_front((segment, true));
        for (late, searched) in found.into_iter().rev() {
            self.queue.push_front((Segment { time: now, ..late }, searched));
        }
    }
}
