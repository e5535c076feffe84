//! What `explain` prints.

use crate::catalog::{Entry, JetStreamError};
use crate::report::text::{BOLD, GOOD, LABEL, aligned, paint};
use crate::rules::{self, CauseDoc, Rule};

const WIDTH: usize = 96;
/// Where the text beside a label begins.
const MARGIN: usize = 11;

pub fn index() -> String {
    let mut rules: Vec<_> = rules::all().collect();
    rules.sort_by_key(|rule| rule.id);
    let rows: Vec<_> = rules.iter().map(|it| [paint(BOLD, it.id), it.about.to_owned()]).collect();
    aligned(&rows).join("\n")
        + "\n\n`natsleuth explain` also takes a rule, an error code, or a pasted error text.\n"
}

/// A rule with all of its causes, or led by the one that was asked for.
pub fn rule(rule: &Rule, only: Option<&CauseDoc>) -> String {
    let heading = format!("{}: {}\n", paint(BOLD, rule.id), rule.about);
    let prose = rule.page.trim().lines().map(|line| wrapped(line, 0) + "\n").collect();
    let cause = |cause: &CauseDoc| {
        let name = paint(BOLD, format!("{}/{}", rule.id, cause.id));
        format!("{name}\n{}{}", labelled("means", cause.means), labelled("fix", cause.fix))
    };
    let parts: Vec<_> = match only {
        Some(only) => vec![cause(only), heading, prose],
        None => [heading, prose].into_iter().chain(rule.causes.iter().map(cause)).collect(),
    };
    parts.join("\n")
}

pub fn entry(entry: Entry) -> String {
    let explanation = entry.explanation();
    let mut page = paint(BOLD, &explanation.name) + "\n";
    page += &match entry {
        Entry::JetStream(error, variant) => {
            let JetStreamError { code, status, text, .. } = error;
            let words = variant.map_or(text.clone(), |variant| format!("… {} …", variant.contains));
            labelled("server", &format!("JetStream error {code} (status {status}) \"{words}\""))
        }
        Entry::Protocol(error) => {
            let then = if error.closes { "closes" } else { "stays open" };
            labelled("server", &format!("-ERR '{}'; the connection {then}", error.text))
        }
        Entry::Status(status) => {
            let routine = if status.normal { ", which is routine" } else { "" };
            let line = format!("{} {}", status.code, status.text);
            labelled("server", &format!("status {}{routine}", line.trim_end()))
        }
        Entry::Text(text) => labelled("from", &text.origin),
    };
    page += &labelled("means", &explanation.meaning);
    page += &labelled("usually", &explanation.usually);
    page += &labelled("fix", &explanation.fix);
    for rule in entry.rules().into_iter().filter_map(|id| rules::all().find(|rule| rule.id == id)) {
        page += &labelled("rule", &format!("{}: {}", rule.id, rule.about));
    }
    match entry {
        Entry::JetStream(error, None) if !error.variants.is_empty() => page + &variants(error),
        Entry::Text(text) => {
            let more = text.code.map(|code| labelled("more", &format!("natsleuth explain {code}")));
            page + &more.unwrap_or_default()
        }
        _ => page,
    }
}

fn variants(error: &JetStreamError) -> String {
    let rows: Vec<_> = error
        .variants
        .iter()
        .map(|it| [format!("  {}", it.diagnostic.explanation.name), format!("\"{}\"", it.contains)])
        .collect();
    let lead = "Several faults share this code. Explain one by its name, or paste the whole error:";
    format!("\n{lead}\n{}\n", aligned(&rows).join("\n"))
}

fn labelled(label: &str, text: &str) -> String {
    let style = if label == "fix" { GOOD } else { LABEL };
    let label = paint(style, format!("{label:>width$}:", width = MARGIN - ": ".len()));
    format!("{label} {}\n", wrapped(text, MARGIN))
}

/// Breaks a line between words, but never inside backquotes, where there may be a command to copy.
fn wrapped(line: &str, margin: usize) -> String {
    let mut is_code = false;
    let words = line.split_inclusive(|character| {
        is_code ^= character == '`';
        character == ' ' && !is_code
    });
    let (mut text, mut column) = (String::new(), margin);
    for word in words {
        if column > margin && column + word.trim_end().chars().count() > WIDTH {
            text = format!("{}\n{:margin$}", text.trim_end(), "");
            column = margin;
        }
        text += word;
        column += word.chars().count();
    }
    text
}
