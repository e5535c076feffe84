//! A comparison as a table, and its verdicts in words.

use std::collections::BTreeSet;
use std::time::Duration;

use indicatif::HumanCount;

use super::comparison::{CauseChange, Change, Comparison, SeriesChange};
use super::estimate::Statistic;
use super::verdict::{Judged, Judgement, Outcome, Verdict};
use crate::analyzer::{OVERFLOW, Severity};
use crate::prose::listed;
use crate::report::text::{BOLD, DIM, GOOD, aligned, escape, paint, safe, shorten, style_of};
use crate::time::spoken;

const LONGEST_NAME: usize = 100;
/// Of the series that a condition could not judge.
const MOST_UNJUDGED: usize = 10;

pub fn render(comparison: &Comparison) -> String {
    let (both, one): (Vec<_>, Vec<_>) =
        comparison.series.iter().partition(|it| !it.figures.is_empty());
    let mut sections = Vec::from_iter(both.iter().map(|series| table(series)));
    if !both.is_empty() {
        let [p50, p99, p999] = [Statistic::P50, Statistic::P99, Statistic::P999]
            .map(|it| HumanCount(it.samples_needed()));
        let legend = format!(
            "~ may be chance. Too few samples to tell: under {p99} for p99, {p999} for p99.9, and {p50} for the rest."
        );
        sections.push(paint(DIM, legend));
    }
    let lone = one.iter().map(|series| {
        let when = if series.after_count == 0 { "only before" } else { "only after" };
        let count = HumanCount(series.before_count.max(series.after_count));
        [when.to_owned(), title(series), format!("count {count}")]
    });
    sections.extend(list("Timed in one run", &Vec::from_iter(lone)));
    sections.extend(list("Diagnoses", &Vec::from_iter(comparison.diagnoses.iter().map(cause_row))));
    sections.iter().map(|section| format!("{section}\n")).collect::<Vec<_>>().join("\n")
}

fn table(series: &SeriesChange) -> String {
    let line = |label: &str, count: String, cell: &dyn Fn(Statistic, &Change) -> String| {
        let cells = series.figures.iter().map(|(it, change)| format!("{:>11}", cell(*it, change)));
        format!("  {label:<6}{count:>13}{}", String::from_iter(cells))
    };
    let mut heading = paint(BOLD, title(series));
    if series.partial {
        heading += &format!("  (some of its times may be in {OVERFLOW})");
    }
    let lines = [
        heading,
        paint(DIM, line("", "count".into(), &|statistic, _| statistic.label().into())),
        line("before", HumanCount(series.before_count).to_string(), &|_, it| time(it.before.ns)),
        line("after", HumanCount(series.after_count).to_string(), &|_, it| time(it.after.ns)),
        line("change", String::new(), &|_, change| match change {
            Change { enough_samples: false, .. } => "too few".into(),
            Change { beyond_chance: false, .. } => format!("~{}", growth(change)),
            _ => growth(change),
        }),
    ];
    lines.join("\n")
}

fn list<const N: usize>(heading: &str, rows: &[[String; N]]) -> Option<String> {
    (!rows.is_empty())
        .then(|| format!("{}\n  {}", paint(BOLD, heading), aligned(rows).join("\n  ")))
}

fn cause_row(change: &CauseChange) -> [String; 4] {
    let CauseChange { rule, cause, severity, before_count, after_count } = change;
    let what = match (before_count, after_count) {
        (0, _) => "appeared",
        (_, 0) => "went",
        _ if after_count > before_count => "more",
        _ => "fewer",
    };
    let counts = format!("{} → {}", HumanCount(*before_count), HumanCount(*after_count));
    [what.into(), safe(severity), safe(&format!("{rule}/{cause}")), counts]
}

fn title(series: &SeriesChange) -> String {
    let [kind, name] = [&series.kind, &series.name].map(|it| escape(&shorten(it, LONGEST_NAME)));
    format!("{kind} {name}").trim_end().to_owned()
}

fn time(nanos: u64) -> String {
    spoken(Duration::from_nanos(nanos))
}

