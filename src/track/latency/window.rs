//! Consecutive requests of one responder, and what each number of workers implies for them.
//!
//! A responder is taken for a queue with k workers, which begin requests in the order of arrival:
//!
//! ```text
//! start[i] = max(arrived[i], the (i-k)th reply)      work[i] = replied[i] - start[i]
//! ```
//!
//! All times are nanoseconds.

use std::collections::BTreeMap;

/// Differences below this are the scheduler's.
const RESOLUTION: u64 = 5_000;
/// How much longer an idle process may take, since it has to be woken.
const WAKE_UP: u64 = 500_000;
/// How much a client's own delay may have added to its measured round trip.
const LONGEST_DELAY: u64 = 5_000_000;
/// A subject with fewer requests has no typical time of its own.
const FEW: usize = 4;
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
    pub fn total(&self) -> u64 {
        self.replied.saturating_sub(self.arrived)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Workers {
    Unlimited,
    Pool(usize),
    /// One thread, which writes its replies when it has handled all that it had read.
    EventLoop,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Unloaded {
    whole: u64,
    /// Divided by the number of replies that came with it.
    each: u64,
}

pub(super) struct Window<'a> {
    jobs: &'a [Job],
    /// In the order of time.
    replies: Vec<u64>,
    /// The positions of the known jobs, by subject.
    alike: Vec<Vec<usize>>,
    /// For each job, whether none was outstanding when it arrived.
    is_alone: Vec<bool>,
    /// For each job, how many replies were read with its own.
    batch_sizes: Vec<u64>,
    /// How much of the round trip may really be work.
    doubt: u64,
    /// How many known jobs were not alone.
    pub overlapping: usize,
    pub most_outstanding: usize,
}

impl<'a> Window<'a> {
    pub fn new(jobs: &'a [Job], round_trip: u64) -> Self {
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
            batch_sizes: batches(jobs)
                .flat_map(|all| all.iter().map(|_| all.len() as u64))
                .collect(),
            doubt: round_trip.min(LONGEST_DELAY),
            is_alone: ahead.iter().map(|ahead| *ahead == 0).collect(),
            most_outstanding: ahead.iter().max().map_or(0, |most| most + 1),
        }
    }

    pub fn unloaded(&self) -> impl Iterator<Item = (u16, Unloaded)> {
        let mut times = BTreeMap::<u16, (Vec<u64>, Vec<u64>)>::new();
        for at in self.alike.iter().flatten().filter(|at| self.is_alone[**at]) {
            let job = &self.jobs[*at];
            let (whole, each) = times.entry(job.subject).or_default();
            whole.push(job.total());
            each.push(job.total() / self.batch_sizes[*at]);
        }
        times.into_iter().filter_map(|(subject, (mut whole, mut each))| {
            Some((subject, Unloaded { whole: rank(&mut whole, 50)?, each: rank(&mut each, 50)? }))
        })
    }

    /// Each job's. `None` if the replies cannot have come about this way.
    pub fn work(&self, workers: Workers) -> Option<Vec<u64>> {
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
                for batch in batches(self.jobs) {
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
    pub fn races(&self, workers: Workers) -> usize {
        match workers {
            Workers::Unlimited => 0,
            Workers::Pool(size) => {
                let soonest = self.replies.iter().skip(1);
                self.jobs
                    .iter()
                    .skip(size)
                    .zip(soonest)
                    .filter(|(job, at)| job.replied < **at)
                    .count()
            }
            // Or were left for a later batch, although they had been read.
            Workers::EventLoop => {
                let reads = self.jobs.chunk_by(|one, next| one.arrived == next.arrived);
                reads.flat_map(|all| all.iter().filter(|job| job.replied != all[0].replied)).count()
            }
        }
    }

    pub fn allows(&self, workers: Workers) -> bool {
        self.races(workers) <= self.jobs.len() / RACE_ODDS
    }

    /// A logarithm of each deviation, so that a rare slow request counts for little.
    pub fn bits(&self, workers: Workers) -> Option<u64> {
        let work = self.allows(workers).then(|| self.work(workers))??;
        // Dividing a batch's time divides its scatter too, which is no sign of a better fit.
        let share =
            |at: usize| if workers == Workers::EventLoop { self.batch_sizes[at] } else { 1 };
        let of_subject = |all: &Vec<usize>| {
            let typical = rank(&mut Vec::from_iter(all.iter().map(|at| work[*at])), 50)?;
            let bits = all
                .iter()
                .map(|at| bits_of(work[*at].abs_diff(typical).saturating_mul(share(*at))));
            Some(bits.sum::<u64>())
        };
        Some(
            self.alike.iter().filter_map(of_subject).sum::<u64>()
                + self.races(workers) as u64 * RACE_BITS,
        )
    }

    /// As [`bits`](Self::bits), for the difference between each job's work and the next one's.
    pub fn step_bits(&self, workers: Workers) -> Option<u64> {
        let work = self.work(workers).filter(|_| workers != Workers::EventLoop)?;
        let pairs = self.alike.iter().flat_map(|all| all.windows(2));
        Some(pairs.map(|pair| bits_of(work[pair[0]].abs_diff(work[pair[1]]))).sum())
    }

    /// Whether most of the work would be in a minority of the jobs.
    pub fn is_mostly_pauses(&self, workers: Workers) -> bool {
        let Some(work) = self.work(workers).filter(|_| workers != Workers::Unlimited) else {
            return false;
        };
        let is_uneven = |all: &&Vec<usize>| {
            let mut times = Vec::from_iter(all.iter().map(|at| work[*at]));
            let mean: u64 = times.iter().map(|it| it / all.len() as u64).sum();
            rank(&mut times, 40).is_some_and(|usual| usual < WAKE_UP.min(mean / 4))
        };
        let uneven: usize = self.alike.iter().filter(is_uneven).map(Vec::len).sum();
        2 * uneven > self.alike.iter().map(Vec::len).sum()
    }

    /// Whether the work has a long tail, and so many times near zero.
    pub fn is_skewed(&self, workers: Workers) -> bool {
        let Some(work) = self.work(workers) else { return false };
        let mut known = Vec::from_iter(self.alike.iter().flatten().map(|at| work[*at]));
        let [low, typical, high] = [10, 50, 90].map(|it| rank(&mut known, it).unwrap_or(0));
        low < typical / 3 && high / 5 > typical / 2
    }

    /// Whether the work under load is, for most requests, about what it is without. `None` if
    /// there is nothing to compare.
    pub fn is_like_unloaded(
        &self,
        workers: Workers,
        unloaded: &BTreeMap<u16, Unloaded>,
    ) -> Option<bool> {
        let work = self.work(workers)?;
        let (mut like, mut unlike) = (0, 0);
        for all in &self.alike {
            // Under a queue, it is the work of those that waited which is inferred.
            let is_loaded = |at: &&usize| match workers {
                Workers::Unlimited => !self.is_alone[**at],
                _ => work[**at] < self.jobs[**at].total(),
            };
            let loaded = || all.iter().filter(is_loaded);
            let usual = loaded().filter_map(|at| unloaded.get(&self.jobs[*at].subject));
            let usual =
                usual.map(|it| if workers == Workers::EventLoop { it.each } else { it.whole });
            let Some(usual) = rank(&mut Vec::from_iter(usual), 50) else { continue };
            let mut times = Vec::from_iter(loaded().map(|at| work[*at]));
            let (low, typical, high) =
                (rank(&mut times, 5)?, rank(&mut times, 50)?, rank(&mut times, 95)?);
            let range = (low / 3 * 2).saturating_sub(WAKE_UP / 4 + self.doubt)
                ..=(high / 2)
                    .saturating_mul(3)
                    .min(typical.saturating_mul(6))
                    .saturating_add(WAKE_UP);
            *if range.contains(&usual) { &mut like } else { &mut unlike } += times.len();
        }
        (like + unlike > 0).then_some(like > unlike)
    }

    /// Whether the two differ by less than this percentage of the first one's work.
    pub fn agree(&self, one: Workers, other: Workers, percent: u128) -> bool {
        let Some((one, other)) = self.work(one).zip(self.work(other)) else { return false };
        let (mut apart, mut allowed) = (0u128, 0u128);
        for at in self.alike.iter().flatten() {
            apart += u128::from(one[*at].abs_diff(other[*at]));
            allowed += u128::from(one[*at]) * percent / 100 + u128::from(WAKE_UP / 10);
        }
        apart <= allowed
    }
}

/// The jobs whose replies were read together.
fn batches(jobs: &[Job]) -> impl Iterator<Item = &[Job]> {
    jobs.chunk_by(|one, next| one.replied == next.replied)
}

fn bits_of(deviation: u64) -> u64 {
    (deviation / RESOLUTION + 1).ilog2().into()
}

/// The value that this percentage of them are below.
pub fn rank<T: Ord + Copy>(values: &mut [T], percent: usize) -> Option<T> {
    let position = (values.len() * percent / 100).min(values.len().checked_sub(1)?);
    Some(*values.select_nth_unstable(position).1)
}
