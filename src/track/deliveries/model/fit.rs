//! From a client's history to the ranked causes of one late message.

use std::collections::BTreeSet;
use std::time::Duration;

use super::job::History;
use super::likelihood::Handler;
use super::schedule::{Hypothesis, Schedule};
use super::task::Tasks;

/// The pools that are tried, beside one without a limit and those that the answers suggest.
const POOLS: [usize; 17] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 24, 32, 50, 64, 100];
/// What share of applications is expected to do each of these, before anything is seen.
const ACKS_FIRST: f64 = 0.15;
const WITHOUT_LIMIT: f64 = 0.15;
const DROPS: f64 = 0.3;
const WAITS_FOR_PULL: f64 = 0.3;
/// People ack first because the work is long. This is what is left of that share where it is `QUICK`.
const ACKS_FIRST_THOUGH_QUICK: f64 = 0.25;
const QUICK: f64 = 0.25;
/// The server's clock starts a little before the delivery passes here.
const WHOLE_WAIT: f64 = 0.95;
/// A message that spent this share of its time in the handler was not held up by a queue.
const MOSTLY: f64 = 0.8;
/// What is left of a hypothesis in which a handler that sends `+WPI` is silent for all of AckWait.
const FORGETS_PROGRESS: f64 = 0.02;
/// With more scatter than this, the times of a pool may as well be those of several queues.
const ERRATIC: f64 = 0.3;
/// A job with less chance than this of being ordinary is an odd one.
const FAR_OUT: f64 = 0.1;
/// An odd job that takes this share of AckWait is to blame, rather than the queue around it.
const CULPRIT: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The work on it, or on one that it waited for, took all of AckWait.
    SlowHandler,
    /// It waited that long for work that followed an ack.
    AckBeforeWork,
    /// It waited behind others, none of which took that long.
    Queued,
    /// Its turn came, and no answer in any ordinary time.
    NeverAcked,
    /// It waited for its pull to end.
    PullOutlasts,
}

/// One cause, with the figures of the likeliest hypothesis that leads to it.
#[derive(Clone, Copy, Debug)]
pub struct Explanation {
    pub cause: Cause,
    pub probability: f64,
    /// `None` if every message is begun as it arrives.
    pub workers: Option<usize>,
    /// How long the message waited in the client, and behind about how many.
    pub waited: Duration,
    pub ahead: u64,
    /// The longest work on it or on one that it waited for, and that message.
    pub longest: Duration,
    pub slowest: u64,
    pub usual_work: Option<Duration>,
    /// Something that no hypothesis covers fits as well: a queue hidden in what counts as a slow
    /// pool's work; or, in place of early acks, one slow message or acks that are sent together.
    pub is_erratic: bool,
}

impl Explanation {
    /// The time by which each message ahead of it delayed it.
    pub fn pace(&self) -> Duration {
        match self.ahead {
            0 => self.longest,
            ahead => self.waited.div_f64(ahead as f64),
        }
    }

    /// The handler's time for a message. Acks that are sent in bursts hide that of a lone worker.
    pub fn work_each(&self) -> Option<Duration> {
        let is_hidden = |usual: &Duration| *usual < self.pace() / 2;
        self.usual_work.map(|usual| if is_hidden(&usual) { self.pace() } else { usual })
    }
}

/// The causes for which the subject may have taken `wait` or longer, likeliest first.
pub fn fit(history: &History, wait: Duration) -> Vec<Explanation> {
    let wait = wait.max(Duration::from_micros(1));
    let tasks = Tasks::of(history, wait);
    let mut weighed = Vec::new();
    for (hypothesis, prior) in hypotheses(&tasks) {
        let Some(schedule) = hypothesis.schedule(&tasks) else { continue };
        let (handler, log_likelihood) = Handler::estimate(&schedule.observations, tasks.pace());
        let is_needless =
            hypothesis.acks_first && handler.usual_work().is_some_and(|usual| usual < QUICK);
        let weight =
            (prior * if is_needless { ACKS_FIRST_THOUGH_QUICK } else { 1.0 }).ln() + log_likelihood;
        let reading = Reading { history, tasks: &tasks, wait, hypothesis, schedule, handler };
        weighed.extend(reading.explanations().map(|it| (weight + it.probability.ln(), it)));
    }
    weighed.retain(|(weight, _)| weight.is_finite());
    weighed.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let best = weighed.first().map_or(0.0, |(weight, _)| *weight);
    let total: f64 = weighed.iter().map(|(weight, _)| (weight - best).exp()).sum();
    let mut ranked = Vec::<Explanation>::new();
    for (weight, explanation) in weighed {
        let probability = (weight - best).exp() / total;
        match ranked.iter_mut().find(|it| it.cause == explanation.cause) {
            Some(same) => same.probability += probability,
            None => ranked.push(Explanation { probability, ..explanation }),
        }
    }
    ranked.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    ranked
}

