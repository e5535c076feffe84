//! Checks the rules and causes that a user names, since a misspelt ignore would do nothing.

use super::suggest::did_you_mean;
use crate::catalog::Entry;
use crate::report::{Glob, Ignore};
use crate::rules::{self, Rule};

/// The value of a flag: `RULE` or `RULE/CAUSE`, each of which may be a glob.
pub fn parse(text: &str) -> Result<Ignore, String> {
    let ignore = rule_and_cause(text)?;
    if ignore.covers_everything() {
        return Err("this matches every diagnosis; name a rule or a cause".into());
    }
    Ok(ignore)
}

pub fn rule_and_cause(text: &str) -> Result<Ignore, String> {
    let text = text.trim();
    let (rule, cause) = text.split_once('/').map_or((text, None), |(rule, it)| (rule, Some(it)));
    let glob = Glob::from(rule);
    if !rules::all().any(|known| glob.matches(known.id)) {
        return Err(no_such_rule(rule));
    }
    if let Some(cause) = cause {
        check_cause(Some(&glob), cause)?;
    }
    Ok(Ignore { rule: Some(glob), cause: cause.map(Into::into), ..Ignore::default() })
}

pub fn check_rule(id: &str) -> Result<&'static Rule, String> {
    rules::all().find(|rule| rule.id == id).ok_or_else(|| no_such_rule(id))
}

fn no_such_rule(id: &str) -> String {
    let owner = rules::all().find(|rule| rule.causes.iter().any(|cause| cause.id == id));
    let advice = owner
        .map(|rule| format!("it is a cause of `{}`", rule.id))
        .or_else(|| did_you_mean(id, rules::all().map(|rule| rule.id)))
        .unwrap_or_else(|| "`natsleuth explain` lists the rules".into());
    format!("there is no rule `{id}`; {advice}")
}

/// Checks a cause, or a glob of causes, of the rules that match, or of any.
pub fn check_cause(rule: Option<&Glob>, id: &str) -> Result<(), String> {
    let rules = || rules::all().filter(|it| rule.is_none_or(|rule| rule.matches(it.id)));
    let glob = Glob::from(id);
    let own = || rules().flat_map(|rule| rule.causes).map(|cause| cause.id);
    // A rule that speaks from the catalogue takes its causes from there, and its page names the rest.
    let on_pages = rules().flat_map(|rule| rule.page.split('`').skip(1).step_by(2));
    if own().chain(catalogued()).chain(on_pages).any(|known| glob.matches(known)) {
        return Ok(());
    }
    let advice = did_you_mean(id, own()).or_else(|| did_you_mean(id, catalogued()));
    let advice = advice.unwrap_or_else(|| "`natsleuth explain RULE` lists a rule's causes".into());
    Err(match rule {
        Some(rule) => format!("`{rule}` has no cause `{id}`; {advice}"),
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
