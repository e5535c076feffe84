//! Findings in the words of the catalogue.

use super::RuleCause;
use super::change::Change;
use super::command::Command;
use super::finding::{Detail, Finding, Severity};
use crate::catalog::Explanation;
use crate::track::base::ids::{Realm, StreamId};

/// What takes the place of the placeholders in an entry's fix.
#[derive(Default)]
pub struct Particulars<'a> {
    pub stream: Option<&'a StreamId>,
    pub consumer: Option<&'a str>,
    /// For its `nats stream edit`.
    pub edit: Option<Change>,
}

/// `what` leads the summary, as in `creating stream ORDERS failed`.
pub fn finding(
    severity: Severity,
    cause: impl RuleCause,
    what: &str,
    entry: &'static Explanation,
    particulars: Particulars<'_>,
) -> Finding {
    let (meaning, more) = match entry.meaning.split_once(". ") {
        Some((first, more)) => (first, Some(more)),
        None => (entry.meaning.as_str(), None),
    };
    Finding::new(severity, cause, format!("{what}: {}", clause(meaning)))
        .with(more, |finding, more| finding.note(clause(more)))
        .and(catalogue_advice(entry, particulars))
}

/// Adds the usual cause and the fix.
pub fn catalogue_advice(entry: &'static Explanation, particulars: Particulars<'_>) -> impl Detail {
    move |finding| {
        let finding = finding.note(format!("usually: {}", clause(&entry.usually)));
        let (mut sentence, mut is_edited) = (String::new(), false);
        for (piece, is_code) in entry.fix.split('`').zip([false, true].into_iter().cycle()) {
            sentence += &match (piece.strip_prefix("nats "), &particulars.edit) {
                _ if !is_code => piece.to_owned(),
                (Some(words), Some(edit)) if words.starts_with("stream edit ") => {
                    is_edited = true;
                    edit.to_string()
                }
                (Some(words), _) => particulars.command(words).to_string(),
                (None, _) => format!("`{}`", particulars.subject(piece)),
            };
        }
        match particulars.edit.filter(|_| is_edited) {
            Some(edit) => finding.fix_by(clause(&sentence), edit),
            None => finding.fix(clause(&sentence)),
        }
    }
}

impl Particulars<'_> {
    /// `words` are a subcommand in lower case, then operands, then flags.
    fn command(&self, words: &'static str) -> Command {
        let is_subcommand = |word: &&str| word.starts_with(|c: char| c.is_ascii_lowercase());
        let length: usize = words.split(' ').take_while(is_subcommand).map(|it| it.len() + 1).sum();
        let (subcommand, rest) = words.split_at(length.min(words.len()));
        let realm = self.stream.map_or(&Realm::OWN, |id| &id.realm);
        let mut command = Command::nats(realm, subcommand.trim_end());
        let mut rest = rest.split_whitespace().peekable();
        while let Some(word) = rest.next() {
            command = match word.starts_with("--") {
                false => command.operand(self.filled(word)),
                true => match rest.next_if(|next| !next.starts_with("--")) {
                    Some(value) => command.option(word, self.filled(value)),
                    None => command.flag(word),
                },
            };
        }
        command
    }

    fn subject(&self, subject: &str) -> String {
        Vec::from_iter(subject.split('.').map(|token| self.filled(token))).join(".")
    }

    fn filled<'a>(&'a self, word: &'a str) -> &'a str {
        match word {
            "<stream>" => self.stream.map_or("STREAM", |id| &id.name),
            "<consumer>" => self.consumer.unwrap_or("CONSUMER"),
            _ => word,
        }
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
