//! How much of each request's time in a responder was its handler's, and how much was a wait.
//!
//! A responder is taken for a queue with k workers, which begin requests in the order of arrival:
//!
//! ```text
//! start[i] = max(arrived[i], the (i-k)th reply)      work[i] = replied[i] - start[i]
//! ```
//!
//! The k that makes the work most regular wins. Requests that had the responder to themselves show
//! the handler's time under any k, and the winner must agree with them. All times are nanoseconds.

use std::collections::BTreeMap;

/// A larger pool is not told from a responder without a limit.
pub const MOST_WORKERS: usize = 128;
/// Differences below this are the scheduler's.
const RESOLUTION: u64 = 5_000;
/// How much longer an idle process may take, since it has to be woken.
const WAKE_UP: u64 = 500_000;
/// A subject with fewer requests has no typical time of its own.
const FEW: usize = 4;
/// With fewer overlapping requests, their range says little of what is unusual.
const ENOUGH: usize = 8;
/// Threads race, so one reply in this many may come before its turn. Each counts against the fit.
const RACE_ODDS: usize = 50;
const RACE_BITS: u64 = 12;

#[derive(Clone, Copy)]
pub struct Job {
    /// With the round trip added, which puts it on the same clock as `replied`.
    pub arrived: u64,
    pub replied: u64,
    pub subject: u16,
    /// Every request that it could have waited for is among the jobs.
    pub is_known: bool,
}

