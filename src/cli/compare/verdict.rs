//! Judges a comparison by the conditions of `--fail-if`. The JSON form is a public format.

use serde::Serialize;

use super::comparison::{Comparison, SeriesChange};
use super::condition::Condition;
use super::estimate::Statistic;

/// Of a condition, or of all of them. The later outranks the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    /// No series failed, and none passed or one is lost.
    Undecided,
    Failed,
}

#[derive(Serialize)]
pub struct Judgement<'a> {
    pub condition: &'a str,
    #[serde(skip)]
    pub statistic: Statistic,
    pub verdict: Verdict,
    pub series: Vec<Judged<'a>>,
}

#[derive(Serialize)]
pub struct Judged<'a> {
    kind: &'a str,
    name: &'a str,
    pub outcome: Outcome,
    #[serde(skip)]
    pub series: &'a SeriesChange,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    Failed,
    TooFewSamples,
    /// It grew by more than the limit, but the samples scatter as widely.
    WithinChance,
    OnlyBefore,
    OnlyAfter,
}

impl Judged<'_> {
    /// A request that gets no reply is not timed, so a service that stops answering loses its samples.
    pub fn is_lost(&self) -> bool {
        let SeriesChange { before_count, after_count, .. } = *self.series;
        matches!(self.outcome, Outcome::OnlyBefore | Outcome::TooFewSamples)
            && before_count >= Statistic::P50.samples_needed()
            && after_count <= before_count / 10
    }
}

impl Comparison {
    pub fn judge<'a>(&'a self, condition: &'a Condition) -> Judgement<'a> {
        let selected = self.series.iter().filter(|it| condition.selects(&it.kind, &it.name));
        let series = Vec::from_iter(selected.map(|series| Judged {
            kind: &series.kind,
            name: &series.name,
            outcome: outcome(series, condition),
            series,
        }));
        let has = |outcome| series.iter().any(|it| it.outcome == outcome);
        let is_any_lost = series.iter().any(Judged::is_lost);
        let verdict = match (has(Outcome::Failed), has(Outcome::Passed) && !is_any_lost) {
            (true, _) => Verdict::Failed,
            (false, true) => Verdict::Passed,
            (false, false) => Verdict::Undecided,
        };
        Judgement { condition: &condition.text, statistic: condition.statistic, verdict, series }
    }
}

fn outcome(series: &SeriesChange, condition: &Condition) -> Outcome {
    let Some(change) = series.figures.get(&condition.statistic) else {
        return if series.after_count == 0 { Outcome::OnlyBefore } else { Outcome::OnlyAfter };
    };
    if !change.enough_samples {
        // Whatever the tail is like, half of the requests now take longer than any did.
        let before = series.figures.get(&Statistic::Max).map(|it| it.before.ns);
        let after = series.figures.get(&Statistic::P50).map(|it| it.after.low_ns);
        let is_plain = series.fewest_samples() >= Statistic::P50.samples_needed()
            && before.zip(after).is_some_and(|(before, after)| after > before)
            && condition.is_exceeded(change.before.high_ns, change.after.low_ns);
        return if is_plain { Outcome::Failed } else { Outcome::TooFewSamples };
    }
    match condition.is_exceeded(change.before.ns, change.after.ns) {
        false => Outcome::Passed,
        true if change.beyond_chance => Outcome::Failed,
        true => Outcome::WithinChance,
    }
}
