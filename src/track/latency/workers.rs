//! How much of each request's time in a responder was its handler's, and how much was a wait.
//!
//! The number of workers that makes the work most regular wins. Requests that had the responder to
//! themselves show the handler's time under any number, and the winner must agree with them.

use std::collections::BTreeMap;

use super::window::{Job, Unloaded, Window, Workers};

/// A larger pool is not told from a responder without a limit.
pub const MOST_WORKERS: usize = 128;
/// With fewer overlapping requests, their range says little of what is unusual.
const ENOUGH: usize = 8;

/// What earlier requests have shown of one responder.
#[derive(Default)]
pub struct Concurrency {
    workers: Option<Workers>,
    /// By subject, the median time of the latest requests that had the responder to themselves.
    unloaded: BTreeMap<u16, Unloaded>,
}

pub struct Fit {
    /// What it takes to write down how the work scatters. Fewer is a better fit.
    pub bits: u64,
    /// For each job. `None` if answers that differ fit equally well.
    pub waits: Option<Vec<u64>>,
}

/// By how many bits two fits of this many jobs may differ by chance.
pub fn margin(jobs: usize) -> u64 {
    6 + 2 * jobs.isqrt() as u64
}

impl Concurrency {
    /// `jobs` are in the order of their arrival.
    pub fn fit(&mut self, jobs: &[Job], round_trip: u64) -> Fit {
        let window = Window::new(jobs, round_trip);
        self.unloaded.extend(window.unloaded());
        let pools = (1..window.most_outstanding.min(MOST_WORKERS + 1)).map(Workers::Pool);
        let is_batched = jobs.windows(2).any(|pair| pair[0].replied == pair[1].replied);
        let all = [Workers::Unlimited].into_iter().chain(pools);
        let all = all.chain(is_batched.then_some(Workers::EventLoop));
        let mut ranked = Vec::from_iter(all.filter_map(|it| Some((window.bits(it)?, it))));
        ranked.sort_by_key(|(bits, _)| *bits);
        // Replies that come in bursts would pass for one worker that is very quick, but for pauses.
        let is_real = |it| {
            !window.is_mostly_pauses(it)
                || window.is_like_unloaded(it, &self.unloaded) == Some(true)
        };
        let mut real = ranked.iter().filter(|(_, it)| is_real(*it)).peekable();
        let bits = real.peek().map_or(0, |(bits, _)| *bits);
        let rivals = real.take_while(|(own, _)| *own <= bits + margin(jobs.len()));
        let mut rivals = Vec::from_iter(rivals.map(|(_, it)| *it));
        // A concurrent handler whose time drifts has no typical time, yet each is like the last.
        let steps = |workers| window.step_bits(workers).unwrap_or(0);
        if rivals.first().is_some_and(|best| {
            steps(Workers::Unlimited) + jobs.len() as u64 + margin(jobs.len()) < steps(*best)
        }) {
            rivals = vec![Workers::Unlimited];
        }
        let chosen = self.choose(&window, &rivals);
        if chosen.is_some() && window.overlapping >= ENOUGH {
            self.workers = chosen;
        }
        let waits = chosen.and_then(|it| window.work(it)).map(|work| {
            jobs.iter().zip(work).map(|(job, work)| job.total().saturating_sub(work)).collect()
        });
        Fit { bits, waits }
    }

    /// `rivals` fit equally well, the best first.
    fn choose(&self, window: &Window<'_>, rivals: &[Workers]) -> Option<Workers> {
        let is_usual = |workers| window.is_like_unloaded(workers, &self.unloaded);
        // In the middle of a steady load, a queue and a slow concurrent handler can look the same.
        match self.workers {
            Some(Workers::Unlimited) | None => {}
            Some(known) if rivals.contains(&known) => return Some(known),
            Some(_) => {}
        }
        let is_pool = matches!(self.workers, Some(Workers::Pool(2..)));
        let mut left = rivals.to_vec();
        left.retain(|it| is_usual(*it) == Some(true) && !(is_pool && *it == Workers::EventLoop));
        // The unloaded time may be one cold start. It cannot overrule a fit that is clearly
        // better than no queue, when it does not agree with that either.
        let needs_queue =
            || !rivals.contains(&Workers::Unlimited) && is_usual(Workers::Unlimited) == Some(false);
        if left.is_empty() && (window.overlapping < ENOUGH || needs_queue()) {
            left = rivals.to_vec();
        }
        let Some(best) = left.first() else {
            return self.workers.filter(|it| window.allows(*it) && is_usual(*it) == Some(true));
        };
        if left.contains(&Workers::Unlimited) {
            // No queue is claimed where none is needed.
            let is_clear = self.workers == Some(Workers::Unlimited)
                || left.iter().all(|other| window.agree(Workers::Unlimited, *other, 25));
            return is_clear.then_some(Workers::Unlimited);
        }
        // Times that scatter widely say little of a pool's size, but then replies overtake each
        // other by as many places as it has workers.
        let is_least = |it: &&Workers| match **it {
            Workers::Pool(size @ 2..) => {
                window.races(**it) == 0
                    && window.races(Workers::Pool(size - 1)) > 0
                    && window.is_skewed(**it)
            }
            _ => false,
        };
        let is_clear = || left.iter().all(|other| window.agree(*best, *other, 35));
        left.iter().find(is_least).copied().or_else(|| is_clear().then_some(*best))
    }
}
