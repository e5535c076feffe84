//! Findings in the words of the catalogue.

use super::finding::{Finding, Severity};
use super::words::{nats_command, shell};
use crate::catalog::Explanation;
use crate::track::ids::StreamId;

impl Finding {
    /// `what` leads the summary, as in `creating stream ORDERS failed`.
    pub fn explained(severity: Severity, what: &str, entry: &'static Explanation) -> Self {
        let (meaning, more) = match entry.meaning.split_once(". ") {
            Some((first, more)) => (first, Some(more)),
            None => (entry.meaning.as_str(), None),
        };
        Self::new(severity, entry.name.as_str(), format!("{what}: {}", clause(meaning)))
            .with(more, |finding, more| finding.note(clause(more)))
            .advised(entry)
    }

    /// Adds the usual cause and the fix.
    pub fn advised(self, entry: &Explanation) -> Self {
        self.note(format!("usually: {}", clause(&entry.usually))).fix(clause(&entry.fix))
    }

    /// Fills in the catalogue's placeholders, so that its commands can be pasted.
    pub fn naming(mut self, stream: Option<&StreamId>, consumer: Option<&str>) -> Self {
        let command = stream.map(|id| nats_command(&id.realm, []));
        for fix in &mut self.fixes {
            if let Some(command) = command.as_ref().and_then(|command| command.strip_suffix('`')) {
                *fix = fix.replace("`nats ", &format!("{command} "));
            }
            *fix = fix
                .replace("<stream>", &shell(stream.map_or("STREAM", |id| &id.name)))
                .replace("<consumer>", &shell(consumer.unwrap_or("CONSUMER")));
        }
        self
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
