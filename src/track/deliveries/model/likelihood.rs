//! How ordinary a schedule's times are. All of them count in AckWaits.
//!
//! A handler's work is taken to scatter around a typical time, log-logistically, apart from a
//! rare message that is far slower or needs no work at all. Every hypothesis gives one density
//! for each answer, so their products can be compared.

/// The share of messages that are far slower than the rest.
const RARELY_SLOW: f64 = 0.05;
/// The share that take no time although the rest do.
const RARELY_QUICK: f64 = 0.015;
/// The share that a handler which drops messages drops.
const DROPPED: f64 = 0.05;
/// The share of copies that a handler which knows them skips. Another replica may have had the first.
const SKIPPED: f64 = 0.85;
/// The share of answers that lose a race with the next one.
const RACED: f64 = 0.01;
/// The least median time of an answer that follows no work, and about the most that one is delayed.
const PROMPT: f64 = 0.002;
const LONGEST_HICCUP: f64 = 0.4;
/// An answer that takes longer than this has waited, or has followed work.
const NOT_PROMPT: f64 = 0.1;
/// Jobs that began within this share of their length may end in any order.
const ABREAST: f64 = 0.1;
/// A typical time may be anything within a factor of e to this power.
const TYPICAL_RANGE: f64 = 8.0;
/// The scatter that is assumed before any is seen, which counts as one sample.
const USUAL_SCATTER: f64 = 0.15;
/// Times that differ by less than this share of the time between answers are alike. Otherwise
/// the answers of a pool, which come in bursts, would pass for one worker that is very quick.
const RESOLUTION: f64 = 0.1;
/// The bounds of that resolution.
const FINEST: f64 = 1e-6;
const COARSEST: f64 = 0.02;
/// The median of this many times may still be one of the rare ones.
const FEW: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum Observation {
    /// A job was answered this long after its turn came. The same message had taken `earlier`.
    Took { work: f64, earlier: Option<f64>, may_skip: bool },
    /// One that began before the history was answered this long into it.
    Remainder(f64),
    /// One has been in work for this long.
    Lasts(f64),
    /// One whose turn came this long ago has been dropped, or is still in work.
    Dropped(f64),
    /// One was passed over by a handler that acks first.
    Lost,
    /// A free worker acked a job after `lag`; or, unless that `is_over`, has yet to.
    Prompt { lag: f64, is_over: bool },
    /// The same for one of several `workers` that had begun another job `work` ago.
    Taken { lag: f64, work: f64, earlier: Option<f64>, workers: usize, is_over: bool },
    /// The same for a worker that had come to a copy `work` ago, and has probably skipped it.
    AfterCopy { lag: f64, work: f64, is_over: bool },
    /// The same for a worker that may have been busy when the history began, `remainder` ago.
    TakenFirst { lag: f64, remainder: f64, is_over: bool },
    /// A job was acked before its work, yet this long after a later one.
    Overtaken(f64),
}

impl Observation {
    pub fn has_waited(lag: f64) -> bool {
        lag > NOT_PROMPT
    }

    pub fn is_abreast(apart: f64, work: f64) -> bool {
        apart <= work * ABREAST
    }

    /// The length of a job that was worked on, if this shows one.
    fn work(&self) -> Option<f64> {
        match *self {
            Self::Took { work, may_skip, .. } if !may_skip || work > NOT_PROMPT => {
                Some(work.max(0.0))
            }
            Self::Taken { lag, work, is_over: true, .. } if Self::has_waited(lag) => Some(work),
            _ => None,
        }
    }
}

/// The distribution of a handler's times.
#[derive(Clone, Copy)]
pub struct Handler {
    /// `None` if no job was seen from its start to its end.
    pub typical: Option<f64>,
    /// The scale of the logarithm's logistic distribution.
    pub scatter: f64,
    resolution: f64,
    /// How many jobs were seen from their start to their end.
    pub samples: usize,
}

impl Handler {
    /// The one that suits the observations best, with the logarithm of their likelihood.
    /// `pace` is the mean time between two answers.
    pub fn estimate(observations: &[Observation], pace: Option<f64>) -> (Self, f64) {
        let resolution = pace.map_or(COARSEST, |pace| (pace * RESOLUTION).clamp(FINEST, COARSEST));
        let works = observations.iter().filter_map(Observation::work);
        let mut logs = Vec::from_iter(works.map(|work| (work + resolution).ln()));
        let samples = logs.len();
        let weighed = |handler: Self| (handler, handler.log_likelihood(observations));
        let Some(middle) = median(&mut logs) else {
            return weighed(Self { typical: None, scatter: USUAL_SCATTER, resolution, samples });
        };
        let around = |centre: f64| {
            let mut distances = Vec::from_iter(logs.iter().map(|log| (log - centre).abs()));
            let seen = median(&mut distances).unwrap_or_default() * (samples - 1) as f64;
            let typical = centre.exp();
            let scatter = ((seen + USUAL_SCATTER) / samples as f64).max(resolution / typical / 2.0);
            weighed(Self { typical: Some(typical), scatter, resolution, samples })
        };
        // Among a few times, it is not yet clear which are the rare ones.
        let longest = logs.iter().copied().reduce(f64::max).filter(|_| samples <= FEW);
        let usual = around(middle);
        longest.map(around).filter(|(_, weight)| *weight > usual.1).unwrap_or(usual)
    }

    /// The typical time, as a user would measure it.
    pub fn usual_work(&self) -> Option<f64> {
        self.typical.map(|typical| (typical - self.resolution).max(0.0))
    }

