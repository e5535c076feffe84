//! A verdict as annotations of a GitHub Actions job.

use super::verdict::{Standing, Verdict};
use crate::analyzer::Severity;
use crate::prose::counted;
use crate::report::workflow::annotation;

/// GitHub shows no more of one level for a step.
const MOST_PER_LEVEL: usize = 10;

pub fn of(verdict: &Verdict) -> String {
    let checks = verdict.checks.iter().filter_map(|check| {
        Some((format!("natsleuth: {}", check.name), vec![check.failure.clone()?]))
    });
    let (mut errors, mut warnings) = (Vec::from_iter(checks), Vec::new());
    for judged in verdict.standing(Standing::Fails).chain(verdict.standing(Standing::Passes)) {
        let is_error =
            judged.standing == Standing::Fails || judged.found.severity == Severity::Error;
        let list = if is_error { &mut errors } else { &mut warnings };
        list.push((format!("natsleuth: {}", judged.identity.rule), judged.details()));
    }
    let mut text = String::new();
    for (level, mut list) in [("error", errors), ("warning", warnings)] {
        if list.len() > MOST_PER_LEVEL {
            let rest = list.drain(MOST_PER_LEVEL - 1..).count() as u64;
            list.push((
                "natsleuth".into(),
                vec![format!("and {}; see the log", counted(rest, "more finding"))],
            ));
        }
        text.extend(list.iter().map(|(title, lines)| annotation(level, title, lines)));
    }
    text
}
