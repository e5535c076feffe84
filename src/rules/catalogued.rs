//! Findings in the words of the catalogue.

use super::RuleCause;
use super::command::{nats_command, shell};
use super::finding::{Detail, Finding, Severity};
use crate::catalog::Explanation;
use crate::track::base::ids::StreamId;

/// `what` leads the summary, as in `creating stream ORDERS failed`.
pub fn finding(
    severity: Severity,
    cause: impl RuleCause,
    what: &str,
    entry: &Explanation,
) -> Finding {
    let (meaning, more) = match entry.meaning.split_once(". ") {
        Some((first, more)) => (first, Some(more)),
        None => (entry.meaning.as_str(), None),
    };
    Finding::new(severity, cause, format!("{what}: {}", clause(meaning)))
        .with(more, |finding, more| finding.note(clause(more)))
        .and(catalogue_advice(entry))
}

/// Adds the usual cause and the fix.
pub fn catalogue_advice(entry: &Explanation) -> impl Detail {
    move |finding| {
        finding.note(format!("usually: {}", clause(&entry.usually))).fix(clause(&entry.fix))
    }
}

/// Fills in the catalogue's placeholders, so that its commands can be pasted.
pub fn placeholders_filled(stream: Option<&StreamId>, consumer: Option<&str>) -> impl Detail {
    move |mut finding| {
        let command = stream.map(|id| nats_command(&id.realm, []));
        for fix in &mut finding.fixes {
            if let Some(command) = command.as_ref().and_then(|command| command.strip_suffix('`')) {
                *fix = fix.replace("`nats ", &format!("{command} "));
            }
            *fix = fix
                .replace("<stream>", &shell(stream.map_or("STREAM", |id| &id.name)))
                .replace("<consumer>", &shell(consumer.unwrap_or("CONSUMER")));
        }
        finding
    }
}

/// A sentence as part of another: no capital, unless its first word is a name, and no full stop.
fn clause(sentence: &str) -> String {
    let sentence = sentence.strip_suffix('.').unwrap_or(sentence);
    let mut first_word = sentence.split([' ', '-']).next().unwrap_or_default().chars();
    match first_word.next() {
        Some(initial) if !first_word.any(char::is_uppercase) => {
            initial.to_lowercase().chain(sentence.chars().skip(1)).collect()
        }
        _ => sentence.to_owned(),
    }
}
