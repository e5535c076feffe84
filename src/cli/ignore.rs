//! Checks the rules and causes that a user names, since a misspelt ignore would do nothing.

use super::suggest::did_you_mean;
use crate::catalog::Entry;
use crate::report::Ignore;
use crate::rules::{self, Rule};

/// `RULE` or `RULE/CAUSE`.
pub fn parse(text: &str) -> Result<Ignore, String> {
    let text = text.trim();
    let (rule, cause) = text.split_once('/').map_or((text, None), |(rule, it)| (rule, Some(it)));
    let known = check_rule(rule)?;
    if let Some(cause) = cause {
        check_cause(Some(known), cause)?;
    }
    Ok(Ignore { rule: Some(rule.into()), cause: cause.map(Into::into), ..Ignore::default() })
}

pub fn check_rule(id: &str) -> Result<&'static Rule, String> {
    rules::all().find(|rule| rule.id == id).ok_or_else(|| {
        let owner = rules::all().find(|rule| rule.causes.iter().any(|cause| cause.id == id));
        let advice = owner
            .map(|rule| format!("it is a cause of `{}`", rule.id))
            .or_else(|| did_you_mean(id, rules::all().map(|rule| rule.id)))
            .unwrap_or_else(|| "`natsleuth explain` lists the rules".into());
        format!("there is no rule `{id}`; {advice}")
    })
}

/// Checks a cause of one rule, or of any.
pub fn check_cause(rule: Option<&Rule>, id: &str) -> Result<(), String> {
    let rules = || rules::all().filter(|it| rule.is_none_or(|rule| rule.id == it.id));
    let own = || rules().flat_map(|rule| rule.causes).map(|cause| cause.id);
    // A rule that speaks from the catalogue takes its causes from there, and its page names the rest.
    let on_a_page = rules().any(|rule| rule.page.contains(&format!("`{id}`")));
    if on_a_page || own().chain(catalogued()).any(|known| known == id) {
        return Ok(());
    }
    let advice = did_you_mean(id, own()).or_else(|| did_you_mean(id, catalogued()));
    let advice = advice.unwrap_or_else(|| "`natsleuth explain RULE` lists a rule's causes".into());
    Err(match rule {
        Some(rule) => format!("`{}` has no cause `{id}`; {advice}", rule.id),
        None => format!("no rule has a cause `{id}`; {advice}"),
    })
}

fn catalogued<'a>() -> impl Iterator<Item = &'a str> {
    Entry::all().filter(|entry| !matches!(entry, Entry::Text(_))).map(|entry| entry.name())
}

/// A subject that may hold wildcards, as a subscription's does.
pub fn subject_pattern(text: &str) -> Result<String, String> {
    let misplaced = text.split('.').rev().skip(1).any(|token| token == ">");
    if misplaced || text.split('.').any(str::is_empty) || text.contains(char::is_whitespace) {
        return Err(format!("`{text}` is not a subject pattern, such as orders.* or orders.>"));
    }
    Ok(text.to_owned())
}
