//! A model server and a worker that takes one message at a time, on both protocols and at any scale.

use std::collections::{BTreeMap, HashSet, VecDeque};

use super::wire::Wire;
use super::*;
use crate::rules::finding::Confidence;
use crate::time::Time;

#[derive(Clone, Copy, Debug)]
struct Run {
    window: u64,
    /// Each message's work, in AckWaits.
    work: &'static [f64],
    acks_first: bool,
    skips_copies: bool,
}

const SLOW_HANDLER: Run = Run { window: 1, work: &[3.5; 3], acks_first: false, skips_copies: true };
const EARLY_ACKS: Run = Run { acks_first: true, ..SLOW_HANDLER };

impl Run {
    fn play(self, mut wire: Wire, wait: Duration) -> Diagnoses {
        let mut unacked = BTreeMap::<u64, (u64, Time)>::new();
        let (mut inbox, mut worked, mut sent) = (VecDeque::new(), HashSet::new(), 0);
        let mut job: Option<(u64, u64, Time)> = None;
        loop {
            let now = wire.jobs.sim.now;
            while (unacked.len() as u64) < self.window && sent < self.work.len() as u64 {
                sent += 1;
                unacked.insert(sent, (0, now));
            }
            for (&sequence, (count, due)) in unacked.iter_mut().filter(|(_, (_, due))| *due <= now)
            {
                (*count, *due) = (*count + 1, now + wait);
                wire.deliver(sequence, *count);
                inbox.push_back((sequence, *count));
            }
            let acked = if let Some(done) = job.take_if(|(.., until)| *until <= now) {
                Some(done).filter(|_| !self.acks_first)
            } else if let Some((_, _, until)) = job {
                wire.jobs
                    .sim
                    .wait(unacked.values().map(|(_, due)| *due).fold(until, Time::min) - now);
                None
            } else if let Some((sequence, count)) = inbox.pop_front() {
                let is_skipped = !worked.insert(sequence) && self.skips_copies;
                let share = if is_skipped { 0.0001 } else { self.work[sequence as usize - 1] };
                job = Some((sequence, count, now + wait.mul_f64(share)));
                job.filter(|_| self.acks_first)
            } else {
                wire.jobs.sim.wait(wait * 20);
                return wire.jobs.sim.finish();
            };
            if let Some((sequence, count, _)) = acked {
                wire.ack(sequence, count);
                unacked.remove(&sequence);
            }
        }
    }

    /// Asserts that this cause, and no other, is found at every scale and on both protocols.
    #[track_caller]
    fn gives(self, cause: Option<&str>) {
        for (is_stan, seconds) in [(false, 1), (true, 1), (false, 30), (true, 30), (false, 600)] {
            let wait = SECOND * seconds;
            let found = self.play(Wire::new(is_stan, wait, self.window), wait);
            let mut causes = found.ids();
            causes
                .retain(|id| cause.is_none() || (id != UNDECIDED && id.starts_with("redelivery")));
            causes.dedup();
            let found = Vec::from_iter(
                found.0.iter().map(|it| (it.finding.confidence, &it.finding.summary)),
            );
            let renamed = is_stan && cause == Some(QUEUED);
            let cause = if renamed { Some("redelivery/max-in-flight-too-high") } else { cause };
            assert_eq!(
                causes,
                Vec::from_iter(cause),
                "{self:?}, stan {is_stan}, {seconds} s: {found:#?}"
            );
        }
    }
}

#[test]
fn a_slow_handler_is_one_whatever_it_does_with_copies() {
    for (window, skips_copies) in [(1, true), (1, false), (100, true), (100, false)] {
        for work in [&[3.5; 3][..], &[1.2; 4], &[2.02; 2]] {
            Run { window, skips_copies, work, ..SLOW_HANDLER }.gives(Some(SLOW));
        }
    }
}

#[test]
fn a_slow_message_among_quick_ones_is_not_an_early_ack() {
    for work in [&[0.01, 3.5, 3.5][..], &[0.01, 0.01, 2.5, 0.01], &[0.01, 2.5]] {
        Run { work, ..SLOW_HANDLER }.gives(Some(SLOW));
        Run { work, window: 100, ..SLOW_HANDLER }.gives(Some(SLOW));
    }
}

#[test]
fn a_slow_message_whose_copies_are_worked_on_is_at_most_possibly_an_early_ack() {
    for work in [&[0.01, 0.01, 3.5, 3.5][..], &[0.01, 2.5, 0.01], &[0.01, 2.5]] {
        let run = Run { work, window: 100, skips_copies: false, ..SLOW_HANDLER };
        let found = run.play(Wire::new(false, SECOND, run.window), SECOND);
        let verdict = &found.0.last().unwrap().finding;
        let is_guess = verdict.confidence == Confidence::Possible;
        assert!(
            found.ids() == [UNDECIDED, SLOW] || (found.ids() == [UNDECIDED, EARLY] && is_guess),
            "{found:#?}"
        );
    }
}

#[test]
fn early_acks_are_found_with_any_window() {
    for work in [&[3.5; 3][..], &[1.3; 6], &[60.001; 4]] {
        Run { work, ..EARLY_ACKS }.gives(Some(EARLY));
    }
    Run { work: &[2.5; 3], skips_copies: false, ..EARLY_ACKS }.gives(Some(EARLY));
    Run { window: 100, ..EARLY_ACKS }.gives(Some(EARLY));
    for work in [&[2.5; 3][..], &[1.3; 20]] {
        Run { work, window: 100, skips_copies: false, ..EARLY_ACKS }.gives(Some(EARLY));
    }
}

#[test]
fn a_quick_handler_with_a_long_line_is_a_queue() {
    for work in [&[0.3; 8][..], &[0.6; 5], &[0.011; 150]] {
        Run { work, window: 1000, ..SLOW_HANDLER }.gives(Some(QUEUED));
    }
    Run { work: &[0.15; 40], window: 10, skips_copies: false, ..SLOW_HANDLER }.gives(Some(QUEUED));
}

#[test]
fn work_that_fits_is_silent() {
    Run { work: &[0.7; 5], ..SLOW_HANDLER }.gives(None);
    Run { work: &[0.7; 5], ..EARLY_ACKS }.gives(None);
    Run { work: &[0.05; 100], window: 10, ..SLOW_HANDLER }.gives(None);
}

#[test]
fn half_an_hour_of_copies_takes_two_diagnoses() {
    let wait = SECOND * 30;
    let found = Run { work: &[60.001; 5], ..EARLY_ACKS }.play(Wire::new(true, wait, 1), wait);
    assert_eq!(found.ids(), [UNDECIDED, EARLY]);
    found.assert_has(UNDECIDED, json!({"sequence": 2, "deliveries": 2}));
    let facts = json!({"channel": "jobs", "sequence": 2, "deliveries": 61, "ack_wait_ms": 30_000,
        "max_in_flight": 1, "suggested_ack_wait_ms": 3_660_000});
    let verdict = &found.assert_has(EARLY, facts).finding;
    assert!(verdict.evidence.iter().any(|it| it.text.contains("copies 1 to 60, one every 30 s")));
    assert!(verdict.fixes.iter().any(|fix| fix.contains("hb_fail_count")));
}

#[test]
fn an_episode_that_goes_on_is_told_again_but_seldom() {
    let found = Run { work: &[1.5; 150], ..SLOW_HANDLER }.play(Wire::new(false, SECOND, 1), SECOND);
    assert_eq!(found.ids(), [UNDECIDED, SLOW, SLOW]);
    assert_eq!(found.0[2].finding.facts["other_messages"], 100);
}