/// Each with its prior. What the history cannot show is not varied.
fn hypotheses(tasks: &Tasks) -> Vec<(Hypothesis, f64)> {
    // Half of all pools have one worker, and larger ones are ever rarer.
    let pools = BTreeSet::from_iter(POOLS.into_iter().chain(tasks.suggested_pools()));
    let pools = pools.into_iter().filter(|workers| (1..tasks.all.len().max(2)).contains(workers));
    let pools = pools
        .map(|workers| (Some(workers), (1.0 - WITHOUT_LIMIT) / 2.0 / (workers as f64).powf(1.5)));
    let plain = Hypothesis {
        acks_first: false,
        workers: None,
        skips_copies: false,
        drops: false,
        waits_for_pull: false,
    };
    let mut all = Vec::from_iter(
        pools
            .chain([(None, WITHOUT_LIMIT)])
            .map(|(workers, prior)| (Hypothesis { workers, ..plain }, prior)),
    );
    let mut vary = |share: f64, change: fn(Hypothesis) -> Option<Hypothesis>| {
        let changed = Vec::from_iter(
            all.iter()
                .filter_map(|(it, prior)| Some((change(*it)?, prior * share / (1.0 - share)))),
        );
        all.extend(changed);
    };
    vary(ACKS_FIRST, |it| it.workers.map(|_| Hypothesis { acks_first: true, ..it }));
    if tasks.all.iter().any(|task| task.is_copy && task.answered.is_some()) {
        vary(0.5, |it| Some(Hypothesis { skips_copies: true, ..it }));
    }
    if tasks.all.iter().any(|task| task.is_passed_over()) {
        vary(DROPS, |it| (!it.acks_first).then_some(Hypothesis { drops: true, ..it }));
    }
    if tasks.pull.is_some() {
        vary(WAITS_FOR_PULL, |it| {
            (!it.acks_first).then_some(Hypothesis { waits_for_pull: true, ..it })
        });
    }
    all
}

/// A history as one hypothesis reads it.
struct Reading<'a> {
    history: &'a History,
    tasks: &'a Tasks,
    wait: Duration,
    hypothesis: Hypothesis,
    schedule: Schedule,
    handler: Handler,
}