fn growth(change: &Change) -> String {
    match change.percent {
        Some(percent) if percent.abs() < 100.0 => format!("{percent:+.1}%"),
        Some(percent) if percent < 1e5 => format!("{percent:+.0}%"),
        _ => format!("+{}", time(change.after.ns.saturating_sub(change.before.ns))),
    }
}

/// What limits the comparison, and then each verdict.
pub fn conclusions(comparison: &Comparison, judgements: &[Judgement<'_>]) -> Vec<String> {
    let mut said = comparison.notes.clone();
    if comparison.series.iter().all(|series| series.figures.is_empty()) {
        said.push("no latency could be compared: the two runs have no series in common".into());
    }
    said.extend(judgements.iter().map(|judgement| verdict(judgement, comparison)));
    said
}

fn verdict(judgement: &Judgement<'_>, comparison: &Comparison) -> String {
    let with = |outcome| judgement.series.iter().filter(move |it| it.outcome == outcome);
    let (failed, passed) = (with(Outcome::Failed).count(), with(Outcome::Passed).count());
    let (condition, all) = (safe(judgement.condition), judgement.series.len());
    let undecided = paint(style_of(Severity::Warning), "could not be judged");
    let mut text = match judgement.verdict {
        Verdict::Failed => format!(
            "{condition} {} for {failed} of {all} series",
            paint(style_of(Severity::Error), "failed")
        ),
        Verdict::Passed => {
            format!("{condition} {} for {passed} of {all} series", paint(GOOD, "passed"))
        }
        Verdict::Undecided if all > 0 || comparison.series.is_empty() => {
            format!("{condition} {undecided}")
        }
        Verdict::Undecided => {
            let kinds = BTreeSet::from_iter(comparison.series.iter().map(|it| safe(&it.kind)));
            format!(
                "{condition} {undecided}: it selects no series. Write KIND:NAME:FIGURE or *:NAME:FIGURE, with a name from the table; the kinds are {}",
                listed(kinds)
            )
        }
    };
    let unjudged =
        [Outcome::WithinChance, Outcome::OnlyBefore, Outcome::TooFewSamples, Outcome::OnlyAfter];
    let (lost, others): (Vec<_>, Vec<_>) =
        unjudged.into_iter().flat_map(with).partition(|it| it.is_lost());
    if judgement.verdict == Verdict::Undecided && !lost.is_empty() {
        text += &format!(
            ": {} of {all} series lost all or most samples, as when replies stop. If that is intended, select the others by KIND or NAME",
            lost.len()
        );
    }
    let unjudged = lost.into_iter().chain(others).take(MOST_UNJUDGED);
    for judged in with(Outcome::Failed).chain(unjudged) {
        text += &format!("\n  {}: {}", title(judged.series), reason(judged, judgement.statistic));
    }
    if let more @ 1.. = (all - failed - passed).saturating_sub(MOST_UNJUDGED) {
        text += &format!("\n  and {more} more that were not judged; --format json lists them");
    }
    text
}

fn reason(judged: &Judged<'_>, statistic: Statistic) -> String {
    let label = statistic.label();
    let moved = judged.series.figures.get(&statistic).map(|change| {
        format!(
            "{label} {} → {} ({})",
            time(change.before.ns),
            time(change.after.ns),
            growth(change)
        )
    });
    let moved = moved.unwrap_or_default();
    match judged.outcome {
        _ if judged.is_lost() => format!(
            "not judged: {} samples before, and {} after",
            HumanCount(judged.series.before_count),
            HumanCount(judged.series.after_count),
        ),
        Outcome::Failed if judged.series.fewest_samples() < statistic.samples_needed() => {
            format!("{moved}; the samples are few, but the median exceeds the earlier maximum")
        }
        Outcome::Passed | Outcome::Failed => moved,
        Outcome::WithinChance => {
            format!("not judged: {moved}, but too few samples to tell that from chance")
        }
        Outcome::TooFewSamples => format!(
            "not judged: too few samples ({}, and {label} needs {})",
            HumanCount(judged.series.fewest_samples()),
            HumanCount(statistic.samples_needed()),
        ),
        Outcome::OnlyBefore => "not judged: only the run before has it".into(),
        Outcome::OnlyAfter => "not judged: only the run after has it".into(),
    }
}
