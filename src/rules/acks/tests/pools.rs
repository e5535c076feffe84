//! Random applications with a known fault: pools of workers with jitter, on both protocols.

use std::collections::{BTreeMap, HashSet, VecDeque};

use fastrand::Rng;

use super::wire::Wire;
use super::*;
use crate::rules::finding::Confidence;
use crate::time::Time;

/// In AckWaits.
const LONGEST_RUN: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    Slow,
    RarelySlow,
    AcksFirst,
    Backlog,
    Forgets,
}

#[derive(Debug)]
struct Application {
    fault: Fault,
    is_stan: bool,
    wait: Duration,
    workers: usize,
    window: usize,
    /// It is sent messages and copies only once it has finished all that it had, as with a fetch.
    fetches: bool,
    skips_copies: bool,
    /// For each message: when it is published and how long it takes, in AckWaits, and whether it is acked.
    messages: Vec<(f64, f64, bool)>,
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + rng.f64() * (high - low)
}

impl Application {
    fn random(seed: u64) -> Self {
        use Fault::*;
        let rng = &mut Rng::with_seed(seed);
        let fault = rng.choice([None, Slow, RarelySlow, AcksFirst, Backlog, Forgets]).unwrap();
        let workers = rng.choice([1, 1, 1, 2, 3, 4, 5, 8, 9, 16, 30]).unwrap();
        let (work, depth) = match fault {
            Slow | AcksFirst => (between(rng, 1.5, 3.5), rng.usize(1..=3)),
            Backlog => {
                let work = between(rng, 0.05, 0.4);
                (work, (between(rng, 1.5, 3.0) / work) as usize + 1)
            }
            None | RarelySlow | Forgets => (between(rng, 0.005, 0.1), rng.usize(1..=3)),
        };
        let (window, jitter) = (workers * depth, rng.choice([0.0, 0.02, 0.15, 0.4]).unwrap());
        let count = 2 * window + rng.usize(6..40);
        // Half of the applications find their messages waiting. The others are given more than they can do.
        let interval = if rng.bool() { 0.0 } else { work / workers as f64 / 3.0 };
        let (odd, mut published) = (rng.usize(2..count - 3), 0.0);
        let messages = Vec::from_iter((0..count).map(|at| {
            published += interval * -(1.0 - rng.f64()).ln();
            let is_slow = fault == RarelySlow && at == odd;
            let usual = work * between(rng, -jitter, jitter).exp();
            (
                published,
                if is_slow { between(rng, 1.3, 3.5) } else { usual },
                fault != Forgets || at != odd,
            )
        }));
        let is_stan = rng.bool();
        Self {
            fault,
            is_stan,
            wait: SECOND * rng.choice([1, 5, 30]).unwrap(),
            workers,
            // A forgotten message keeps its place in the window.
            window: window + usize::from(fault == Forgets),
            fetches: !is_stan && rng.u8(..3) == 0,
            skips_copies: rng.bool(),
            messages,
        }
    }

    fn is_cause(&self, id: &str) -> bool {
        match self.fault {
            Fault::None => false,
            Fault::Slow | Fault::RarelySlow => id == SLOW,
            Fault::AcksFirst => id == EARLY,
            Fault::Backlog if self.is_stan => id == "redelivery/max-in-flight-too-high",
            Fault::Backlog => id == QUEUED,
            Fault::Forgets => id == NEVER,
        }
    }

    /// Returns what was found, and whether any message came back.
    fn run(&self) -> (Diagnoses, bool) {
        let mut wire = Wire::new(self.is_stan, self.wait, self.window as u64);
        let (start, acks_first) = (wire.jobs.sim.now, self.fault == Fault::AcksFirst);
        let published = |at: usize| self.messages.get(at).map(|it| start + self.wait.mul_f64(it.0));
        let (mut unacked, mut sent) = (BTreeMap::<u64, (u64, Time)>::new(), 0);
        let (mut inbox, mut busy) = (VecDeque::new(), Vec::<(Time, u64, u64)>::new());
        let (mut begun, mut has_copies) = (HashSet::new(), false);
        while wire.jobs.sim.now < start + self.wait * LONGEST_RUN {
            let now = wire.jobs.sim.now;
            if !self.fetches || (inbox.is_empty() && busy.is_empty()) {
                while unacked.len() < self.window && published(sent).is_some_and(|at| at <= now) {
                    sent += 1;
                    unacked.insert(sent as u64, (0, now));
                }
                for (&sequence, (count, due)) in unacked.iter_mut().filter(|(_, it)| it.1 <= now) {
                    (*count, *due) = (*count + 1, now + self.wait);
                    wire.deliver(sequence, *count);
                    inbox.push_back((sequence, *count));
                    has_copies |= *count > 1;
                }
            }
            let acked = if let Some(done) = busy.iter().position(|(until, ..)| *until <= now) {
                let (_, sequence, count) = busy.remove(done);
                (!acks_first).then_some((sequence, count))
            } else if let Some((sequence, count)) =
                inbox.pop_front_if(|_| busy.len() < self.workers)
            {
                let is_skipped = !begun.insert(sequence) && self.skips_copies;
                let work = if is_skipped { 0.0002 } else { self.messages[sequence as usize - 1].1 };
                busy.push((now + self.wait.mul_f64(work), sequence, count));
                acks_first.then_some((sequence, count))
            } else {
                let timers = unacked.values().map(|it| it.1).chain(published(sent));
                let next = timers.chain(busy.iter().map(|it| it.0)).filter(|at| *at > now).min();
                let Some(next) = next else { break };
                wire.jobs.sim.wait(next - now);
                None
            };
            if let Some((sequence, count)) = acked.filter(|it| self.messages[it.0 as usize - 1].2) {
                wire.ack(sequence, count);
                unacked.remove(&sequence);
            }
        }
        wire.jobs.sim.wait(self.wait);
        (wire.jobs.sim.finish(), has_copies)
    }
}

/// `POOLS=5000` tries more applications.
#[test]
fn likely_is_right_nineteen_times_in_twenty() {
    let applications = std::env::var("POOLS").map_or(200, |count| count.parse().unwrap());
    let (mut faulty, mut right, mut likely, mut wrong) = (0, 0, 0, 0);
    for seed in 0..applications {
        let application = Application::random(seed);
        let (found, has_copies) = application.run();
        if application.fault == Fault::None {
            found.assert_silent();
        }
        let mut causes = Vec::from_iter(found.ids().into_iter().zip(&found.0));
        causes.retain(|(id, it)| it.rule == "redelivery" && id != UNDECIDED);
        let causes = Vec::from_iter(causes.iter().map(|(id, it)| (id, it.finding.confidence)));
        let is_right = !causes.is_empty() && causes.iter().all(|(id, _)| application.is_cause(id));
        for (id, _) in causes.iter().filter(|(_, confidence)| *confidence > Confidence::Possible) {
            likely += 1;
            wrong += usize::from(!application.is_cause(id));
        }
        faulty += usize::from(has_copies);
        right += usize::from(is_right);
        if has_copies && !is_right {
            println!(
                "seed {seed}: {causes:?} for {:?}",
                Application { messages: Vec::new(), ..application }
            );
        }
    }
    println!("{right} of {faulty} are right; {wrong} of {likely} likely causes are wrong");
    assert!(wrong * 20 <= likely && right * 10 >= faulty * 9 && likely * 10 >= faulty * 7);
}
