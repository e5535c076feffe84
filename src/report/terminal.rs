//! A diagnosis as people read it: a headline that stands alone, the evidence, then the fix.

use anstyle::Style;
use indicatif::HumanCount;

use super::figure;
use super::line::{Folded, Line};
use super::member_list::member_lines;
use super::text::{BOLD, DIM, GOOD, LABEL, paint, safe, style_of};
use crate::analyzer::{Client, Confidence, Diagnosis, Finding};
use crate::rules::finding::ServerError;
use crate::track::base::login::shortened;

pub fn render(line: &Line) -> String {
    let diagnosis = &line.diagnosis;
    if let Some(incident) = diagnosis.symptom_of() {
        return symptom(line, incident);
    }
    let mut lines = vec![headline(diagnosis)];
    match &line.folded {
        Some(folded) => {
            lines.push(labelled(LABEL, "again", &repeats(diagnosis.count, folded)));
            lines.extend(members(LABEL, folded));
            lines.extend(trace(&diagnosis.finding));
        }
        None => lines.extend(body(diagnosis)),
    }
    lines.join("\n") + "\n\n"
}

/// Brief and dim, since its incident has the cause and the fix.
fn symptom(Line { diagnosis, folded }: &Line, incident: u64) -> String {
    let Diagnosis { time, rule, count, finding, .. } = diagnosis;
    let what = match folded {
        Some(_) => format!("{} more, the latest: {}", HumanCount(*count), finding.summary),
        None => finding.summary.clone(),
    };
    let first = format!("  {} info[{rule}], incident {incident}: {}", time.of_day(), safe(&what));
    let members = folded.iter().flat_map(|folded| members(Style::new(), folded));
    [first].into_iter().chain(members).map(|line| paint(DIM, line) + "\n").collect()
}

fn members(style: Style, folded: &Folded) -> impl Iterator<Item = String> {
    member_lines(folded).into_iter().enumerate().map(move |(place, line)| match place {
        0 => labelled(style, "from", "") + &line,
        _ => format!("{:10}{line}", ""),
    })
}

fn headline(diagnosis: &Diagnosis) -> String {
    let Finding { severity, confidence, summary, .. } = &diagnosis.finding;
    let confidence = match confidence {
        Confidence::Certain => "",
        Confidence::Likely => " (likely)",
        Confidence::Possible => " (possible)",
    };
    let incident =
        diagnosis.finding.incident.map(|number| format!(", incident {number}")).unwrap_or_default();
    format!(
        "{} {}{confidence}{incident}: {}",
        paint(DIM, diagnosis.time.of_day()),
        paint(style_of(*severity), format!("{severity}[{}]", diagnosis.rule)),
        paint(BOLD, safe(summary)),
    )
}

fn repeats(count: u64, folded: &Folded) -> String {
    let scope = if folded.several_objects { ", here and elsewhere" } else { "" };
    match count {
        1 => "1 more like those above".to_owned(),
        _ => format!(
            "{} more since {}{scope}; this is the latest",
            HumanCount(count),
            folded.since.of_day()
        ),
    }
}

fn body(diagnosis: &Diagnosis) -> Vec<String> {
    let finding = &diagnosis.finding;
    let mut lines = Vec::new();
    lines.extend(whereabouts(finding));
    lines.extend(finding.server_error.iter().map(|error| labelled(LABEL, "server", &said(error))));
    lines.extend(finding.figure.iter().flat_map(|it| figure::draw(it, finding.severity)));
    for evidence in finding.evidence.iter().filter(|it| !it.drawn || finding.figure.is_none()) {
        lines.push(match evidence.time {
            Some(time) => labelled(LABEL, "seen", &format!("{} {}", time.of_day(), evidence.text)),
            None => labelled(LABEL, "note", &evidence.text),
        });
    }
    lines.extend(finding.fixes.iter().map(|fix| labelled(GOOD, "fix", fix)));
    lines.extend(trace(finding));
    lines.extend(diagnosis.instance.iter().map(|name| labelled(LABEL, "proxy", name)));
    lines.extend(diagnosis.recording.iter().map(|path| labelled(LABEL, "saved", path)));
    let explain = format!("natsleuth explain {}/{}", diagnosis.rule, finding.cause);
    lines.push(labelled(DIM, "more", &explain));
    lines
}

fn trace(finding: &Finding) -> Option<String> {
    finding.trace_id.map(|id| labelled(LABEL, "trace", &id.to_string()))
}

/// All text of the body passes through here, and so is escaped.
fn labelled(style: Style, label: &str, text: &str) -> String {
    format!("{} {}", paint(style, format!("{label:>8}:")), safe(text))
}

fn whereabouts(finding: &Finding) -> Option<String> {
    let objects = ["stream", "channel", "consumer"]
        .into_iter()
        .filter_map(|kind| finding.text_fact(kind).map(|name| format!("{kind} {name}")));
    let parts: Vec<_> =
        finding.client.as_deref().map(described).into_iter().chain(objects).collect();
    let label = if finding.client.is_some() { "client" } else { "about" };
    (!parts.is_empty()).then(|| labelled(LABEL, label, &parts.join(", ")))
}

fn described(client: &Client) -> String {
    let mut text = match (&client.name, &client.library) {
        (Some(name), Some(library)) => format!("{name} ({library}) at "),
        (Some(known), None) | (None, Some(known)) => format!("{known} at "),
        (None, None) => String::new(),
    };
    text += &client.address.to_string();
    if let Some(user) = &client.user {
        text += &format!(", user {user}");
    }
    if let Some(account) = client.notable_account() {
        text += &format!(", account {account}");
    }
    if let Some(version) = &client.server.version {
        let name = client
            .server
            .configured_name()
            .map_or_else(|| client.server_address.to_string(), shortened);
        text += &format!(", on server {name} ({})", shortened(version));
    }
    text
}

/// The server's code and words, not yet escaped.
pub fn said(error: &ServerError) -> String {
    let code = error.err_code.or(error.code.map(u32::from)).map(|code| code.to_string());
    let words = (!error.description.is_empty()).then(|| format!("\"{}\"", error.description));
    let quote = code.into_iter().chain(words).collect::<Vec<_>>().join(" ");
    match &error.context {
        Some(context) if quote.is_empty() => context.clone(),
        Some(context) => format!("{quote}, {context}"),
        None => quote,
    }
}