impl Job {
    fn total(&self) -> u64 {
        self.replied.saturating_sub(self.arrived)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Workers {
    Unlimited,
    Pool(usize),
    /// One thread, which writes its replies when it has handled all that it had read.
    EventLoop,
}

/// What earlier requests have shown of one responder.
#[derive(Default)]
pub struct Concurrency {
    workers: Option<Workers>,
    /// By subject, the median time of the latest requests that had the responder to themselves.
    unloaded: BTreeMap<u16, u64>,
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
    pub fn fit(&mut self, jobs: &[Job]) -> Fit {
        let window = Window::new(jobs);
        self.unloaded.extend(window.unloaded());
        let pools = (1..window.most_outstanding.min(MOST_WORKERS + 1)).map(Workers::Pool);
        let is_batched = jobs.windows(2).any(|pair| pair[0].replied == pair[1].replied);
        let all = [Workers::Unlimited].into_iter().chain(pools);
        let all = all.chain(is_batched.then_some(Workers::EventLoop));
        let mut ranked = Vec::from_iter(all.filter_map(|it| Some((window.bits(it)?, it))));
        ranked.sort_by_key(|(bits, _)| *bits);
        let bits = ranked.first().map_or(0, |(bits, _)| *bits);
        let rivals = ranked.iter().take_while(|(own, _)| *own <= bits + margin(jobs.len()));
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
        let mut left = rivals.to_vec();
        left.retain(|it| is_usual(*it) == Some(true));
        // Few times, or widely scattered ones, can differ from the unloaded by chance.
        let is_scattered =
            || rivals.iter().all(|it| *it != Workers::Unlimited && window.is_skewed(*it));
        if left.is_empty() && (window.overlapping < ENOUGH || is_scattered()) {
            left = rivals.to_vec();
        }
        let Some(best) = left.first() else {
            let stays = self.workers == Some(Workers::Unlimited);
            return self.workers.filter(|known| stays && is_usual(*known) == Some(true));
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

struct Window<'a> {
    jobs: &'a [Job],
    /// In the order of time.
    replies: Vec<u64>,
    /// The positions of the known jobs, by subject.
    alike: Vec<Vec<usize>>,
    /// For each job, whether none was outstanding when it arrived.
    is_alone: Vec<bool>,
    /// How many known jobs were not alone.
    overlapping: usize,
    most_outstanding: usize,
}

impl<'a> Window<'a> {
    fn new(jobs: &'a [Job]) -> Self {
        let mut replies = Vec::from_iter(jobs.iter().map(|job| job.replied));
        replies.sort_unstable();
        let ahead = Vec::from_iter(jobs.iter().enumerate().map(|(at, job)| {
            at.saturating_sub(replies.partition_point(|replied| *replied <= job.arrived))
        }));
        let mut by_subject = BTreeMap::<u16, Vec<usize>>::new();
        for (at, job) in jobs.iter().enumerate().filter(|(_, job)| job.is_known) {
            by_subject.entry(job.subject).or_default().push(at);
        }
        let (mut alike, rare): (Vec<_>, Vec<_>) =
            by_subject.into_values().partition(|all| all.len() >= FEW);
        alike.push(rare.concat());
        Self {
            jobs,
            replies,
            overlapping: alike.iter().flatten().filter(|at| ahead[**at] > 0).count(),
            alike,
            is_alone: ahead.iter().map(|ahead| *ahead == 0).collect(),
            most_outstanding: ahead.iter().max().map_or(0, |most| most + 1),
        }
    }

    fn unloaded(&self) -> impl Iterator<Item = (u16, u64)> {
        let mut times = BTreeMap::<u16, Vec<u64>>::new();
        for at in self.alike.iter().flatten().filter(|at| self.is_alone[**at]) {
            let job = &self.jobs[*at];
            // An event loop holds its reply back for those that were read with it.
            if self.jobs.get(at + 1).is_none_or(|next| next.replied != job.replied) {
                times.entry(job.subject).or_default().push(job.total());
            }
        }
        times.into_iter().filter_map(|(subject, mut all)| Some((subject, rank(&mut all, 50)?)))
    }

    /// Each job's. `None` if the replies cannot have come about this way.
    fn work(&self, workers: Workers) -> Option<Vec<u64>> {
        let mut work = Vec::with_capacity(self.jobs.len());
        match workers {
            Workers::Unlimited => work.extend(self.jobs.iter().map(Job::total)),
            Workers::Pool(size) => {
                for (at, job) in self.jobs.iter().enumerate() {
                    let turn = at.checked_sub(size).map_or(0, |earlier| self.replies[earlier]);
                    work.push(job.replied.saturating_sub(turn.max(job.arrived)));
                }
            }
            Workers::EventLoop => {
                let mut free = 0;
                for batch in self.batches() {
                    let took = batch[0].replied.checked_sub(batch[0].arrived.max(free))?;
                    let each = took / batch.len() as u64;
                    work.extend(batch.iter().map(|job| each.min(job.total())));
                    free = batch[0].replied;
                }
            }
        }
        Some(work)
    }

    /// How many jobs were answered before a worker was free for them.
    fn races(&self, workers: Workers) -> usize {
        let Workers::Pool(size) = workers else { return 0 };
        let soonest = self.replies.iter().skip(1);
        self.jobs.iter().skip(size).zip(soonest).filter(|(job, at)| job.replied < **at).count()
    }

    /// The jobs whose replies were read together.
    fn batches(&self) -> impl Iterator<Item = &[Job]> {
        self.jobs.chunk_by(|one, next| one.replied == next.replied)
    }

    /// A logarithm of each deviation, so that a rare slow request counts for little.
    fn bits(&self, workers: Workers) -> Option<u64> {
        let races = self.races(workers);
        let work = (races <= self.jobs.len() / RACE_ODDS).then(|| self.work(workers))??;
        // Dividing a batch's time divides its scatter too, which is no sign of a better fit.
        let shares = (workers == Workers::EventLoop).then(|| {
            Vec::from_iter(self.batches().flat_map(|all| all.iter().map(|_| all.len() as u64)))
        });
        let of_subject = |all: &Vec<usize>| {
            let typical = rank(&mut Vec::from_iter(all.iter().map(|at| work[*at])), 50)?;
            let bits = all.iter().map(|at| {
                let share = shares.as_ref().map_or(1, |shares| shares[*at]);
                bits_of(work[*at].abs_diff(typical).saturating_mul(share))
            });
            Some(bits.sum::<u64>())
        };
        Some(self.alike.iter().filter_map(of_subject).sum::<u64>() + races as u64 * RACE_BITS)
    }

    /// As [`bits`](Self::bits), for the difference between each job's work and the next one's.
    fn step_bits(&self, workers: Workers) -> Option<u64> {
        let work = self.work(workers).filter(|_| workers != Workers::EventLoop)?;
        let pairs = self.alike.iter().flat_map(|all| all.windows(2));
        Some(pairs.map(|pair| bits_of(work[pair[0]].abs_diff(work[pair[1]]))).sum())
    }

    /// Whether the work has a long tail, and so many times near zero.
    fn is_skewed(&self, workers: Workers) -> bool {
        let Some(work) = self.work(workers) else { return false };
        let mut known = Vec::from_iter(self.alike.iter().flatten().map(|at| work[*at]));
        let [low, typical, high] = [10, 50, 90].map(|it| rank(&mut known, it).unwrap_or(0));
        low < typical / 3 && high / 5 > typical / 2
    }

    /// Whether the work under load is, for most requests, about what it is without. `None` if
    /// there is nothing to compare.
    fn is_like_unloaded(&self, workers: Workers, unloaded: &BTreeMap<u16, u64>) -> Option<bool> {
        let work = self.work(workers)?;
        let (mut like, mut unlike) = (0, 0);
        for all in &self.alike {
            // Under a queue, it is the work of those that waited which is inferred.
            let is_loaded = |at: &&usize| match workers {
                Workers::Unlimited => !self.is_alone[**at],
                _ => work[**at] < self.jobs[**at].total(),
            };
            let loaded = || all.iter().filter(is_loaded);
            let usual = loaded().filter_map(|at| unloaded.get(&self.jobs[*at].subject).copied());
            let Some(usual) = rank(&mut Vec::from_iter(usual), 50) else { continue };
            let mut times = Vec::from_iter(loaded().map(|at| work[*at]));
            let (low, typical, high) =
                (rank(&mut times, 5)?, rank(&mut times, 50)?, rank(&mut times, 95)?);
            let range = (low / 3 * 2).saturating_sub(WAKE_UP / 4)
                ..=(high / 2)
                    .saturating_mul(3)
                    .min(typical.saturating_mul(6))
                    .saturating_add(WAKE_UP);
            *if range.contains(&usual) { &mut like } else { &mut unlike } += times.len();
        }
        (like + unlike > 0).then_some(like > unlike)
    }

    /// Whether the two differ by less than this percentage of the first one's work.
    fn agree(&self, one: Workers, other: Workers, percent: u128) -> bool {
        let Some((one, other)) = self.work(one).zip(self.work(other)) else { return false };
        let (mut apart, mut allowed) = (0u128, 0u128);
        for at in self.alike.iter().flatten() {
            apart += u128::from(one[*at].abs_diff(other[*at]));
            allowed += u128::from(one[*at]) * percent / 100 + u128::from(WAKE_UP / 10);
        }
        apart <= allowed
    }
}

fn bits_of(deviation: u64) -> u64 {
    (deviation / RESOLUTION + 1).ilog2().into()
}

/// The value that this percentage of them are below.
pub fn rank<T: Ord + Copy>(values: &mut [T], percent: usize) -> Option<T> {
    let position = (values.len() * percent / 100).min(values.len().checked_sub(1)?);
    Some(*values.select_nth_unstable(position).1)
}
