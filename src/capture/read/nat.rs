//! Connections that were captured on both sides of a NAT.
//!
//! A NAT changes addresses and leaves sequence numbers alone, while a proxy draws new ones. So a
//! connection's first segment, seen again between other addresses, gives those away as an alias.
//! Segments under any alias get the real ends, and reassembly drops the copies as it drops repeats.

use std::collections::VecDeque;
use std::time::Duration;

use ahash::RandomState;
use hashlink::LruCache;

use super::endpoint::{Route, reversed};
use super::segment::Segment;
use crate::analyzer::Side;
use crate::memory::{Lease, Memory, limits};
use crate::time::Time;

/// How much later a second host may have stamped its copy.
const MAX_DELAY: Duration = Duration::from_secs(5);
const MAX_OPENERS: usize = 4096;
const MAX_BEHIND: usize = 32;
/// A route in a map.
const WEIGHT: usize = size_of::<(Route, Route)>() + 48;

pub struct Nat {
    /// The real route for each that was seen, in both directions. One that is real maps to itself.
    aliases: LruCache<Route, Route, RandomState>,
    /// The first segments of the latest connections, each with its real route.
    openers: LruCache<Fingerprint, (Route, Time), RandomState>,
    /// The latest segments, as they were captured.
    behind: VecDeque<(Fingerprint, Route)>,
    lease: Lease,
    /// How many have an alias.
    pub connections: u64,
}

/// What a segment keeps on its way, even if it is split.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Fingerprint {
    start: u32,
    ack: Option<u32>,
    syn: bool,
}

impl Nat {
    pub fn new(memory: &Memory) -> Self {
        Self {
            aliases: LruCache::with_hasher(usize::MAX, RandomState::new()),
            openers: LruCache::with_hasher(MAX_OPENERS, RandomState::new()),
            behind: VecDeque::with_capacity(MAX_BEHIND),
            lease: memory.lease(&limits::TCP_CONNECTIONS),
            connections: 0,
        }
    }

    pub fn translation(&mut self, seen: Route) -> Option<Route> {
        if self.aliases.is_empty() { None } else { self.aliases.get(&seen).copied() }
    }

    pub fn real(&mut self, seen: Route) -> Route {
        self.translation(seen).unwrap_or(seen)
    }

    /// Notes a segment that has gone by.
    pub fn pass(&mut self, segment: &Segment<'_>, seen: Route) {
        if self.behind.len() == MAX_BEHIND {
            self.behind.pop_front();
        }
        self.behind.push_back((Fingerprint::of(segment), seen));
    }

    /// Looks for copies of a segment that would open a connection, before it and in those `ahead`.
    pub fn learn(
        &mut self,
        opener: &Segment<'_>,
        sender: Side,
        ahead: &[&Segment<'_>],
        is_open: impl Fn(Route) -> bool,
    ) {
        let (seen, print) = (opener.route(), Fingerprint::of(opener));
        // Whatever these addresses stood for has been found not to own this segment.
        self.aliases.remove(&seen);
        self.aliases.remove(&reversed(seen));
        if is_made_up(opener, ahead) {
            return;
        }
        let is_alias = |&route: &Route| {
            could_be_translated(seen, route, sender) && !disagree(seen, route, opener, ahead)
        };
        let before = self.behind.iter().take(if opener.syn { 0 } else { MAX_BEHIND }).copied();
        let after = ahead.iter().map(|later| (Fingerprint::of(later), later.route()));
        let sightings = before.chain([(print, seen)]).chain(after);
        let path: Vec<_> = sightings
            .filter_map(|(it, route)| (it == print).then_some(route))
            .filter(|route| *route == seen || is_alias(route))
            .collect();
        let earlier = self.openers.peek(&print).filter(|(route, time)| {
            opener.time - *time <= MAX_DELAY && (*route == seen || is_alias(route))
        });
        // An old connection may be open under one alias, by a packet whose copy was missed.
        let known = earlier.map(|(route, _)| *route).or_else(|| {
            let mut others = path.iter().filter(|route| **route != seen && !opener.syn);
            others.find_map(|&route| Some(self.real(route)).filter(|&real| is_open(real)))
        });
        // The sender is itself before any NAT, and the receiver after all.
        let real = known.unwrap_or((path[0].0, path[path.len() - 1].1));
        self.openers.insert(print, (real, opener.time));
        if path.iter().any(|&route| route != real) {
            self.connections += u64::from(known.is_none() || !self.aliases.contains_key(&real));
            path.into_iter().chain([real]).for_each(|route| self.alias(route, real));
        }
    }

    fn alias(&mut self, seen: Route, real: Route) {
        for (seen, real) in [(seen, real), (reversed(seen), reversed(real))] {
            let is_full = self.aliases.len() >= 6 * limits::TCP_CONNECTIONS.capacity;
            if is_full || !self.lease.resize((self.aliases.len() + 1) * WEIGHT) {
                self.aliases.remove_lru();
            }
            self.aliases.insert(seen, real);
        }
    }
}

impl Fingerprint {
    fn of(segment: &Segment<'_>) -> Self {
        Self { start: segment.start, ack: segment.ack, syn: segment.syn }
    }
}

/// A NAT that changes the client's port changes something else too.
fn could_be_translated(one: Route, other: Route, sender: Side) -> bool {
    let [one, other] =
        [one, other].map(|it| if sender == Side::Client { it } else { reversed(it) });
    (one.0.ip(), one.1) != (other.0.ip(), other.1)
}

/// Sequence numbers prove nothing unless they were drawn at random. Tools that make up TCP start
/// them near zero, or, as natsleuth does, at the same number on both sides.
fn is_made_up(opener: &Segment<'_>, ahead: &[&Segment<'_>]) -> bool {
    let answers = ahead.iter().copied().filter(|it| it.syn && it.ack == Some(opener.start));
    opener.start <= u16::MAX.into() || answers.chain([opener]).any(|it| it.ack == Some(it.start))
}

/// Whether two routes show different handshakes, or different bytes in one place.
fn disagree(one: Route, other: Route, opener: &Segment<'_>, ahead: &[&Segment<'_>]) -> bool {
    let on = |route| ahead.iter().copied().chain([opener]).filter(move |it| it.route() == route);
    let differ = |a: &Segment<'_>, b: &Segment<'_>| match a.start == b.start {
        true => a.payload.iter().zip(b.payload.iter()).any(|(a, b)| a != b),
        false => a.syn && b.syn,
    };
    [(one, other), (reversed(one), reversed(other))]
        .into_iter()
        .any(|(one, other)| on(one).any(|a| on(other).any(|b| differ(a, b))))
}
