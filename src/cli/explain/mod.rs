//! `natsleuth explain`: rules and errors, by name, by code or by a pasted text.

mod page;
#[cfg(test)]
mod reference;
mod search;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use anyhow::anyhow;

use super::console::Console;
use super::ignore;
use super::suggest::did_you_mean;
use crate::catalog::{Entry, JETSTREAM_ERRORS};
use crate::report::text::safe;
use crate::rules;

const EXAMPLES: &str = "\
Examples:
  natsleuth explain                                  List the rules
  natsleuth explain wrong-last-sequence              A rule, with all its causes
  natsleuth explain redelivery/ack-before-work       One cause
  natsleuth explain 10071                            A JetStream error code, or a status
  natsleuth explain 'nats: no response from stream'  A text from a client library or a log";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A rule, RULE/CAUSE, an error code, or an error text
    #[arg(allow_hyphen_values = true)]
    what: Vec<String>,
}

pub fn execute(args: &Args, console: &Console) -> anyhow::Result<ExitCode> {
    console.print(&answer(&args.what.join(" ")).map_err(|why| anyhow!(safe(&why)))?)
}

fn answer(question: &str) -> Result<String, String> {
    let question = question.trim().to_lowercase();
    if question.is_empty() {
        return Ok(page::index());
    }
    let id = as_id(&question);
    let mut pages = by_id(&id);
    if pages.is_empty() {
        pages = search::entries(&question).into_iter().map(page::entry).collect();
    }
    if pages.is_empty() { Err(nothing_for(&question, &id)) } else { Ok(pages.join("\n")) }
}

/// Also takes the head of a printed diagnosis, as in `error[api-error]:`.
fn as_id(question: &str) -> String {
    let bracketed = ["error[", "warning[", "info["]
        .iter()
        .find_map(|opening| question.split_once(opening)?.1.split_once(']'));
    bracketed.map_or(question, |(id, _)| id).replace('_', "-")
}

fn by_id(id: &str) -> Vec<String> {
    if let Ok(rule) = ignore::check_rule(id) {
        return vec![page::rule(rule, None)];
    }
    let (rule, cause) = match id.split_once('/') {
        None => (None, id),
        Some((rule, cause)) => match ignore::check_rule(rule) {
            Ok(rule) => (Some(rule), cause),
            Err(_) => return Vec::new(),
        },
    };
    let owners = rules::all().filter(|it| rule.is_none_or(|rule| rule.id == it.id));
    let causes = owners.filter_map(|rule| {
        Some(page::rule(rule, Some(rule.causes.iter().find(|it| it.id == cause)?)))
    });
    let entries = || Entry::all().filter(|entry| entry.name() == cause).map(page::entry);
    // A bare word such as `timeout` is more often a library's error than a cause's id.
    let mut pages: Vec<_> =
        if rule.is_none() { entries().chain(causes).collect() } else { causes.collect() };
    if pages.is_empty() {
        pages.extend(entries());
    }
    if pages.is_empty()
        && !cause.contains(['*', '?'])
        && ignore::check_cause(rule.map(|it| it.id.into()).as_ref(), cause).is_ok()
    {
        pages.extend(rule.map(|rule| page::rule(rule, None)));
    }
    pages
}

fn nothing_for(question: &str, id: &str) -> String {
    if question.parse::<u64>().is_ok()
        && let [first, .., last] = &JETSTREAM_ERRORS[..]
    {
        return format!(
            "{question} is neither a status nor one of the JetStream error codes {} to {}. If it \
             comes from a newer server, try the error's text",
            first.code, last.code
        );
    }
    if id.contains('/')
        && !id.contains(' ')
        && let Err(mistake) = ignore::parse(id)
    {
        return mistake;
    }
    let causes = rules::all().flat_map(|rule| rule.causes).map(|cause| cause.id);
    let advice = did_you_mean(id, rules::all().map(|rule| rule.id))
        .or_else(|| did_you_mean(id, causes.chain(Entry::all().map(|entry| entry.name()))));
    let otherwise = "`natsleuth explain` lists the rules, and `natsleuth proxy` shows what the \
                     server really answers";
    format!("no rule or known error matches that; {}", advice.as_deref().unwrap_or(otherwise))
}