    fn log_likelihood(&self, observations: &[Observation]) -> f64 {
        // The typical time was chosen to suit the samples, which is paid for here.
        let choice = match self.samples {
            0 => 1.0,
            samples => 4.0 * self.scatter / (samples as f64).sqrt() / TYPICAL_RANGE,
        };
        let each = observations.iter().map(|it| self.likelihood(it).max(f64::MIN_POSITIVE).ln());
        choice.ln() + each.sum::<f64>()
    }

    /// The chance that a job which has had no answer for this long is simply still in work.
    pub fn chance_of_ordinary(&self, elapsed: f64) -> f64 {
        let ordinary = self.ordinary(elapsed).1;
        ordinary / (ordinary + DROPPED)
    }

    fn likelihood(&self, observation: &Observation) -> f64 {
        match *observation {
            Observation::Took { work, .. } if work < 0.0 => RACED * self.prompt(-work, true),
            Observation::Took { work, earlier, may_skip: false } => {
                self.density_after(earlier, work)
            }
            Observation::Took { work, earlier, may_skip: true } => {
                SKIPPED * self.prompt(work, true)
                    + (1.0 - SKIPPED) * self.density_after(earlier, work)
            }
            Observation::Remainder(time) => self.remainder(time),
            Observation::Lasts(time) => self.survival(time),
            Observation::Dropped(time) => DROPPED + (1.0 - DROPPED) * self.survival(time),
            Observation::Lost => DROPPED,
            Observation::Prompt { lag, is_over } => self.prompt(lag, is_over),
            Observation::AfterCopy { lag, work, is_over } => {
                let was_worked_on = if is_over { self.density(work) } else { self.survival(work) };
                SKIPPED * self.prompt(lag.min(work), is_over) + (1.0 - SKIPPED) * was_worked_on
            }
            Observation::Taken { lag, work, earlier, workers, is_over } => {
                let was_free = if lag < work { 1.0 - self.survival(work - lag) } else { 0.0 };
                let was_busy = if is_over {
                    self.density_after(earlier, work) * workers as f64
                } else {
                    self.survival(work)
                };
                was_busy.max(was_free * self.prompt(lag, is_over))
            }
            Observation::TakenFirst { lag, remainder, is_over } => {
                let was_busy =
                    if is_over { self.remainder(remainder) } else { self.survival(remainder) };
                was_busy.max(self.prompt(lag, is_over) / 2.0)
            }
            Observation::Overtaken(by) => self.prompt(by, false).powi(2),
        }
    }

    /// The density of an ordinary job's length at this time, and the chance of a longer one.
    fn ordinary(&self, time: f64) -> (f64, f64) {
        let time = time.max(0.0) + self.resolution;
        let Some(typical) = self.typical else { return (1.0 / (time * TYPICAL_RANGE), 0.5) };
        let longer = 1.0 / (1.0 + (time / typical).powf(1.0 / self.scatter));
        (longer * (1.0 - longer) / (self.scatter * time), longer)
    }

    /// The same for a rare slow one, whose logarithm is spread widely above the typical.
    fn slow(&self, time: f64) -> (f64, f64) {
        const REACH: f64 = TYPICAL_RANGE / 2.0;
        match self.typical.filter(|typical| time > *typical) {
            Some(typical) => {
                let longer = (typical / time).powf(1.0 / REACH);
                (longer / (REACH * time), longer)
            }
            None => (0.0, 1.0),
        }
    }

    fn density(&self, work: f64) -> f64 {
        (1.0 - RARELY_SLOW - RARELY_QUICK) * self.ordinary(work).0
            + RARELY_SLOW * self.slow(work).0
            + RARELY_QUICK * self.prompt(work, true)
    }

    /// A message that was slow once is mostly slow again, and so for a quick one.
    fn density_after(&self, earlier: Option<f64>, work: f64) -> f64 {
        let Some(earlier) = earlier else { return self.density(work) };
        let typical = Some(earlier + self.resolution);
        let again = Self { typical, scatter: self.scatter.max(USUAL_SCATTER), ..*self };
        let is_unusual = self.ordinary(earlier).0 < RARELY_SLOW * again.ordinary(earlier).0;
        if is_unusual {
            f64::midpoint(self.density(work), again.ordinary(work).0)
        } else {
            self.density(work)
        }
    }

    fn survival(&self, time: f64) -> f64 {
        (1.0 - RARELY_SLOW - RARELY_QUICK) * self.ordinary(time).1
            + RARELY_SLOW * self.slow(time).1
            + RARELY_QUICK * self.prompt(time, false)
    }

    /// The density of what is left of a job that is met at a random moment.
    fn remainder(&self, time: f64) -> f64 {
        let time = time.max(0.0);
        self.survival(time) / self.typical.unwrap_or(1.0).max(time)
    }

    /// The density of a prompt answer after `lag`; or, unless it `is_over`, the chance of a later one.
    /// Its tail is long, since a busy machine delays anything.
    fn prompt(&self, lag: f64, is_over: bool) -> f64 {
        let (lag, median) = (lag.max(0.0), (2.0 * self.resolution).max(PROMPT));
        let later = median / (median + lag);
        let within_reason = 1.0 / (1.0 + (lag / LONGEST_HICCUP).powi(4));
        within_reason * if is_over { later * later / median } else { later }
    }
}

/// Of an even number, the lower.
pub fn median(values: &mut [f64]) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
