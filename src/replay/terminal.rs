//! A replay's report as people read it.

use anstyle::Style;

use super::report::{FixVerdict, Minimized, Outcome, Report, Summary, Verdict};
use crate::analyzer::Severity;
use crate::prose::counted;
use crate::report::text::{BOLD, DIM, GOOD, LABEL, paint, safe, style_of};

/// JSON has them all.
const MOST_ASSUMPTIONS: usize = 20;

pub fn render(report: &Report) -> String {
    let warning = style_of(Severity::Warning);
    let mut preface =
        Vec::from_iter(report.warnings.iter().map(|it| labelled(warning, "warning", it)));
    let assumed = report.assumptions.iter().take(MOST_ASSUMPTIONS);
    preface.extend(assumed.map(|it| labelled(LABEL, "assumed", it)));
    if let more @ 1.. = report.assumptions.len().saturating_sub(MOST_ASSUMPTIONS) {
        preface.push(labelled(
            LABEL,
            "assumed",
            &format!("{more} more, which --format json lists"),
        ));
    }
    let new = report.new_findings.iter().map(|finding| {
        vec![
            headline(finding),
            labelled(warning, "new", "only the replay has this; the capture does not"),
        ]
    });
    let closing = [conclusion(report)].into_iter().chain(report.minimized.iter().map(minimized));
    let blocks = [preface].into_iter().chain(report.findings.iter().map(verdict)).chain(new);
    let blocks = blocks.chain([closing.collect()]).filter(|lines| !lines.is_empty());
    Vec::from_iter(blocks.map(|lines| lines.join("\n") + "\n")).join("\n")
}

/// All text from the wire passes through here or through the headline, and so is escaped.
fn labelled(style: Style, label: &str, text: &str) -> String {
    format!("{} {}", paint(style, format!("{label:>10}:")), safe(text))
}

fn headline(Summary { time, rule, cause, severity, summary, count, .. }: &Summary) -> String {
    let repeats = if *count > 1 { format!(" ({count} times)") } else { String::new() };
    format!(
        "{} {}: {}{repeats}",
        paint(DIM, time.of_day()),
        paint(style_of(*severity), format!("{severity}[{rule}/{cause}]")),
        paint(BOLD, safe(summary)),
    )
}

fn verdict(Verdict { finding, why, fix, .. }: &Verdict) -> Vec<String> {
    let bad = style_of(Severity::Error);
    let mut lines = vec![headline(finding)];
    lines.push(match why {
        None => labelled(GOOD, "replay", "reproduced"),
        Some(why) => labelled(bad, "replay", &format!("not reproduced: {why}")),
    });
    let Some(FixVerdict { outcome, advice, why, .. }) = fix else { return lines };
    let advice = advice.as_deref().map(|it| it.strip_prefix("or ").unwrap_or(it));
    let was_tried = matches!(outcome, Outcome::Fixed | Outcome::NotFixed);
    lines.extend(advice.map(|it| labelled(LABEL, if was_tried { "applied" } else { "fix" }, it)));
    let (style, result) = match outcome {
        Outcome::Fixed => (GOOD, "fixed".into()),
        Outcome::NotFixed => (bad, format!("not fixed: {}", why.as_deref().unwrap_or_default())),
        Outcome::NotTried => (bad, "not tried, since the fault did not come again".into()),
        Outcome::NoSafeAction => (LABEL, "not tried, since its actions lose state or data".into()),
        Outcome::NeedsClientChange => {
            (LABEL, "needs a change in the client, or another that no JetStream call makes".into())
        }
    };
    lines.push(labelled(style, "result", &result));
    lines
}

fn conclusion(report: &Report) -> String {
    let server = format!("nats-server {}", safe(report.server_version.as_deref().unwrap_or("?")));
    if report.findings.is_empty() {
        return match report.new_findings.len() as u64 {
            0 => format!("the capture has no findings, and its replay on {server} is silent too"),
            new => format!("the capture has no findings; its replay on {server} has {new}"),
        };
    }
    let reproduced = report.findings.iter().filter(|it| it.reproduced).count();
    let findings = counted(report.findings.len() as u64, "finding");
    let outcomes = [
        (Outcome::Fixed, "fixed"),
        (Outcome::NotFixed, "not fixed"),
        (Outcome::NotTried, "not tried"),
        (Outcome::NoSafeAction, "without a safe action"),
        (Outcome::NeedsClientChange, "to be changed in a client or by hand"),
    ];
    let counts = outcomes.map(|(outcome, words)| (report.count(outcome), words));
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts = String::from_iter(counts.map(|(count, words)| format!("; {count} {words}")));
    format!("reproduced {reproduced} of {findings} on {server}{counts}")
}

fn minimized(
    Minimized { file, finding, operations_before, operations, complete }: &Minimized,
) -> String {
    let rest = if *complete { "" } else { "; with a longer --time-limit it may get smaller" };
    let before = counted(*operations_before, "operation");
    format!(
        "wrote {}, with secrets masked: {finding} in {operations} of {before}{rest}",
        safe(file)
    )
}