impl Reading<'_> {
    /// Their probabilities are those given the hypothesis.
    fn explanations(&self) -> impl Iterator<Item = Explanation> + use<> {
        let Self { history, tasks, schedule, handler, .. } = self;
        let subject = history.subject;
        let arrived = Some(tasks.all[subject].arrived).filter(|it| it.is_finite()).or(tasks.since);
        let span = schedule.spans[subject];
        let arrived = arrived.or(span.start).unwrap_or(0.0);
        let began = if span.is_cut_short { arrived } else { span.start.unwrap_or(0.0) };
        let is_ahead = |at: &usize| {
            let span = schedule.spans[*at];
            self.hypothesis.workers.is_some()
                && began > arrived
                && span.start.is_some_and(|start| start < began)
                && span.end > Some(arrived)
        };
        let ahead = Vec::from_iter((0..subject).filter(is_ahead));
        // Work that is reported to be in progress keeps its own message from coming back.
        let blamable = ahead.iter().copied().filter(|at| !tasks.all[*at].is_extended);
        let own = (!self.hypothesis.acks_first).then_some(subject);
        let lengths = blamable.chain(own).map(|at| (at, self.work(at)));
        let (slowest, longest) =
            lengths.max_by(|(_, a), (_, b)| a.total_cmp(b)).unwrap_or((subject, 0.0));
        // The history may hold only the end of a long wait.
        let seen = began - arrived.max(tasks.since.unwrap_or(arrived));
        let whole_over_seen = if seen > 0.0 { (began - arrived) / seen } else { 1.0 };
        let (cause, share) = self.blame(began - arrived, ahead.len(), slowest, longest);

        let is_silent = longest >= WHOLE_WAIT && !tasks.all[slowest].is_extended;
        let forgets = is_silent && tasks.has_progress();
        let weight = if forgets { FORGETS_PROGRESS } else { 1.0 };
        let duration = |time: f64| {
            Duration::try_from_secs_f64(self.wait.as_secs_f64() * time).unwrap_or_default()
        };
        let explanation = Explanation {
            cause,
            probability: share * weight,
            workers: self.hypothesis.workers,
            waited: duration(began - arrived),
            ahead: (ahead.len() as f64 * whole_over_seen).round() as u64,
            longest: duration(longest),
            slowest: history.jobs[slowest].sequence,
            usual_work: handler.usual_work().map(duration),
            is_erratic: self.is_erratic(cause, longest),
        };
        let otherwise = Explanation {
            cause: Cause::NeverAcked,
            probability: (1.0 - share) * weight,
            ..explanation
        };
        [explanation, otherwise].into_iter()
    }

    fn is_erratic(&self, cause: Cause, longest: f64) -> bool {
        let is_odd = self.handler.chance_of_ordinary(longest) < FAR_OUT;
        match cause {
            Cause::SlowHandler => {
                self.hypothesis.workers != Some(1) && self.handler.scatter > ERRATIC && !is_odd
            }
            Cause::AckBeforeWork => {
                self.handler.samples < 2 || self.handler.usual_work() < Some(QUICK)
            }
            Cause::Queued | Cause::NeverAcked | Cause::PullOutlasts => false,
        }
    }

    /// How long a job has been in work. One that was dropped counts until now.
    fn work(&self, at: usize) -> f64 {
        let span = self.schedule.spans[at];
        let seen = span.length().or(span.start.map(|start| -start)).unwrap_or(0.0);
        let task = &self.tasks.all[at];
        match span.is_cut_short {
            // Nothing shows that it waited.
            true if at == self.history.subject && task.arrived.is_finite() => {
                task.answered.unwrap_or(0.0) - task.arrived
            }
            true => seen.max(self.handler.usual_work().unwrap_or(0.0)),
            false => seen,
        }
    }

    /// Whether the messages ahead of the subject and those that waited with it are too many for
    /// AckWait even at the usual pace, which a slow one among them does not change.
    fn is_line_too_long(&self, ahead: usize) -> bool {
        let (Some(workers), Some(usual)) = (self.hypothesis.workers, self.handler.usual_work())
        else {
            return false;
        };
        let subject = self.history.subject;
        let began = self.schedule.spans[subject].start.unwrap_or(0.0);
        let behind =
            self.tasks.all[subject..].iter().filter(|task| !task.is_copy && task.arrived < began);
        usual < CULPRIT && usual * ((ahead + behind.count()) / workers) as f64 >= WHOLE_WAIT
    }

    /// A cause and its probability. What is left of that goes to a message that was dropped.
    fn blame(&self, waited: f64, ahead: usize, slowest: usize, longest: f64) -> (Cause, f64) {
        let subject = self.history.subject;
        let is_odd = longest >= CULPRIT && self.handler.chance_of_ordinary(longest) < FAR_OUT;
        let is_slow = is_odd
            || longest >= WHOLE_WAIT
            || (self.handler.usual_work() >= Some(WHOLE_WAIT) && !self.tasks.has_progress());
        if self.hypothesis.waits_for_pull {
            (Cause::PullOutlasts, 1.0)
        } else if self.hypothesis.acks_first && self.tasks.all[subject].is_passed_over() {
            (Cause::NeverAcked, 1.0)
        } else if waited > self.work(subject)
            && !self.hypothesis.acks_first
            && self.is_line_too_long(ahead)
        {
            (Cause::Queued, 1.0)
        } else if self.hypothesis.acks_first {
            let has_no_line = longest >= waited * MOSTLY || self.handler.typical.is_none();
            (if is_slow || has_no_line { Cause::AckBeforeWork } else { Cause::Queued }, 1.0)
        } else if !is_slow && self.work(subject) < (waited + self.work(subject)) * MOSTLY {
            (Cause::Queued, 1.0)
        } else if self.tasks.all[slowest].answered.is_some() {
            (Cause::SlowHandler, 1.0)
        } else {
            (Cause::SlowHandler, self.handler.chance_of_ordinary(longest))
        }
    }
}
